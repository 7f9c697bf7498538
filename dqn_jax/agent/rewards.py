"""The reward that is learned from: the user's function, then clipping, then scaling."""

from collections.abc import Callable
from types import SimpleNamespace

import jax.numpy as jnp

from dqn_jax.structs import Array, Timestep

type RewardFn = Callable[[SimpleNamespace], Array]


def raw_reward(step: SimpleNamespace) -> Array:
    return step.reward


def learned_reward(function: RewardFn, clip: bool, scale: float) -> Callable[[Timestep], Array]:
    limit = 1 if clip else jnp.inf

    def reward(timestep: Timestep) -> Array:
        fields = {name: getattr(timestep, name) for name in ("reward", "action", "terminated", "observation")}
        rewards = jnp.asarray(function(SimpleNamespace(**fields, **timestep.extras)), jnp.float32)
        if rewards.shape != timestep.reward.shape:
            raise TypeError(f"it must return one reward per environment, {timestep.reward.shape}, not {rewards.shape}")
        return jnp.where(timestep.first, 0, scale * jnp.clip(rewards, -limit, limit))

    return reward
