"""gymnasium environments, stepped one after another. Unlike SyncVectorEnv, this can step a subset."""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from dqn_jax.envs.backend import DEFAULT_EPISODE_CAP, AtariOptions, RawStep
from dqn_jax.envs.observations import SCREEN_HEIGHT, as_batch
from dqn_jax.structs import Array


def make_env(name: str, episode_cap: int, atari: AtariOptions | None, render: bool) -> gymnasium.Env:
    if atari is None:
        spec = gymnasium.spec(name)
        creator: Any = spec.entry_point
        creator = gymnasium.envs.registration.load_env_creator(creator) if isinstance(creator, str) else creator
        can_render = "rgb_array" in getattr(creator, "metadata", {}).get("render_modes", ())
        options: dict[str, Any] = {"render_mode": "rgb_array"} if render and can_render else {}
        return gymnasium.make(name, episode_cap or spec.max_episode_steps or DEFAULT_EPISODE_CAP, **options)

    import ale_py  # registers the games

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env: Any = gymnasium.make(
        next(known for known in gymnasium.registry if known.lower() == f"ale/{name.lower()}-v5"),  # TicTacToe3D
        frameskip=1,
        repeat_action_probability=atari.sticky_actions,
        max_num_frames_per_episode=0,
        obs_type="ram",  # the cheapest; the wrapper reads the screen itself
        render_mode="rgb_array",
    )
    height, width = env.unwrapped.ale.getScreenDims()
    env.observation_space = gymnasium.spaces.Box(0, 255, (height, width, 3))
    env = gymnasium.wrappers.AtariPreprocessing(env, atari.noop_max, atari.frame_skip, (width, height))
    # Some games have taller screens, of which envpool shows only the top.
    top = gymnasium.spaces.Box(0, 255, (SCREEN_HEIGHT, width), np.uint8)
    env = gymnasium.wrappers.TransformObservation(env, lambda screen: screen[:SCREEN_HEIGHT], top)
    return gymnasium.wrappers.TimeLimit(env, episode_cap or DEFAULT_EPISODE_CAP)


class GymnasiumBackend:
    def __init__(
        self, name: str, seeds: Sequence[int], episode_cap: int, atari: AtariOptions | None, threads: int, render: bool
    ) -> None:
        self._envs: list[Any] = [make_env(name, episode_cap, atari, render and i == 0) for i in range(len(seeds))]
        self.observation_space, self.action_space = self._envs[0].observation_space, self._envs[0].action_space
        self._atari = atari is not None
        self._seeds = dict(enumerate(seeds))  # each is used once, by the first reset
        self._resetting = [True] * len(seeds)
        self._pending: list[tuple[int, Any]] = [(i, None) for i in range(len(seeds))]

    def send(self, actions: Array, ids: Array) -> None:
        self._pending = list(zip(ids, actions, strict=True))

    def recv(self) -> RawStep:
        observations, rewards, terminated, truncated = zip(*(self._step(*job) for job in self._pending), strict=True)
        batch = as_batch(self.observation_space, observations)
        extras = {}
        if self._atari:
            emulators = [self._envs[i].unwrapped.ale for i, _ in self._pending]
            extras["lives"] = np.array([ale.lives() for ale in emulators], np.int32)
            extras["ram"] = np.stack([ale.getRAM() for ale in emulators])
        return RawStep(batch, np.array(rewards), np.array(terminated, bool), np.array(truncated, bool), extras)

    def _step(self, i: int, action: Any) -> tuple[Any, float, bool, bool]:
        if self._resetting[i]:
            self._resetting[i] = False
            return self._envs[i].reset(seed=self._seeds.pop(i, None))[0], 0.0, False, False
        observation, reward, terminated, truncated, _ = self._envs[i].step(copy.copy(action))
        self._resetting[i] = terminated or truncated
        return observation, np.asarray(reward, float).item(), terminated, truncated

    def render(self) -> Array | None:
        return self._envs[0].render() if self._envs[0].render_mode == "rgb_array" else None

    def close(self) -> None:
        for env in self._envs:
            env.close()
