"""Whole games with frozen weights."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dqn_jax.envs.group import Group
from dqn_jax.policy import Decision, Policy
from dqn_jax.run.games import Game, Scorekeeper
from dqn_jax.structs import Timestep, Tree

MAX_ENVS = 32


class Moment(NamedTuple):
    timestep: Timestep
    decision: Decision
    ended: list[Game]


def play(policy: Policy, params: Tree, envs: Group, episodes: int, seed: int) -> Iterator[Moment]:
    """Plays a fixed quota of games in each environment: the first games to end would be the short ones."""
    quota = np.bincount(np.arange(episodes) % envs.size, minlength=envs.size)
    scorekeeper = Scorekeeper(envs.size)
    with contextlib.closing(envs):
        timestep = envs.recv()
        state = policy.init(timestep.observation, seed)
        while True:
            ended = [game for game in scorekeeper.count(timestep) if quota[game.env]]
            for game in ended:
                quota[game.env] -= 1
            state, decision = policy.act(params, state, timestep.observation, timestep.first)
            yield Moment(timestep, decision, ended)
            if not quota.any():
                return
            envs.send(np.asarray(decision.action), active=quota > 0)
            timestep = envs.recv()


def summarize(step: int, seconds: float, games: list[Game]) -> dict[str, Any]:
    """A row of evals.csv."""
    scores = np.array([game.score for game in games])
    return {
        "step": step,
        "seconds": round(seconds, 3),
        "episodes": len(games),
        "mean": scores.mean().item(),
        "median": np.median(scores).item(),
        "stdev": scores.std(ddof=1).item() if len(games) > 1 else 0.0,
        "min": scores.min().item(),
        "max": scores.max().item(),
        "capped": sum(game.capped for game in games),
    }
