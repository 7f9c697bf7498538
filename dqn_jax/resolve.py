"""Fills in the settings that depend on the environment, and refuses those that do not fit it."""

import dataclasses
import math
import re
from typing import Any

from dqn_jax import build, conflicts
from dqn_jax.cadence import Cadence, round_up
from dqn_jax.config import Config
from dqn_jax.envs import names
from dqn_jax.errors import InputError, refuse
from dqn_jax.structs import Spec


def resolve(config: Config) -> tuple[Config, Spec]:
    """Makes one environment to learn its spaces. Resolving a resolved config changes nothing."""
    conflicts.check(config)
    env = names.find(config.env, config.env_backend)
    if not env.atari:
        refuse(bool(config.sticky_actions), "--sticky_actions is for Atari games; drop it.")
        refuse(bool(config.crop) or config.resize != "area", "--crop and --resize are for Atari games; drop them.")
    config = _fill(
        dataclasses.replace(config, env=env.name, env_backend=env.backend),
        workdir="runs/" + re.sub(r"\W+", "_", env.name.rpartition(":")[2]).lower(),
        frame_skip=4 if env.atari else 1,
        sticky_actions=env.sticky_actions,
        clip_rewards=env.atari,
        dueling=config.head != "naf",
    )
    spec = _probe(config, env.atari)
    config = _fill(config, frame_stack=4 if spec.is_picture else 1, network="nature" if spec.is_picture else "mlp")
    _check_actions(config, spec)
    _check_network(config, spec)
    return _fit_replay(config, spec), spec


def _fill(config: Config, **defaults: Any) -> Config:
    return dataclasses.replace(config, **{k: v for k, v in defaults.items() if getattr(config, k) in (None, "")})


def _probe(config: Config, is_atari: bool) -> Spec:
    try:
        group = build.environments(config, is_atari, [0])
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"--env={config.env} cannot be made: {type(error).__name__}: {error}") from error
    group.close()
    return group.spec


def _check_actions(config: Config, spec: Spec) -> None:
    if config.head != "naf":
        refuse(
            not spec.num_actions,
            f"{config.env} has continuous actions. Give the values to choose from, such as --action_values=-1,0,1, "
            "or use --head=naf.",
        )
        return
    refuse(bool(spec.num_actions), f"--head=naf needs continuous actions, and those of {config.env} are discrete.")
    refuse(
        not all(map(math.isfinite, spec.action_low + spec.action_high)),
        f"--head=naf needs bounded actions; give the Box of {config.env} finite bounds.",
    )


def _check_network(config: Config, spec: Spec) -> None:
    if config.network not in build.CONVOLUTIONAL:
        refuse(config.motion_gain > 0, "--motion_gain is for convolutions; drop it with --network=mlp.")
        return
    refuse(config.motion_gain > 0 and config.frames < 2, "--motion_gain needs a --frame_stack of at least 2.")
    refuse(not spec.is_picture, f"--network={config.network} needs pictures; use --network=mlp for {config.env}.")
    smallest = 1
    for _, size, stride in reversed(build.CONVOLUTIONAL[config.network].convolutions):
        smallest = (smallest - 1) * stride + size
    refuse(
        build.torso(config, "cpu").padding == "VALID" and config.frame_size < smallest,
        f"--network={config.network} needs a --frame_size of at least {smallest}, not {config.frame_size}; "
        "or use --padding=same.",
    )


def _fit_replay(config: Config, spec: Spec) -> Config:
    span = build.window(config, spec).span
    window = span * config.num_envs
    capacity = round_up(config.replay_capacity, config.num_envs)
    refuse(
        capacity < window,
        f"--replay_capacity={config.replay_capacity} is below one window: {span} steps for each of "
        f"{config.num_envs} environments. Raise it to at least {window}, or lower --num_envs.",
    )
    warmup = round_up(max(config.warmup_steps, window), Cadence(config).group_size)
    refuse(
        warmup >= config.total_steps,
        f"The warm-up of {warmup:,} steps leaves no learning within --total_steps={config.total_steps}. "
        f"Raise --total_steps, or lower --warmup_steps (at least {window:,} steps are needed to fill one window).",
    )
    return dataclasses.replace(config, replay_capacity=capacity, warmup_steps=warmup)
