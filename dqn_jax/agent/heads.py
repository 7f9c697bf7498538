"""Heads: features → outputs, and the ways to read those outputs.

Every head has `greedy` (the best action), `value` (Q of an action), `q_values`, and `prediction`: what its loss is
fitted to for an action, which is a number or a distribution.
"""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from dqn_jax.structs import Array


class DiscreteHead(nn.Module):
    """Outputs [..., actions, atoms]: one dense layer, or V + A − mean A when dueling."""

    num_actions: int
    dueling: bool = False
    split_streams: bool = False  # each stream reads half of the features
    kernel_init: Callable[..., Array] = nn.initializers.lecun_normal()
    atoms: int = 1

    @nn.compact
    def __call__(self, features: Array) -> Array:
        def dense(name: str, x: Array, rows: int) -> Array:
            y = nn.Dense(rows * self.atoms, kernel_init=self.kernel_init, name=name)(x)
            return y.reshape(*x.shape[:-1], rows, self.atoms)

        if not self.dueling:
            return dense("q", features, self.num_actions)
        for_value, for_advantage = jnp.split(features, 2, axis=-1) if self.split_streams else (features, features)
        value, advantage = dense("value", for_value, 1), dense("advantage", for_advantage, self.num_actions)
        return value + advantage - advantage.mean(axis=-2, keepdims=True)

    @nn.nowrap
    def distribution(self, outputs: Array) -> tuple[Array, Array]:
        """Returns and their probabilities. One atom is Q itself, and several are quantiles."""
        return outputs, jnp.full_like(outputs, 1 / self.atoms)

    @nn.nowrap
    def q_values(self, outputs: Array) -> Array:
        return jnp.sum(jnp.multiply(*self.distribution(outputs)), axis=-1)

    @nn.nowrap
    def mixture(self, outputs: Array, policy: Array) -> Array:
        """The prediction when actions are drawn with these probabilities."""
        return jnp.sum(policy[..., None] * outputs, axis=-2)

    @nn.nowrap
    def greedy(self, outputs: Array) -> Array:
        return jnp.argmax(self.q_values(outputs), axis=-1)

    @nn.nowrap
    def prediction(self, outputs: Array, action: Array) -> Array:
        return jnp.sum(outputs, axis=-2, where=(jnp.arange(self.num_actions) == action[..., None])[..., None])

    @nn.nowrap
    def value(self, outputs: Array, action: Array) -> Array:
        return self.q_values(self.prediction(outputs, action))


class CategoricalHead(DiscreteHead):
    """C51: the outputs are the logits of evenly spaced returns."""

    bounds: tuple[float, float] = (-10, 10)

    @nn.nowrap
    def distribution(self, outputs: Array) -> tuple[Array, Array]:
        return jnp.broadcast_to(jnp.linspace(*self.bounds, self.atoms), outputs.shape), jax.nn.softmax(outputs)

    @nn.nowrap
    def mixture(self, outputs: Array, policy: Array) -> Array:
        return jax.nn.logsumexp(jax.nn.log_softmax(outputs), axis=-2, b=policy[..., None])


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
    def q_values(outputs: Quadratic) -> Array:
        """Only the greedy action's."""
        return outputs.v[..., None]

    @staticmethod
    def greedy(outputs: Quadratic) -> Array:
        return outputs.mu

    @staticmethod
    def value(outputs: Quadratic, action: Array) -> Array:
        projected = jnp.sum((action - outputs.mu)[..., None] * outputs.lower, axis=-2)
        return outputs.v - 0.5 * jnp.sum(projected**2, axis=-1)

    @staticmethod
    def prediction(outputs: Quadratic, action: Array) -> Array:
        return NafHead.value(outputs, action)[..., None]
