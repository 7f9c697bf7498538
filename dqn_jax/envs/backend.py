"""The protocol that envpool and gymnasium are put behind."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import gymnasium
import jax
import numpy as np

from dqn_jax.structs import Array

DEFAULT_EPISODE_CAP = 27_000  # Atari's 30 minutes; also for environments with no limit, so that evaluation ends


@dataclasses.dataclass(frozen=True)
class AtariOptions:
    frame_skip: int
    noop_max: int
    sticky_actions: float
    screen: tuple[int, int]  # height and width of the grey screen, for a backend that can resize it in its threads


class RawStep(NamedTuple):
    observation: Any  # a batch of the observation space
    reward: Array
    terminated: Array
    truncated: Array
    extras: dict[str, Array]


class Backend(Protocol):
    """Environments that are stepped together.

    The first `recv` gives every environment's first observation. After an episode's last step, an environment
    ignores its next action and resets.
    """

    observation_space: gymnasium.Space
    action_space: gymnasium.Space

    def send(self, actions: Array, ids: Array) -> None:
        """Starts a step of the environments `ids`, which rise."""

    def recv(self) -> RawStep:
        """Waits for the step, and returns its rows in the order of `ids`."""

    def render(self) -> Array | None:
        """Environment 0 in RGB, or None if it cannot be drawn."""

    def close(self) -> None: ...


def overlay(step: RawStep, rows: Array, update: RawStep) -> RawStep:
    """A copy of `step` with `rows` taken from `update`."""

    def replace(old: Array, new: Array) -> Array:
        merged = np.array(old)
        merged[rows] = new
        return merged

    return jax.tree.map(replace, step, update)


class Repeat:
    """Plays each action several times and sums the rewards. An episode's end or start cuts the repeat short."""

    def __init__(self, backend: Backend, num_envs: int, repeats: int) -> None:
        self.observation_space, self.action_space = backend.observation_space, backend.action_space
        self.render, self.close = backend.render, backend.close
        self._backend, self._repeats = backend, repeats
        self._resetting = np.ones(num_envs, bool)
        self._ids = np.arange(num_envs)

    def send(self, actions: Array, ids: Array) -> None:
        self._actions, self._ids = actions, ids
        self._backend.send(actions, ids)

    def recv(self) -> RawStep:
        step = self._backend.recv()
        for _ in range(self._repeats - 1):
            rows = np.flatnonzero(~(self._resetting[self._ids] | step.terminated | step.truncated))
            if not len(rows):
                break
            self._backend.send(self._actions[rows], self._ids[rows])
            more = self._backend.recv()
            step = overlay(step, rows, more._replace(reward=more.reward + step.reward[rows]))
        self._resetting[self._ids] = step.terminated | step.truncated
        return step
