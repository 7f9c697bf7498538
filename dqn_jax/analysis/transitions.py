"""Sampling the replay of a saved run without loading its frames."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from etils import epath

from dqn_jax import build
from dqn_jax.config import Config
from dqn_jax.errors import InputError
from dqn_jax.replay import samplers
from dqn_jax.replay.ring import RingState
from dqn_jax.replay.windows import Slot
from dqn_jax.run import saves
from dqn_jax.structs import Array, Batch, Spec


class Transitions(NamedTuple):
    """n-step transitions, as the learner sees them."""

    observations: Array
    actions: Array
    rewards: Array  # the discounted sum of the rewards learned from
    discounts: Array  # of the value of `next_observations`; 0 after a terminal
    next_observations: Array


def sample(run: epath.Path, config: Config, spec: Spec, count: int, seed: int) -> Transitions:
    while True:
        save = saves.latest(run)
        if save is None:
            raise InputError(f"{run} has no saved replay: its resume/ folder is empty or gone.")
        try:
            return _sample(save, config, spec, count, seed)
        except (OSError, ValueError):
            if saves.latest(run) == save:  # otherwise a live run replaced the save while it was read
                raise


def _sample(save: epath.Path, config: Config, spec: Spec, count: int, seed: int) -> Transitions:
    def column(name: str) -> Array:
        rows = saves.open_array(save, f"ring.{name}").read().result()
        return np.pad(rows, [(0, config.replay_capacity - len(rows))] + [(0, 0)] * (rows.ndim - 1))

    # Each slot's "frame" is its own index, so the window tells which frames to read.
    window = build.window(dataclasses.replace(config, replay="uniform"), dataclasses.replace(spec, frame_shape=(1,)))
    slots = Slot(np.arange(config.replay_capacity)[:, None], *(column(f"slots.{name}") for name in Slot._fields[1:4]))
    ring = RingState(slots, column("age"), saves.read_progress(save)["step"])
    if ring.count < window.span * config.num_envs:
        raise InputError(f"{save} holds only {ring.count} steps, which is less than one window.")
    sampler = samplers.uniform(window, count + 16 + count // 1000)  # it may mask a rare draw

    @jax.jit
    def draw(ring: RingState) -> Batch:
        return window.gather(ring, sampler.draw((), ring, jax.random.PRNGKey(seed))[0])

    batch = jax.device_get(draw(ring))
    pairs, transitions = jax.tree.map(lambda rows: rows[batch.mask[:, 0]][:count], (batch.inputs, batch.transitions))

    needed, places = np.unique(np.stack(pairs), return_inverse=True)
    frames = saves.open_array(save, "ring.slots.frame")[needed].read().result()
    before, after = frames[places].reshape(2, count, *spec.stacked_shape(config.frames))
    return Transitions(before, transitions.a_tm1[:, 0], transitions.r_t[:, 0], transitions.discount_t[:, 0], after)
