"""A ring of slots, written in place.

Environments write in a fixed rotation, so one environment's next slot always lies `num_envs` further on.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from dqn_jax.structs import Array, Tree


class RingState(NamedTuple):
    slots: Tree  # [capacity, ...]
    age: Array  # [capacity]: steps since the slot's episode began
    count: Array  # slots written so far


@dataclasses.dataclass(frozen=True)
class Ring:
    capacity: int  # a multiple of num_envs
    num_envs: int

    def init(self, example: Tree) -> RingState:
        """An empty ring for slots like the rows of `example`."""
        slots = jax.tree.map(lambda rows: jnp.zeros((self.capacity, *rows.shape[1:]), rows.dtype), example)
        return RingState(slots, jnp.zeros(self.capacity, jnp.int32), jnp.int32(0))

    def store(self, state: RingState, slots: Tree, first: Array) -> RingState:
        """Writes one group's slots. The group's size divides `num_envs`, so a write never wraps."""
        cursor = state.count % self.capacity
        age = jnp.where(first, 0, state.age[self.shift(cursor + jnp.arange(len(first)), -1)] + 1)
        slots, age = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, cursor, axis=0),
            (state.slots, state.age),
            (slots, age),
        )
        return RingState(slots, age, state.count + len(first))

    def shift(self, index: Array, steps: Array) -> Array:
        """The index of the same environment's slot that many steps later."""
        return (index + steps * self.num_envs) % self.capacity

    def back(self, state: RingState, distance: Array) -> Array:
        """The index written `distance` slots before the newest."""
        return (state.count - 1 - distance) % self.capacity
