"""Torso → core → head, and the two ways to run them over a batch from the replay."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from dqn_jax.agent import noise
from dqn_jax.structs import Array, Pairs, Sequences, Tree


class Network(nn.Module):
    torso: nn.Module
    core: Any
    head: Any
    noise_scale: float = 0

    def __call__(self, observations: Array, memory: Tree) -> tuple[Tree, Tree]:
        memory, features = self.core(memory, self.torso(observations))
        return self.head(features), memory

    @nn.nowrap
    def initial_params(self, key: Array, observations: Array) -> Tree:
        params = self.init(key, observations, self.initial_memory(len(observations)))["params"]
        return noise.with_scales(params, self.noise_scale)

    @nn.nowrap
    def forward(self, params: Tree, observations: Array, memory: Tree) -> tuple[Tree, Tree]:
        """One step for a batch. Returns the head's outputs and the next memory."""
        return self.apply({"params": params}, observations, memory)

    @nn.nowrap
    def part(self, name: str, params: Tree, *inputs: Tree) -> Tree:
        """Applies the torso, the core or the head alone."""
        return getattr(self, name).apply({"params": params.get(name, {})}, *inputs)

    @nn.nowrap
    def initial_memory(self, size: int) -> Tree:
        return self.core.initialize_carry(jax.random.PRNGKey(0), (size, 1))


def reset_memory(memory: Tree, first: Array) -> Tree:
    return jax.tree.map(lambda rows: jnp.where(first[:, None], 0, rows), memory)


def read_pairs(network: Network, params: Tree, inputs: Pairs) -> tuple[Tree, Tree]:
    """Outputs [B, 1, ...] where transitions start and where they end. XLA drops a pass that the loss does not use."""
    outputs = tuple(network.forward(params, observations, ())[0] for observations in inputs)
    return jax.tree.map(lambda x: x[:, None], outputs)


def read_sequences(network: Network, params: Tree, inputs: Sequences) -> tuple[Tree, Tree]:
    """Outputs [B, L, ...] where transitions start and where they end, from one unroll."""
    batch, time, *shape = inputs.observations.shape
    features = network.part("torso", params, inputs.observations.reshape(-1, *shape)).reshape(batch, time, -1)
    _, features = jax.lax.scan(
        lambda *step: network.part("core", params, *step), inputs.memory, features.swapaxes(0, 1)
    )
    outputs = network.part("head", params, features.swapaxes(0, 1))
    return (
        jax.tree.map(lambda x: x[:, : inputs.bootstrap.shape[1]], outputs),
        jax.tree.map(lambda x: x[jnp.arange(batch)[:, None], inputs.bootstrap], outputs),
    )
