"""A trained agent, loaded from a run."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from etils import epath

from dqn_jax import build
from dqn_jax.agent.network import Network
from dqn_jax.analysis import playing, transitions
from dqn_jax.config import Config
from dqn_jax.errors import InputError
from dqn_jax.run import checkpoints, logs, manifest, storage
from dqn_jax.structs import Array, Spec, Tree

_LARGEST_BATCH = 256


class Streams(NamedTuple):
    value: Array  # [B]
    advantages: Array  # [B, actions], with mean 0


class Distribution(NamedTuple):
    returns: Array  # [B, actions, atoms]
    probabilities: Array  # the same shape


def load(run: storage.Location, step: int | Literal["best"] | None = None) -> "Agent":
    """Loads the latest checkpoint, the one at `step`, or the best by evaluation. The run may be live or moved."""
    path = storage.locate(run)
    stored = manifest.read(path)
    chosen = checkpoints.choose(path, _best(path) if step == "best" else step)
    return Agent(path, chosen, stored.config, stored.spec, checkpoints.restore(path, chosen))


def _best(run: epath.Path) -> int:
    best = logs.best_step(logs.read_evals(run))
    if best is None:
        raise InputError(f"{run} has no evaluation, so no checkpoint is the best. Leave the step out for the latest.")
    return best


@dataclasses.dataclass(frozen=True, eq=False)
class Agent:
    """Methods take a batch of stacked observations, and return NumPy arrays.

    A recurrent agent answers them with empty memory; `policy` and `rollout` carry its memory along.
    """

    run: epath.Path
    step: int
    config: Config = dataclasses.field(repr=False)
    spec: Spec = dataclasses.field(repr=False)
    params: Tree = dataclasses.field(repr=False)

    @functools.cached_property
    def network(self) -> Network:
        return build.network(self.config, self.spec, jax.default_backend())

    @functools.cached_property
    def device_params(self) -> Tree:
        return jax.device_put(self.params)

    def q_values(self, observations: Array, actions: Array | None = None) -> Array:
        """[B, actions]; or [B] for the given actions, which a NAF agent needs."""
        if actions is not None:
            return self._map(_value, observations, np.asarray(actions))
        self._need_discrete_actions()
        return self._map(_q_values, observations)

    def distribution(self, observations: Array) -> Distribution:
        """Each action's possible returns, with their probabilities. A plain head has one: Q."""
        self._need_discrete_actions()
        return Distribution(*self._map(_distribution, observations).swapaxes(0, 1))

    def act(self, observations: Array) -> Array:
        """The greedy actions: indices, or vectors for NAF."""
        return self._map(_greedy, observations)

    def streams(self, observations: Array) -> Streams:
        """Q split into its mean and the rest. For a plain dueling head these are exactly V and A − mean A."""
        q = self.q_values(observations)
        value = q.mean(axis=1)
        return Streams(value, q - value[:, None])

    def features(self, observations: Array) -> Array:
        """The torso's last hidden layer, [B, width]."""
        return self._map(_features, observations)

    def saliency(self, observations: Array) -> Array:
        """|∂ max Q / ∂ input|, in the shape of the observations. Pixels count from 0 to 1."""
        return self._map(_saliency, observations)

    def transitions(self, count: int, seed: int = 0) -> transitions.Transitions:
        """A uniform sample, with replacement, of the replay in the run's latest save."""
        return transitions.sample(self.run, self.config, self.spec, count, seed)

    def rollout(self, seed: int = 0, epsilon: float | None = None) -> playing.Rollout:
        """One whole game under the evaluation protocol."""
        return playing.rollout(self, seed, epsilon)

    def make_env(self) -> gymnasium.Env:
        """The run's environment from gymnasium, for use with `policy`. Atari games come from ale-py."""
        return build.gymnasium_env(self.config, self.spec.atari)

    def policy(self, env: gymnasium.Env, seed: int = 0, epsilon: float | None = None) -> playing.Player:
        """A stateful policy for your own loop over `env`."""
        return playing.Player(self, env, seed, epsilon)

    def _need_discrete_actions(self) -> None:
        if not self.spec.num_actions:
            raise InputError("This agent's actions are continuous; call q_values(observations, actions).")

    def _map(self, function: Callable[..., Array], observations: Array, *more: Array) -> Array:
        """Works in batches of a few sizes, so memory stays flat and compilations stay few."""
        inputs = (self._checked(observations), *more)
        results = []
        for start in range(0, max(1, len(inputs[0])), _LARGEST_BATCH):
            batch = [rows[start : start + _LARGEST_BATCH] for rows in inputs]
            size = len(batch[0])
            if spare := (1 << (size - 1).bit_length()) - size:
                batch = [np.pad(rows, [(0, spare)] + [(0, 0)] * (rows.ndim - 1)) for rows in batch]
            results.append(np.asarray(function(self.network, self.device_params, *batch))[:size])
        return np.concatenate(results)

    def _checked(self, observations: Array) -> Array:
        observations, shape = np.asarray(observations), self.spec.stacked_shape(self.config.frames)
        if observations.shape[1:] != shape:
            raise InputError(
                f"Expected a batch of observations [B, {str(shape)[1:-1].rstrip(',')}], not {observations.shape}."
            )
        if self.spec.frame_dtype == "uint8" and observations.dtype != np.uint8:
            raise InputError(f"Expected uint8 pixels from 0 to 255, not {observations.dtype}.")
        return observations.astype(self.spec.frame_dtype, copy=False)


_jit: Any = functools.partial(jax.jit, static_argnums=0)


@_jit
def _outputs(network: Network, params: Tree, observations: Array) -> Tree:
    return network.forward(params, observations, network.initial_memory(len(observations)))[0]


@_jit
def _q_values(network: Network, params: Tree, observations: Array) -> Array:
    return network.head.q_values(_outputs(network, params, observations))


@_jit
def _distribution(network: Network, params: Tree, observations: Array) -> Array:
    return jnp.stack(network.head.distribution(_outputs(network, params, observations)), axis=1)


@_jit
def _greedy(network: Network, params: Tree, observations: Array) -> Array:
    return network.head.greedy(_outputs(network, params, observations))


@_jit
def _value(network: Network, params: Tree, observations: Array, actions: Array) -> Array:
    outputs = _outputs(network, params, observations)
    return network.head.value(outputs, actions.reshape(network.head.greedy(outputs).shape))


@_jit
def _features(network: Network, params: Tree, observations: Array) -> Array:
    return network.part("torso", params, observations)


@_jit
def _saliency(network: Network, params: Tree, observations: Array) -> Array:
    actions = _greedy(network, params, observations)
    inputs = observations / 255 if observations.dtype == jnp.uint8 else observations
    return jnp.abs(jax.grad(lambda x: _value(network, params, x, actions).sum())(inputs))
