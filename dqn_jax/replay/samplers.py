"""Samplers: which slots start the next batch, and with what weights."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from dqn_jax.replay import sum_tree
from dqn_jax.replay.ring import RingState
from dqn_jax.replay.windows import Window
from dqn_jax.structs import Array, Tree

_CANDIDATES = 16
_SMALLEST_ERROR = 1e-6


class Sampler(NamedTuple):
    init: Callable[[], Tree]
    admit: Callable[[Tree, RingState, int], Tree]  # after that many slots were stored
    draw: Callable[[Tree, RingState, Array], tuple[Array, Array]]  # key → starts, weights
    feed_back: Callable[[Tree, Array, Array], Tree]  # starts, absolute errors


def _reach(window: Window, state: RingState) -> tuple[int, Array]:
    """The range of distances from the newest slot at which a whole window lies on one side of the cursor."""
    ring = window.frames.ring
    farthest = ring.capacity - (window.frames.stack - 1) * ring.num_envs
    return window.horizon * ring.num_envs, jnp.minimum(state.count, farthest)


def _has_successor(window: Window, state: RingState, index: Array) -> Array:
    """False for an episode's final frame, which starts no transition."""
    return state.age[window.frames.ring.shift(index, 1)] > 0


def uniform(window: Window, size: int) -> Sampler:
    def draw(_: Tree, state: RingState, key: Array) -> tuple[Array, Array]:
        # Rejection sampling in a fixed shape. About half of all slots at most are final frames, so all
        # candidates fail in 1 of 65,000 draws at worst, and the window masks that sample.
        near, far = _reach(window, state)
        candidates = window.frames.ring.back(state, jax.random.randint(key, (size, _CANDIDATES), near, far))
        chosen = jnp.argmax(_has_successor(window, state, candidates), axis=1)
        return candidates[jnp.arange(size), chosen], jnp.ones(size)

    return Sampler(lambda: (), lambda state, *_: state, draw, lambda state, *_: state)


class Priorities(NamedTuple):
    tree: sum_tree.SumTree  # |error| ** alpha; 0 for slots that cannot start a window
    highest: Array


def prioritized(window: Window, size: int, alpha: float, beta: optax.Schedule) -> Sampler:
    """P(i) ∝ |error_i| ** alpha, with weights P(i) ** −beta scaled to at most 1 in each batch."""
    ring = window.frames.ring

    def init() -> Priorities:
        return Priorities(sum_tree.zeros(ring.capacity), jnp.float32(1))

    def admit(priorities: Priorities, state: RingState, stored: int) -> Priorities:
        near, far = _reach(window, state)
        distance = jnp.concatenate([near + jnp.arange(stored), far + jnp.arange(stored)])  # just in, just out
        index = ring.back(state, distance)
        usable = (distance < far) & _has_successor(window, state, index)
        return priorities._replace(tree=sum_tree.assign(priorities.tree, index, usable * priorities.highest))

    def draw(priorities: Priorities, state: RingState, key: Array) -> tuple[Array, Array]:
        strata = (jnp.arange(size) + jax.random.uniform(key, (size,))) / size
        starts, chosen = sum_tree.find(priorities.tree, strata)
        return starts, jnp.where(chosen > 0, (chosen.min() / chosen) ** beta(state.count), 0)

    def feed_back(priorities: Priorities, starts: Array, errors: Array) -> Priorities:
        values = (errors + _SMALLEST_ERROR) ** alpha * (sum_tree.leaves(priorities.tree)[starts] > 0)
        tree = sum_tree.assign(priorities.tree, starts, values)
        return Priorities(tree, jnp.maximum(priorities.highest, values.max()))

    return Sampler(init, admit, draw, feed_back)
