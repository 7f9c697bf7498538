"""Heads: features → outputs, from which `greedy` reads the best action and `value` reads Q of any action."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp

from dqn_jax.structs import Array


class PlainHead(nn.Module):
    """Outputs a Q value per action."""

    num_actions: int
    kernel_init: Callable[..., Array] = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, features: Array) -> Array:
        return nn.Dense(self.num_actions, kernel_init=self.kernel_init, name="q")(features)

    @staticmethod
    def greedy(q: Array) -> Array:
        return jnp.argmax(q, axis=-1)

    @staticmethod
    def value(q: Array, action: Array) -> Array:
        return jnp.sum(q, axis=-1, where=jnp.arange(q.shape[-1]) == action[..., None])


class DuelingHead(PlainHead):
    """Q = V + A − mean A."""

    split_streams: bool = False

    @nn.compact
    def __call__(self, features: Array) -> Array:
        for_value, for_advantage = jnp.split(features, 2, axis=-1) if self.split_streams else (features, features)
        value = nn.Dense(1, kernel_init=self.kernel_init, name="value")(for_value)
        advantage = nn.Dense(self.num_actions, kernel_init=self.kernel_init, name="advantage")(for_advantage)
        return value + advantage - advantage.mean(axis=-1, keepdims=True)


class Quadratic(NamedTuple):
    v: Array
    mu: Array
    lower: Array


class NafHead(nn.Module):
    """Normalized advantage functions: Q(a) = V − ½ (a − μ)ᵀ L Lᵀ (a − μ), with μ within the bounds."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @nn.compact
    def __call__(self, features: Array) -> Quadratic:
        size, low, high = len(self.low), jnp.array(self.low), jnp.array(self.high)
        small = nn.initializers.variance_scaling(0.01, "fan_in", "uniform")  # tanh starts far from saturation
        v = nn.Dense(1, name="value")(features)[..., 0]
        mu = low + (high - low) * (jnp.tanh(nn.Dense(size, kernel_init=small, name="mu")(features)) + 1) / 2
        entries = nn.Dense(size * size, kernel_init=small, name="lower")(features).reshape(*v.shape, size, size)
        return Quadratic(v, mu, jnp.tril(entries, -1) + jnp.eye(size) * nn.softplus(entries))

    @staticmethod
    def greedy(outputs: Quadratic) -> Array:
        return outputs.mu

    @staticmethod
    def value(outputs: Quadratic, action: Array) -> Array:
        projected = jnp.sum((action - outputs.mu)[..., None] * outputs.lower, axis=-2)
        return outputs.v - 0.5 * jnp.sum(projected**2, axis=-1)
