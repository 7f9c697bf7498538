"""The records that environments, replay and agent hand to each other."""

import dataclasses
from typing import Any, NamedTuple

import jax

Array = Any  # NumPy on the host, JAX on the device
Tree = Any


@dataclasses.dataclass(frozen=True)
class Spec:
    """What the agent needs to know of an environment."""

    frame_shape: tuple[int, ...]  # (channels, height, width) or (size,); stacks join along the first axis
    frame_dtype: str
    num_actions: int = 0  # 0 for continuous actions, which have bounds
    action_low: tuple[float, ...] = ()
    action_high: tuple[float, ...] = ()
    atari: bool = False
    has_fire: bool = False

    @property
    def is_picture(self) -> bool:
        return len(self.frame_shape) == 3

    def stacked_shape(self, frames: int) -> tuple[int, ...]:
        return (self.frame_shape[0] * frames, *self.frame_shape[1:])


class Timestep(NamedTuple):
    """The arrival of a group of environments at their next observation. Every field has a row per environment."""

    observation: Array  # one frame
    action: Array  # the one that led here, as it was really played
    reward: Array  # raw
    first: Array  # an episode starts here, so action and reward mean nothing
    terminal: Array  # no value lies beyond: the game is over, or a life is lost and that counts
    terminated: Array  # the game is over by its own rules
    last: Array  # the game is over or cut off, and the next timestep is a first one
    extras: dict[str, Array]  # lives and ram on Atari


class Transition(NamedTuple):
    """An action, the discounted rewards of the steps that follow, and the discount of the value beyond them."""

    a_tm1: Array
    r_t: Array
    discount_t: Array


class Pairs(NamedTuple):
    """The observations on both sides of single transitions, [B, ...]."""

    o_tm1: Array
    o_t: Array


class Sequences(NamedTuple):
    observations: Array  # [B, T, ...]; transition i starts at observation i
    memory: Tree  # the recurrent state before the first observation, as it was when acting
    bootstrap: Array  # [B, L]: the observation at which each transition ends


class Batch(NamedTuple):
    inputs: Any  # Pairs or Sequences
    transitions: Transition  # [B, L]; L is 1 with Pairs
    mask: Array  # [B, L]: false past the end of the episode


def named_leaves(tree: Tree, separator: str = "/") -> dict[str, Array]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=separator): leaf for path, leaf in leaves}
