"""The one place where the names in a resolved Config become components."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import gymnasium
import jax.numpy as jnp
import optax

from dqn_jax import user_code
from dqn_jax.agent import cores, exploration, heads, kernels, losses, rewards, torsos
from dqn_jax.agent.network import Network, read_pairs, read_sequences
from dqn_jax.agent.schedules import piecewise_linear
from dqn_jax.agent.update import Learner
from dqn_jax.config import Config
from dqn_jax.envs import actions, atari, observations
from dqn_jax.envs.backend import AtariOptions, Backend, Repeat
from dqn_jax.envs.group import Group
from dqn_jax.errors import InputError, suggestion
from dqn_jax.policy import Policy
from dqn_jax.replay import samplers, windows
from dqn_jax.replay.ring import Ring
from dqn_jax.step import Parts
from dqn_jax.structs import Array, Spec, Timestep

CONVOLUTIONAL = {"classic": torsos.CLASSIC, "nature": torsos.NATURE, "nips": torsos.NIPS}
_CORES: dict[str, Callable[[int], nn.Module]] = {
    "none": lambda size: cores.NoMemory(),
    "gru": nn.GRUCell,
    "lstm": nn.OptimizedLSTMCell,
}
_PENALTIES = {"huber": optax.huber_loss, "squared": optax.squared_error}
_OPTIMIZERS = {"adam": optax.adam, "rmsprop": functools.partial(optax.rmsprop, decay=0.95, centered=True)}


def parts(config: Config, spec: Spec, platform: str) -> Parts:
    net, sample = network(config, spec, platform), window(config, spec)
    read = read_sequences if is_episodic(config) else read_pairs
    return Parts(
        network=net,
        learner=Learner(net, read, loss(config, net), optimizer(config), config.target_period, config.target_tau),
        explorer=explorer(config, spec),
        reward=reward(config),
        ring=sample.frames.ring,
        window=sample,
        sampler=sampler(config, sample),
    )


def network(config: Config, spec: Spec, platform: str) -> Network:
    layers = CONVOLUTIONAL.get(str(config.network)) or torsos.Architecture((), config.hidden_sizes)
    on_cpu = platform == "cpu"
    dtype = config.compute_dtype
    if dtype == "auto":
        dtype = "bfloat16" if layers.convolutions and not on_cpu else "float32"
    arithmetic = kernels.CPU if on_cpu and layers.convolutions else kernels.STOCK
    torso = torsos.Torso(layers, config.padding.upper(), config.layer_norm, jnp.dtype(dtype), arithmetic)

    head: nn.Module = heads.PlainHead(spec.num_actions, layers.init)
    if config.head == "naf":
        head = heads.NafHead(spec.action_low, spec.action_high)
    elif config.dueling:
        head = heads.DuelingHead(spec.num_actions, layers.init, layers.split_streams and config.core == "none")
    return Network(torso, _CORES[config.core](config.core_size), head)


def policy(config: Config, spec: Spec, platform: str, epsilon: float) -> Policy:
    return Policy(network(config, spec, platform), spec, config.frame_stack or 1, epsilon)


def loss(config: Config, net: Network) -> losses.Loss:
    next_value = losses.double_value if config.double else losses.plain_value
    return losses.td_loss(net.head, next_value, _PENALTIES[config.loss], config.advantage_learning)


def optimizer(config: Config) -> optax.GradientTransformation:
    rate: Any = config.learning_rate
    if config.final_learning_rate is not None:
        by_step = _annealed(config, config.learning_rate, config.final_learning_rate)
        rate = lambda update: by_step(config.warmup_steps + update * config.steps_per_update)  # noqa: E731
    clip = optax.clip_by_global_norm(config.max_grad_norm) if config.max_grad_norm else optax.identity()
    return optax.chain(clip, _OPTIMIZERS[config.optimizer](rate, eps=config.optimizer_eps))


def explorer(config: Config, spec: Spec) -> exploration.Explorer:
    if spec.num_actions:
        return exploration.epsilon_greedy(spec.num_actions, piecewise_linear(config.epsilon))
    return exploration.ornstein_uhlenbeck(spec.action_low, spec.action_high, config.ou_sigma, config.ou_theta)


def reward(config: Config) -> Callable[[Timestep], Array]:
    function = rewards.raw_reward
    if config.reward_fn:
        flag = f"--reward_fn={config.reward_fn}"
        source, _, name = config.reward_fn.rpartition(":")
        if not source:
            raise InputError(f"{flag}: expected FILE.py:NAME or module:NAME.")
        names = user_code.load(source, flag)
        if not callable(names.get(name)):
            raise InputError(f"{flag}: {source} has no function {name}.{suggestion(name, names)}")
        function = names[name]
    return rewards.learned_reward(function, bool(config.clip_rewards), config.reward_scale)


def is_episodic(config: Config) -> bool:
    return config.replay.endswith("episodic")


def window(config: Config, spec: Spec) -> windows.Window:
    frames = windows.Frames(Ring(config.replay_capacity, config.num_envs), spec.frame_shape, config.frame_stack or 1)
    if is_episodic(config):
        return windows.sequence_window(frames, config.n_step, config.discount, config.sequence_length)
    return windows.n_step_window(frames, config.n_step, config.discount)


def sampler(config: Config, sample: windows.Window) -> samplers.Sampler:
    size = config.sequences if is_episodic(config) else config.batch_size
    if config.replay.startswith("prioritized"):
        return samplers.prioritized(sample, size, config.priority_alpha, _annealed(config, config.priority_beta, 1))
    return samplers.uniform(sample, size)


def _annealed(config: Config, start: float, end: float) -> optax.Schedule:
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
    options = _atari_options(config) if is_atari else None
    repeats = 1 if is_atari else config.frame_skip or 1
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

    repeats, options = (1, _atari_options(config)) if is_atari else (config.frame_skip or 1, None)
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


def _atari_options(config: Config) -> AtariOptions:
    screen = _framing(config, is_atari=True).screen
    return AtariOptions(config.frame_skip or 1, config.noop_max, config.sticky_actions or 0.0, screen)


def _framing(config: Config, is_atari: bool) -> observations.Framing:
    framing = observations.Framing(config.frame_size, nearest=config.resize == "nearest", grey=is_atari)
    if not config.crop:
        return framing
    top, bottom = map(int, config.crop.split(":"))
    return dataclasses.replace(framing, crop=(top, bottom))
