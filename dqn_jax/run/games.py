"""Scores of whole games, counted on the host from raw rewards."""

from typing import NamedTuple

import numpy as np

from dqn_jax.structs import Array, Timestep


class Game(NamedTuple):
    env: int
    score: float
    length: int
    learned_reward: float
    capped: bool


class Scorekeeper:
    """Follows one group."""

    def __init__(self, size: int) -> None:
        self._score, self._learned, self._length = np.zeros(size), np.zeros(size), np.zeros(size, int)

    def count(self, timestep: Timestep, learned_reward: Array = 0) -> list[Game]:
        """Returns the games that this timestep ends."""
        playing = ~timestep.first
        self._score = (self._score + timestep.reward) * playing
        self._learned = (self._learned + learned_reward) * playing
        self._length = (self._length + 1) * playing
        return [
            Game(i, self._score[i].item(), self._length[i].item(), self._learned[i].item(), not timestep.terminated[i])
            for i in timestep.last.nonzero()[0].tolist()
        ]
