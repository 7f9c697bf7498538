"""One synchronous envpool, whose threads emulate between `send` and `recv`."""

import warnings
from collections.abc import Sequence
from typing import Any

import envpool
import jax
import numpy as np

from dqn_jax.envs.backend import DEFAULT_EPISODE_CAP, AtariOptions, RawStep
from dqn_jax.errors import InputError
from dqn_jax.structs import Array


class EnvpoolBackend:
    def __init__(
        self, name: str, seeds: Sequence[int], episode_cap: int, atari: AtariOptions | None, threads: int, render: bool
    ) -> None:
        options: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
        if atari:
            name += "-v5"
            options |= {
                "frame_skip": atari.frame_skip,
                "noop_max": atari.noop_max,
                "repeat_action_probability": atari.sticky_actions,
                "img_height": atari.screen[0],
                "img_width": atari.screen[1],
                # Stacks, lives and FIRE are handled above the backend, in the same way for ale-py.
                "stack_num": 1,
                "episodic_life": False,
                "use_fire_reset": False,
            }
        own_cap = envpool.registration.registry.specs[name][2].get("max_episode_steps", DEFAULT_EPISODE_CAP)
        self._pool: Any = envpool.make_gymnasium(
            name,
            num_envs=len(seeds),
            seed=list(seeds),
            num_threads=min(threads, len(seeds)),
            max_episode_steps=episode_cap or own_cap,
            **options,
        )
        if self._pool.config["max_num_players"] > 1:
            raise InputError(f"--env={name} has several players; choose an environment with one.")
        with warnings.catch_warnings(action="ignore"):  # gymnasium objects to envpool's float64 bounds
            self.observation_space, self.action_space = self._pool.observation_space, self._pool.action_space
        self._atari = atari is not None
        self._pool.async_reset()

    def send(self, actions: Array, ids: Array) -> None:
        self._pool.send(actions, ids)

    def recv(self) -> RawStep:
        observation, reward, terminated, truncated, info = self._pool.recv()
        extras = {"lives": info["lives"], "ram": info["ram"]} if self._atari else {}
        if self._atari:
            terminated = info["terminated"]  # the real game over, even on the step that reaches the cap
        step = RawStep(observation, reward, np.asarray(terminated, bool), truncated, extras)
        ids = info["env_id"]
        return step if (ids[:-1] < ids[1:]).all() else jax.tree.map(lambda rows: rows[np.argsort(ids)], step)

    def render(self) -> Array | None:
        try:
            return self._pool.render()[0]
        except RuntimeError:  # envpool's only sign of an environment that it cannot draw
            return None

    def close(self) -> None:
        self._pool = None  # envpool's own close() leaves its threads and emulators alive
