"""Tabular Q-learning on six rooms, or on your own reward matrix. Prints the Q table and each room's greedy path.

Usage: python -m dqn_jax.tabular [--rewards=FILE.csv] [--goal=ROOM]
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from dqn_jax import cli
from dqn_jax.errors import InputError
from dqn_jax.parsers import integer, number, path, string
from dqn_jax.rooms import learning, matrix
from dqn_jax.settings import Settings, group

_flag = group("Flags")


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    rewards: str = _flag("", path, "A square CSV table of rewards from (row) and to (column); -1 or empty: no door.")
    goal: str = _flag("", string, "The room to reach. Default: the one whose door pays most.")
    discount: float = _flag(0.8, number(0, 0.99), "Discount per move.")
    seed: int = _flag(0, integer(), "Seeds the walks; the result is the same for all.")


def main(arguments: Sequence[str]) -> None:
    options = cli.parse(arguments, __doc__, Options).read(Options)
    rooms = matrix.read(options.rewards) if options.rewards else matrix.six_rooms()
    goal = _goal(rooms, options.goal)
    q = learning.learn(rooms, goal, options.discount, options.seed)

    table = [["from \\ to", *rooms.names]]
    table += [
        [name, *("-" if np.isnan(x) else f"{x:.6g}" for x in row)] for name, row in zip(rooms.names, q, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print("  ".join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True)))
    print()
    for start in range(len(q)):
        walk = learning.greedy_path(q, start, goal)
        loop = "" if walk[-1] == goal else "  (a loop pays at least as much as the goal)"
        print(" -> ".join(rooms.names[room] for room in walk) + loop)


def _goal(rooms: matrix.Rooms, name: str) -> int:
    if name:
        if name not in rooms.names:
            raise InputError(f"--goal={name}: the rooms are {', '.join(rooms.names)}.")
        return rooms.names.index(name)
    pays = np.fmax.reduce(rooms.rewards, axis=0)
    best = np.flatnonzero(pays == np.fmax.reduce(pays))
    if len(best) != 1:
        raise InputError("No single room pays most to enter, so there is no goal. Reward one, or name it with --goal.")
    return int(best[0])


if __name__ == "__main__":
    cli.run(main)
