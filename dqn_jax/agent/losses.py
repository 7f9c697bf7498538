"""Losses, each written for one transition. The update maps them over the batch."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from dqn_jax.agent.targets import Backup, Estimates, Target
from dqn_jax.structs import Array, Transition

# Both take the head first, and return the loss and the error that sets the priority.
type Loss = Callable[[Any, Estimates, Transition], tuple[Array, Array]]
type Distance = Callable[[Any, Array, Backup], tuple[Array, Array]]


def td_loss(target: Target, distance: Distance) -> Loss:
    def loss(head: Any, estimates: Estimates, transition: Transition) -> tuple[Array, Array]:
        backup = jax.lax.stop_gradient(target(head, estimates, transition))
        return distance(head, head.prediction(estimates.online_tm1, transition.a_tm1), backup)

    return loss


def scalar(penalty: Callable[[Array], Array]) -> Distance:
    """penalty(y − Q)."""

    def distance(head: Any, q: Array, backup: Backup) -> tuple[Array, Array]:
        (error,) = backup.reward + backup.discount * backup.future - q
        return penalty(error), error

    return distance


def categorical(head: Any, logits: Array, backup: Backup) -> tuple[Array, Array]:
    """KL(y ‖ prediction), where y shares each shifted atom's probability between its neighbours on the support."""
    support, probabilities = head.distribution(backup.future)
    returns = jnp.clip(backup.reward + backup.discount * support, support[0], support[-1])
    shares = jax.nn.relu(1 - jnp.abs(returns - support[:, None]) / (support[1] - support[0]))
    y = jnp.sum(shares * probabilities, axis=1)
    divergence = jnp.sum(jax.scipy.special.xlogy(y, y) - y * jax.nn.log_softmax(logits))
    return divergence, divergence


def quantile(head: Any, quantiles: Array, backup: Backup) -> tuple[Array, Array]:
    """Σ_i mean_j |τ_i − 1{y_j < θ_i}| Huber(y_j − θ_i), with τ_i = (i + ½) / N."""
    errors = backup.reward + backup.discount * backup.future - quantiles[:, None]
    levels = (jnp.arange(len(quantiles)) + 0.5) / len(quantiles)
    loss = jnp.sum(jnp.mean(jnp.abs(levels[:, None] - (errors < 0)) * optax.huber_loss(errors), axis=1))
    return loss, loss
