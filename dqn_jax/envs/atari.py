"""Pressing FIRE, without which games such as Breakout wait for ever."""

import functools

import numpy as np

from dqn_jax.structs import Array

_FIRE = 1  # two board games, which need no serve, have it elsewhere


@functools.cache
def has_fire(game: str) -> bool:
    """envpool does not name its actions, so ale-py is asked."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    rom = next(rom for rom in ale_py.roms.get_all_rom_ids() if rom.replace("_", "") == game.lower())
    emulator = ale_py.ALEInterface()
    emulator.loadROM(ale_py.roms.get_rom_path(rom))  # type: ignore[arg-type]
    return emulator.getMinimalActionSet()[_FIRE] == ale_py.Action.FIRE


class Server:
    """Replaces actions by FIRE: 1 to `opening_steps` at the start of a game, and one after each lost life."""

    def __init__(self, num_envs: int, opening_steps: int, seed: int) -> None:
        self._opening_steps = opening_steps
        self._random = np.random.default_rng(seed)
        self._left = np.zeros(num_envs, int)

    def observe(self, first: Array, life_lost: Array) -> None:
        self._left[life_lost] = 1
        if first.any():
            self._left[first] = self._random.integers(1, self._opening_steps + 1, first.sum())

    def serve(self, actions: Array) -> Array:
        serving = self._left > 0
        self._left -= serving
        return np.where(serving, _FIRE, actions)
