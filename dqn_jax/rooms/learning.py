"""Q(s, a) ← r + discount × max Q(a, ·), along random walks. An action is the room to enter."""

import numpy as np

from dqn_jax.errors import InputError
from dqn_jax.rooms.matrix import Rooms

_RESTART_CHANCE = 0.1  # keeps walks out of corners of the map where they would be stuck for long


def learn(rooms: Rooms, goal: int, discount: float, seed: int) -> np.ndarray:
    """Returns Q, with NaN where there is no door. Walks restart in any room at the goal, until nothing changes."""
    doors, random = ~np.isnan(rooms.rewards), np.random.default_rng(seed)
    _check_reach(rooms, doors, goal)
    # Doors are listed room by room, so that the work follows their number and not the size of the table.
    source, destination = doors.nonzero()
    open_rooms, first_door, door_counts = np.unique(source, return_index=True, return_counts=True)
    rewards, q, best = rooms.rewards[doors], np.zeros(len(source)), np.zeros(len(doors))
    here = random.integers(len(open_rooms), size=len(q))  # a walker per door
    while True:
        best[open_rooms] = np.maximum.reduceat(q, first_door)
        targets = rewards + discount * best[destination]
        if np.abs(targets - q).max() <= 1e-13 * np.abs(q).max():
            break
        taken = first_door[here] + random.integers(door_counts[here])
        q[taken] = targets[taken]
        restart = (destination[taken] == goal) | (random.random(len(q)) < _RESTART_CHANCE)
        fresh = random.integers(len(open_rooms), size=len(q))
        here = np.where(restart, fresh, open_rooms.searchsorted(destination[taken]))
    table = rooms.rewards.copy()
    table[doors] = q
    return table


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
