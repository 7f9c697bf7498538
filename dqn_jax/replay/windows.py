"""Windows on the ring: frame stacks, n-step transitions and sequences, all gathered when sampled."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from dqn_jax.replay.ring import Ring, RingState
from dqn_jax.structs import Array, Batch, Pairs, Sequences, Timestep, Transition, Tree


class Slot(NamedTuple):
    """One frame, and how the environment arrived at it."""

    frame: Array  # one flat row, as a TPU would pad 84 × 84 to whole tiles
    action: Array = None
    reward: Array = None
    terminal: Array = None
    memory: Tree = None  # the recurrent state before this frame

    @staticmethod
    def of(timestep: Timestep, reward: Array, memory: Tree) -> "Slot":
        return Slot(timestep.observation.reshape(len(reward), -1), timestep.action, reward, timestep.terminal, memory)


class Frames(NamedTuple):
    ring: Ring
    shape: tuple[int, ...]
    stack: int


class Window(NamedTuple):
    frames: Frames
    horizon: int  # later steps that a sample reads
    gather: Callable[[RingState, Array], Batch]

    @property
    def span(self) -> int:
        """The steps of one environment that a sample touches."""
        return self.frames.stack + self.horizon


class Returns(NamedTuple):
    """How rewards are summed."""

    longest: int
    steps: optax.Schedule  # how many, by the run's step
    discount: float


def stacks(frames: Frames, state: RingState, index: Array) -> Array:
    """The stacks that end at `index`, oldest frame first. An episode's first frame repeats to fill a stack."""
    steps_back = jnp.minimum(jnp.arange(frames.stack)[::-1], state.age[index][..., None])
    rows = state.slots.frame[frames.ring.shift(index[..., None], -steps_back)]
    return rows.reshape(*index.shape, -1, *frames.shape[1:])


def newest_stacks(frames: Frames, state: RingState, size: int) -> Array:
    return stacks(frames, state, frames.ring.back(state, jnp.arange(size)[::-1]))


def _transitions(ring: Ring, state: RingState, start: Array, returns: Returns) -> tuple[Transition, Array]:
    """The n-step transitions from `start`, and their lengths: an episode's end or a terminal cuts one short."""
    offsets, discount = jnp.arange(returns.longest), returns.discount
    ahead = ring.shift(start[..., None], offsets + 1)
    terminal = state.slots.terminal[ahead]
    past_terminal = jnp.cumsum(terminal, axis=-1) > terminal
    counted = _in_episode(state, ahead) & ~past_terminal & (offsets < jnp.round(returns.steps(state.count)))
    length = counted.sum(axis=-1)
    r_t = jnp.sum(discount**offsets * state.slots.reward[ahead], axis=-1, where=counted)
    discount_t = jnp.where(jnp.any(terminal & counted, axis=-1), 0, discount**length)
    return Transition(state.slots.action[ahead[..., 0]], r_t, discount_t), length


def _in_episode(state: RingState, ahead: Array) -> Array:
    """Whether the slots 1, 2, … steps after some slot belong to its episode."""
    return state.age[ahead] > jnp.arange(ahead.shape[-1])


def n_step_window(frames: Frames, returns: Returns) -> Window:
    def gather(state: RingState, start: Array) -> Batch:
        transitions, length = _transitions(frames.ring, state, start[:, None], returns)
        end = frames.ring.shift(start, length[:, 0])
        return Batch(Pairs(stacks(frames, state, start), stacks(frames, state, end)), transitions, length > 0)

    return Window(frames, returns.longest, gather)


def sequence_window(frames: Frames, returns: Returns, length: int) -> Window:
    """Up to `length` consecutive n-step transitions of one episode."""

    def gather(state: RingState, start: Array) -> Batch:
        index = frames.ring.shift(start[:, None], jnp.arange(length + returns.longest))
        transitions, steps = _transitions(frames.ring, state, index[:, :length], returns)
        memory = jax.tree.map(lambda rows: rows[start], state.slots.memory)
        inputs = Sequences(stacks(frames, state, index), memory, jnp.arange(length) + steps)
        return Batch(inputs, transitions, _in_episode(state, index[:, 1 : length + 1]))

    return Window(frames, length + returns.longest - 1, gather)
