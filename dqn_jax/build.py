"""The one place where the names in a resolved Config become components."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import gymnasium
import jax.numpy as jnp
import optax
from jax.sharding import Mesh

from dqn_jax import user_code
from dqn_jax.agent import cores, exploration, heads, kernels, losses, rewards, targets, torsos
from dqn_jax.agent.network import Network, read_pairs, read_sequences
from dqn_jax.agent.schedules import piecewise_linear
from dqn_jax.agent.update import Learner
from dqn_jax.config import Config
from dqn_jax.envs import actions, atari, observations
from dqn_jax.envs.backend import AtariOptions, Backend, Repeat
from dqn_jax.envs.group import Group
from dqn_jax.policy import Policy
from dqn_jax.replay import samplers, windows
from dqn_jax.replay.ring import Ring
from dqn_jax.step import Parts
from dqn_jax.structs import Array, Spec, Timestep

CONVOLUTIONAL = {"classic": torsos.CLASSIC, "nature": torsos.NATURE, "nips": torsos.NIPS, "impala": torsos.IMPALA}
_CORES: dict[str, Callable[[int], nn.Module]] = {
    "none": lambda size: cores.NoMemory(),
    "gru": nn.GRUCell,
    "lstm": nn.OptimizedLSTMCell,
}
_PENALTIES = {"huber": optax.huber_loss, "squared": optax.squared_error}
_OPTIMIZERS = {"adam": optax.adam, "rmsprop": functools.partial(optax.rmsprop, decay=0.95, centered=True)}


def parts(config: Config, spec: Spec, platform: str, mesh: Mesh | None = None) -> Parts:
    net, sample = network(config, spec, platform, mesh), window(config, spec)
    read = read_sequences if config.is_episodic else read_pairs
    return Parts(
        network=net,
        learner=Learner(net, read, loss(config), optimizer(config), config.target_period, config.target_tau),
        explorer=explorer(config, spec),
        reward=reward(config),
        ring=sample.frames.ring,
        window=sample,
        sampler=sampler(config, sample),
    )


def network(config: Config, spec: Spec, platform: str, mesh: Mesh | None = None) -> Network:
    body = torso(config, platform, mesh)
    return Network(body, _CORES[config.core](config.core_size), head(config, spec, body.architecture), config.noisy)


def torso(config: Config, platform: str, mesh: Mesh | None = None) -> torsos.Torso:
    layers = CONVOLUTIONAL.get(str(config.network)) or torsos.Architecture((), config.hidden_sizes)
    on_cpu = platform == "cpu"
    dtype = config.compute_dtype
    if dtype == "auto":
        dtype = "bfloat16" if layers.convolutions and not on_cpu else "float32"
    cpu_kernels = kernels.spread_over(mesh) if mesh else kernels.CPU
    kind, padding = (torsos.Impala, "SAME") if config.network == "impala" else (torsos.Torso, config.padding.upper())
    return kind(
        layers.widened(config.width),
        padding=padding,
        layer_norm=config.layer_norm,
        dtype=jnp.dtype(dtype),
        kernels=cpu_kernels if on_cpu and layers.convolutions else kernels.STOCK,
        motion=torsos.Motion(config.motion_gain, config.frames) if config.motion_gain else None,
    )


def head(config: Config, spec: Spec, layers: torsos.Architecture) -> nn.Module:
    if config.head == "naf":
        return heads.NafHead(spec.action_low, spec.action_high)
    shared = (spec.num_actions, bool(config.dueling), layers.split_streams and config.core == "none", layers.init)
    if config.head == "c51":
        return heads.CategoricalHead(*shared, config.atoms, (config.min_return, config.max_return))
    return heads.DiscreteHead(*shared, config.atoms if config.head == "quantile" else 1)


def policy(config: Config, spec: Spec, platform: str, epsilon: float) -> Policy:
    return Policy(network(config, spec, platform), spec, config.frames, epsilon)


def loss(config: Config) -> losses.Loss:
    if config.loss_fn:
        return user_code.function(config.loss_fn, "--loss_fn")
    if config.head == "c51":
        return losses.td_loss(target(config), losses.categorical)
    if config.head == "quantile":
        return losses.td_loss(target(config), losses.quantile)
    return losses.td_loss(target(config), losses.scalar(_PENALTIES[config.loss]))


def target(config: Config) -> targets.Target:
    chooser = targets.double if config.double else targets.plain
    backup = targets.greedy(chooser)
    if config.munchausen:
        backup = targets.munchausen(chooser, config.munchausen, config.munchausen_tau)
    return targets.with_advantage_learning(backup, config.advantage_learning) if config.advantage_learning else backup


def optimizer(config: Config) -> optax.GradientTransformation:
    rate: Any = config.learning_rate
    if "learning_rate" in config.annealed:  # a schedule adds a counter to the saved state
        by_step = _schedule(config, "learning_rate")
        rate = lambda update: by_step(config.warmup_steps + update * config.steps_per_update)  # noqa: E731
    clip = optax.clip_by_global_norm(config.max_grad_norm) if config.max_grad_norm else optax.identity()
    return optax.chain(clip, _OPTIMIZERS[config.optimizer](rate, eps=config.optimizer_eps))


def explorer(config: Config, spec: Spec) -> exploration.Explorer:
    if spec.num_actions:
        return exploration.epsilon_greedy(spec.num_actions, piecewise_linear(config.epsilon))
    return exploration.ornstein_uhlenbeck(spec.action_low, spec.action_high, config.ou_sigma, config.ou_theta)


def reward(config: Config) -> Callable[[Timestep], Array]:
    function = user_code.function(config.reward_fn, "--reward_fn") if config.reward_fn else rewards.raw_reward
    return rewards.learned_reward(function, bool(config.clip_rewards), config.reward_scale)


def window(config: Config, spec: Spec) -> windows.Window:
    frames = windows.Frames(Ring(config.replay_capacity, config.num_envs), spec.frame_shape, config.frames)
    returns = windows.Returns(
        max(config.n_step, config.final_n_step or 1), _schedule(config, "n_step"), config.discount
    )
    if config.is_episodic:
        return windows.sequence_window(frames, returns, config.sequence_length)
    return windows.n_step_window(frames, returns)


def sampler(config: Config, sample: windows.Window) -> samplers.Sampler:
    size = config.sequences if config.is_episodic else config.batch_size
    if config.replay.startswith("prioritized"):
        return samplers.prioritized(sample, size, config.priority_alpha, _schedule(config, "priority_beta"))
    return samplers.uniform(sample, size)


def _schedule(config: Config, setting: str) -> optax.Schedule:
    start, end = config.annealed.get(setting, (getattr(config, setting),) * 2)
    return piecewise_linear([(0, start), (config.anneal_steps or config.total_steps, end)])


def environments(
    config: Config,
    is_atari: bool,
    seeds: Sequence[int],
    *,
    evaluation: bool = False,
    threads: int = 1,
    render: bool = False,
) -> Group:
    """One environment per seed, under the protocol of training or of evaluation."""
    # Imported here, so that reading a run loads no emulator.
    kind: Callable[..., Backend]
    if config.env_backend == "envpool":
        from dqn_jax.envs.envpool_backend import EnvpoolBackend as kind
    else:
        from dqn_jax.envs.gymnasium_backend import GymnasiumBackend as kind

    name = _registered_id(config)
    repeats, options = _repeats_and_options(config, is_atari)
    backend = kind(name, seeds, config.max_episode_steps * repeats, options, threads, render)
    if repeats > 1:
        backend = Repeat(backend, len(seeds), repeats)

    encoder, decoder = adapters(config, is_atari, backend.observation_space, backend.action_space)
    has_fire = is_atari and atari.has_fire(name)
    spec = Spec(encoder.shape, encoder.dtype, decoder.num_actions, decoder.low, decoder.high, is_atari, has_fire)
    server = None
    if has_fire and (evaluation or config.auto_fire):
        server = atari.Server(len(seeds), config.eval_fire_steps if evaluation else 1, seeds[0])
    return Group(backend, len(seeds), spec, encoder, decoder, config.life_loss_terminal, server)


def gymnasium_env(config: Config, is_atari: bool) -> gymnasium.Env:
    """One environment for a user's own loop."""
    from dqn_jax.envs.gymnasium_backend import make_env

    repeats, options = _repeats_and_options(config, is_atari)
    env = make_env(_registered_id(config), config.max_episode_steps * repeats, options, render=True)
    return gymnasium.wrappers.RepeatAction(env, repeats) if repeats > 1 else env


def _registered_id(config: Config) -> str:
    source, _, name = config.env.rpartition(":")
    if source:
        user_code.load(source, f"--env={config.env}")
    return name


def adapters(
    config: Config, is_atari: bool, observation_space: gymnasium.Space, action_space: gymnasium.Space
) -> tuple[observations.Encoder, actions.Decoder]:
    encoder = observations.encoder(observation_space, _framing(config, is_atari))
    return encoder, actions.decoder(action_space, config.action_values)


def _repeats_and_options(config: Config, is_atari: bool) -> tuple[int, AtariOptions | None]:
    """An Atari emulator repeats actions by itself."""
    skip = config.frame_skip or 1
    if not is_atari:
        return skip, None
    return 1, AtariOptions(skip, config.noop_max, config.sticky_actions or 0.0, _framing(config, is_atari).screen)


def _framing(config: Config, is_atari: bool) -> observations.Framing:
    framing = observations.Framing(config.frame_size, nearest=config.resize == "nearest", grey=is_atari)
    if not config.crop:
        return framing
    top, bottom = map(int, config.crop.split(":"))
    return dataclasses.replace(framing, crop=(top, bottom))
