"""Q(s, a) ← r + discount × max Q(a, ·), along random walks. An action is the room to enter."""

import numpy as np

from dqn_jax.errors import InputError
from dqn_jax.rooms.matrix import Rooms

_RESTART_CHANCE = 0.1  # keeps walks out of corners of the map where they would be stuck for long


def learn(rooms: Rooms, goal: int, discount: float, seed: int) -> np.ndarray:
    """Returns Q, with NaN where there is no door. Walks restart in any room at the goal, until nothing changes."""
    doors, random = ~np.isnan(rooms.rewards), np.random.default_rng(seed)
    _check_reach(rooms, doors, goal)
    open_rooms = np.flatnonzero(doors.any(axis=1))
    doors_first = np.argsort(~doors, axis=1, stable=True)
    q = np.where(doors, 0.0, np.nan)
    here = random.choice(open_rooms, size=doors.sum())  # a walker per door
    while True:
        targets = rooms.rewards + discount * np.nan_to_num(np.fmax.reduce(q, axis=1))
        if np.nanmax(np.abs(targets - q)) <= 1e-13 * np.nanmax(np.abs(q)):
            return q
        there = doors_first[here, random.integers(doors.sum(axis=1)[here])]
        q[here, there] = targets[here, there]
        restart = (there == goal) | (random.random(len(here)) < _RESTART_CHANCE)
        here = np.where(restart, random.choice(open_rooms, size=len(here)), there)


def greedy_path(q: np.ndarray, start: int, goal: int) -> list[int]:
    """Ends at the goal, or at the first room that is entered twice."""
    path = [start]
    while path[-1] != goal and path.count(path[-1]) == 1:
        path.append(int(np.nanargmax(q[path[-1]].round(8))))
    return path


def _check_reach(rooms: Rooms, doors: np.ndarray, goal: int) -> None:
    reaches = np.arange(len(doors)) == goal
    for _ in doors:
        reaches |= doors @ reaches
    if not reaches.all():
        cut_off = ", ".join(name for name, ok in zip(rooms.names, reaches, strict=True) if not ok)
        raise InputError(
            f"No doors lead from room {cut_off} to the goal, room {rooms.names[goal]}. Add one, or set --goal."
        )
