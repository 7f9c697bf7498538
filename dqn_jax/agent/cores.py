"""Cores: (memory, features) → (memory, features). flax's GRUCell and OptimizedLSTMCell are cores as they are."""

import flax.linen as nn

from dqn_jax.structs import Array, Tree


class NoMemory(nn.Module):
    """The core of a feed-forward network."""

    def __call__(self, memory: Tree, features: Array) -> tuple[Tree, Array]:
        return memory, features

    @nn.nowrap
    def initialize_carry(self, key: Array, input_shape: tuple[int, ...]) -> Tree:
        return ()
