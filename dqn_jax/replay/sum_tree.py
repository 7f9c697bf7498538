"""A wide sum tree: assigning and drawing cost O(log capacity), in a few vector operations."""

import jax.numpy as jnp

from dqn_jax.structs import Array

_WIDTH = 32

type SumTree = tuple[Array, ...]  # levels [nodes, _WIDTH] from the leaves up to a single row


def zeros(capacity: int) -> SumTree:
    rows = -(-capacity // _WIDTH)
    return (jnp.zeros((rows, _WIDTH)), *(zeros(rows) if rows > 1 else ()))


def leaves(tree: SumTree) -> Array:
    return tree[0].reshape(-1)


def assign(tree: SumTree, index: Array, values: Array) -> SumTree:
    """Parents are summed anew, not adjusted, so rounding never builds up and repeated indices are safe."""
    levels = []
    for level in tree:
        index, column = jnp.divmod(index, _WIDTH)
        levels.append(level.at[index, column].set(values))
        values = levels[-1][index].sum(axis=1)
    return tuple(levels)


def find(tree: SumTree, fractions: Array) -> tuple[Array, Array]:
    """The leaves at these fractions of the total, and their values. Rounding never leads to an empty leaf."""
    mass = fractions * tree[-1].sum()
    index = jnp.zeros(len(fractions), jnp.int32)
    samples = jnp.arange(len(fractions))
    for level in reversed(tree):
        children = level[index]
        before = jnp.cumsum(jnp.pad(children[:, :-1], ((0, 0), (1, 0))), axis=1)
        column = jnp.max(jnp.where((before <= mass[:, None]) & (children > 0), jnp.arange(_WIDTH), 0), axis=1)
        mass -= before[samples, column]
        index = index * _WIDTH + column
    return index, leaves(tree)[index]
