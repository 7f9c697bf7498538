"""Pendulum-v1 seen only as a grey picture of the rod: --env=dqn_jax.envs.pendulum_pixels:PendulumPixels-v0."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import PendulumEnv

from dqn_jax.structs import Array

SIZE = 84
_UP, _RIGHT = np.mgrid[1 : -1 : SIZE * 1j, -1 : 1 : SIZE * 1j].astype(np.float32)  # type: ignore[misc]
_LENGTH, _RADIUS = 0.85, 0.12


class PendulumPixels(PendulumEnv):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.observation_space = gymnasium.spaces.Box(0, 255, (SIZE, SIZE), np.uint8)

    def _get_obs(self) -> Array:
        """A thick rod with soft edges, so that a turn of less than a pixel still shows."""
        up, right = float(np.cos(self.state[0])), -float(np.sin(self.state[0]))
        along = np.clip(_UP * up + _RIGHT * right, 0, _LENGTH)
        distance = np.sqrt((_UP - along * up) ** 2 + (_RIGHT - along * right) ** 2)
        return (255 * np.clip(1.5 - distance / _RADIUS, 0, 1)).astype(np.uint8)

    def render(self) -> Array:
        return np.repeat(self._get_obs()[..., None], 3, axis=-1)


gymnasium.register("PendulumPixels-v0", PendulumPixels, max_episode_steps=200)  # type: ignore[arg-type]
