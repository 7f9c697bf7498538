"""Adapters from the agent's actions (an index, or a flat vector) to an environment's."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from dqn_jax.errors import InputError
from dqn_jax.structs import Array

MAX_ACTIONS = 10_000


class Decoder(NamedTuple):
    decode: Callable[[Array], Array]
    num_actions: int = 0
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()


def decoder(space: spaces.Space, values: Sequence[float]) -> Decoder:
    """A Box is continuous unless `values` are given; then each combination of them is an action."""
    if isinstance(space, spaces.Discrete):
        if values:
            raise InputError(f"--action_values is for Box actions, and this environment has {space}; drop the flag.")
        start = space.start
        return Decoder(lambda actions: actions + start, int(space.n))
    if not isinstance(space, spaces.Box):
        raise InputError(
            f"The action space {space} is not supported. Wrap the environment to take a Discrete or a Box."
        )

    def shaped(actions: Array) -> Array:
        return np.asarray(actions, space.dtype).reshape(-1, *space.shape)

    low, high = space.low.ravel(), space.high.ravel()
    if not values:
        return Decoder(shaped, 0, tuple(low.tolist()), tuple(high.tolist()))
    if len(values) ** len(low) > MAX_ACTIONS:
        raise InputError(
            f"{len(values)} --action_values on each of {len(low)} axes make more than {MAX_ACTIONS:,} actions. "
            "Give fewer values, or use --head=naf."
        )
    combinations = list(itertools.product(values, repeat=len(low)))
    table = shaped(combinations)
    if not all(map(space.contains, table)) or not np.allclose(table.ravel(), np.ravel(combinations)):
        raise InputError(f"--action_values must lie within the action space {space}.")
    return Decoder(lambda actions: table[actions], len(table))
