"""The gradient update and the move of the target network."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from dqn_jax.agent import noise
from dqn_jax.agent.losses import Loss
from dqn_jax.agent.network import Network
from dqn_jax.agent.targets import Estimates
from dqn_jax.structs import Array, Batch, Tree


class LearnerState(NamedTuple):
    params: Tree
    target_params: Tree
    optimizer: Tree


class Totals(NamedTuple):
    """Sums over updates."""

    updates: Array
    loss: Array
    q: Array

    @staticmethod
    def zeros() -> "Totals":
        return Totals(jnp.int32(0), jnp.float32(0), jnp.float32(0))


@dataclasses.dataclass(frozen=True)
class Learner:
    network: Network
    read: Callable[[Network, Tree, Any], tuple[Tree, Tree]]
    loss: Loss
    optimizer: optax.GradientTransformation
    target_period: int
    target_tau: float

    def init(self, params: Tree) -> LearnerState:
        return LearnerState(params, jax.tree.map(jnp.copy, params), self.optimizer.init(params))

    def batch_loss(
        self, params: Tree, target_params: Tree, batch: Batch, weights: Array, key: Array
    ) -> tuple[Array, Tree]:
        """The weighted mean loss; then each sample's error, and the mean Q of the actions taken."""
        params, target_params = map(noise.perturbed, (params, target_params), jax.random.split(key))
        online_tm1, online_t = self.read(self.network, params, batch.inputs)
        frozen = jax.lax.stop_gradient((online_t, *self.read(self.network, target_params, batch.inputs)))
        each_transition = jax.vmap(jax.vmap(functools.partial(self.loss, self.network.head)))
        losses, errors = each_transition(Estimates(online_tm1, *frozen), batch.transitions)
        chex.assert_equal_shape([losses, errors, batch.mask])
        # A fixed divisor: one that followed the mask would weigh transitions by the length of their episode.
        loss = jnp.mean(jnp.where(batch.mask, weights[:, None] * losses, 0))
        errors = jnp.where(batch.mask, jnp.abs(errors), 0)
        lengths = batch.mask.sum(axis=1)
        # A sequence's error is mostly its largest, as in R2D2. For a single transition this is the error itself.
        errors = 0.9 * errors.max(axis=1) + 0.1 * errors.sum(axis=1) / jnp.maximum(lengths, 1)
        q = self.network.head.value(online_tm1, batch.transitions.a_tm1)
        return loss, (errors, jnp.sum(q, where=batch.mask) / jnp.maximum(lengths.sum(), 1))

    def update(
        self, state: LearnerState, batch: Batch, weights: Array, key: Array
    ) -> tuple[LearnerState, Array, Totals]:
        with_gradient = jax.value_and_grad(self.batch_loss, has_aux=True)
        (loss, (errors, q)), gradient = with_gradient(state.params, state.target_params, batch, weights, key)
        change, optimizer = self.optimizer.update(gradient, state.optimizer, state.params)
        params = optax.apply_updates(state.params, change)
        return LearnerState(params, state.target_params, optimizer), errors, Totals(jnp.int32(1), loss, q)

    def move_target(self, state: LearnerState, step_before: Array, step: Array) -> LearnerState:
        """Moves by tau once per period that ended between the steps. No branch, so a GPU never waits for the host."""
        moves = step // self.target_period - step_before // self.target_period
        tau = 1 - jnp.float32(1 - self.target_tau) ** moves
        return state._replace(target_params=optax.incremental_update(state.params, state.target_params, tau))
