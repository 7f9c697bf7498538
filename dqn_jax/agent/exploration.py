"""Explorers: greedy actions → actions to play, with a row of state per environment."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dqn_jax.structs import Array, Tree


class Explorer(NamedTuple):
    init: Callable[[int], Tree]  # number of environments
    act: Callable[[Tree, Array, Array, Array, Array], tuple[Array, Tree]]  # state, greedy, first, step, key
    epsilon: optax.Schedule | None = None  # for the logs


def randomize(actions: Array, num_actions: int, epsilon: Array, key: Array) -> Array:
    """Replaces each action, with probability epsilon, by a uniform one."""
    coin, pick = jax.random.uniform(key, (2, len(actions)))
    return jnp.where(coin < epsilon, (pick * num_actions).astype(actions.dtype), actions)


def epsilon_greedy(num_actions: int, epsilon: optax.Schedule) -> Explorer:
    def act(state: Tree, greedy: Array, first: Array, step: Array, key: Array) -> tuple[Array, Tree]:
        return randomize(greedy, num_actions, epsilon(step), key), state

    return Explorer(lambda num_envs: (), act, epsilon)


def ornstein_uhlenbeck(low: Sequence[float], high: Sequence[float], sigma: float, theta: float) -> Explorer:
    """x ← (1 − theta) x + sigma (high − low) N(0, 1), from 0 in each episode. Plays clip(greedy + x)."""
    lowest, highest = np.array(low, np.float32), np.array(high, np.float32)

    def act(noise: Array, greedy: Array, first: Array, step: Array, key: Array) -> tuple[Array, Array]:
        kick = sigma * (highest - lowest) * jax.random.normal(key, noise.shape)
        noise = (1 - theta) * jnp.where(first[:, None], 0, noise) + kick
        return jnp.clip(greedy + noise, lowest, highest), noise

    return Explorer(lambda num_envs: jnp.zeros((num_envs, len(low))), act)
