"""A loaded agent at play: in fresh environments, or in the user's own loop."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import jax
import numpy as np

from dqn_jax import build
from dqn_jax.envs.atari import Server
from dqn_jax.envs.group import Group
from dqn_jax.envs.observations import as_batch
from dqn_jax.errors import InputError
from dqn_jax.policy import Policy
from dqn_jax.run import devices, evaluation
from dqn_jax.run.seeding import Purpose, env_seeds
from dqn_jax.structs import Array

if TYPE_CHECKING:
    from dqn_jax.analysis.agent import Agent


class Rollout(NamedTuple):
    """Row t holds what the agent saw, what was played, and the reward that followed."""

    frames: Array | None  # RGB screens [T, H, W, 3]; None if the environment cannot be drawn
    observations: Array  # the network's inputs
    actions: Array
    rewards: Array  # raw
    q_values: Array  # [T, actions]; for NAF, V as [T, 1]


def _policy(agent: "Agent", epsilon: float | None) -> Policy:
    config = agent.config if epsilon is None else dataclasses.replace(agent.config, eval_epsilon=epsilon)
    if config.eval_epsilon and not agent.spec.num_actions:
        raise InputError("This agent's actions are continuous, so it has no epsilon; drop it.")
    return build.policy(config, agent.spec, jax.default_backend(), config.eval_epsilon)


def play(
    agent: "Agent", episodes: int, seed: int, epsilon: float | None, render: bool, max_envs: int = evaluation.MAX_ENVS
) -> tuple[Group, Iterator[evaluation.Moment]]:
    """Games on seeds that neither training nor its evaluations have used."""
    seeds = env_seeds(agent.config.seed, Purpose.ANALYSIS, seed, min(episodes, max_envs))
    envs = build.environments(
        agent.config, agent.spec.atari, seeds, evaluation=True, threads=devices.cores(), render=render
    )
    _check_spaces(agent, envs.spec.frame_shape, envs.spec.num_actions)
    return envs, evaluation.play(_policy(agent, epsilon), agent.device_params, envs, episodes, seeds[0])


def rollout(agent: "Agent", seed: int, epsilon: float | None) -> Rollout:
    envs, moments = play(agent, 1, seed, epsilon, render=True)
    seen = ((() if (screen := envs.render()) is None else screen, moment) for moment in moments)
    rows = (
        (screen, now.decision.observation, after.timestep.action, after.timestep.reward, now.decision.q_values)
        for (screen, now), (_, after) in itertools.pairwise(seen)
    )
    frames, *columns = _as_columns(rows)
    return Rollout(frames if frames.size else None, *(column[:, 0] for column in columns))


def _as_columns(rows: Iterator[tuple[Array, ...]]) -> list[Array]:
    """Fills one growing array, as stacking lists would hold a long game's gigabytes twice."""
    arrays = (tuple(map(np.asarray, row)) for row in rows)
    first = next(arrays)
    record = np.dtype([(str(i), x.dtype, x.shape) for i, x in enumerate(first)], align=True)
    table = np.fromiter(itertools.chain([first], arrays), record)
    return [table[str(i)] for i in range(len(first))]


def _check_spaces(agent: "Agent", frame_shape: tuple[int, ...], num_actions: int) -> None:
    if (frame_shape, num_actions) != (agent.spec.frame_shape, agent.spec.num_actions):
        raise InputError(
            f"The agent was trained on frames {agent.spec.frame_shape} and {agent.spec.num_actions} actions, "
            f"but this environment gives frames {frame_shape} and {num_actions} actions."
        )


class Player:
    """Maps one environment's observations to its actions, keeping the frame stack and the memory.

    Call `reset` after each reset of the environment.
    """

    def __init__(self, agent: "Agent", env: gymnasium.Env, seed: int, epsilon: float | None) -> None:
        self._space, self._params = env.observation_space, agent.device_params
        self._encoder, self._decoder = build.adapters(agent.config, agent.spec.atari, self._space, env.action_space)
        _check_spaces(agent, self._encoder.shape, self._decoder.num_actions)
        self._policy = _policy(agent, epsilon)
        self._state = self._policy.init(np.zeros((1, *self._encoder.shape), self._encoder.dtype), seed)
        self._server = Server(1, agent.config.eval_fire_steps, seed) if agent.spec.has_fire else None
        self.reset()

    def reset(self) -> None:
        self._first, self._lives = True, 0

    def __call__(self, observation: Any, info: Mapping[str, Any] | None = None) -> Any:
        """On Atari, pass `info` too: its count of lives tells when to press FIRE."""
        frames = self._encoder.encode(as_batch(self._space, [observation]))
        first, self._first = np.array([self._first]), False
        self._state, decision = self._policy.act(self._params, self._state, frames, first)
        action = np.asarray(decision.action)
        if self._server:
            lives = (info or {}).get("lives", self._lives)
            self._server.observe(first, np.array([lives < self._lives]))
            action, self._lives = self._server.serve(action), lives
        return self._decoder.decode(action)[0]
