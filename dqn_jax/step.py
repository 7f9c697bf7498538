"""The training step: store → K × (sample, update) → move target → act. Pure, and the same for every variant."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from dqn_jax.agent import noise
from dqn_jax.agent.exploration import Explorer
from dqn_jax.agent.network import Network, reset_memory
from dqn_jax.agent.update import Learner, LearnerState, Totals
from dqn_jax.replay.ring import Ring, RingState
from dqn_jax.replay.samplers import Sampler
from dqn_jax.replay.windows import Slot, Window, newest_stacks
from dqn_jax.structs import Array, Timestep, Tree


class Parts(NamedTuple):
    """The pure functions that the step composes. A variant replaces one of them."""

    network: Network
    learner: Learner
    explorer: Explorer
    reward: Callable[[Timestep], Array]
    ring: Ring
    window: Window
    sampler: Sampler


class State(NamedTuple):
    learner: LearnerState
    ring: RingState  # its count is the run's step
    sampler: Tree
    memory: Tree  # recurrent state, a row per environment
    explorer: Tree  # a row per environment
    totals: Totals  # since the last log row
    key: Array


def init(parts: Parts, example: Timestep, key: Array) -> State:
    """The state at step 0. `example` is a timestep of one environment."""
    network_key, key = jax.random.split(key)
    slot = Slot.of(example, example.reward, parts.network.initial_memory(1))
    observation = jnp.concatenate([example.observation] * parts.window.frames.stack, axis=1)
    return State(
        learner=parts.learner.init(parts.network.initial_params(network_key, observation)),
        ring=parts.ring.init(slot),
        sampler=parts.sampler.init(),
        memory=parts.network.initial_memory(parts.ring.num_envs),
        explorer=parts.explorer.init(parts.ring.num_envs),
        totals=Totals.zeros(),
        key=key,
    )


def step(parts: Parts, state: State, timestep: Timestep, updates: int) -> tuple[State, Array, Array]:
    """Takes one group's timestep. Returns the state, the group's next actions, and the rewards learned from."""
    size = len(timestep.first)
    key, sample_key, explore_key, learning_noise_key, acting_noise_key = jax.random.split(state.key, 5)
    # Groups take turns, and the one whose turn it is holds the first rows.
    memory, explorer = jax.tree.map(lambda rows: rows[:size], (state.memory, state.explorer))
    memory = reset_memory(memory, timestep.first)

    reward = parts.reward(timestep)
    ring = parts.ring.store(state.ring, Slot.of(timestep, reward, memory), timestep.first)
    sampler = parts.sampler.admit(state.sampler, ring, size)

    def learn(carry: Tree, keys: tuple[Array, Array]) -> tuple[Tree, None]:
        learner, sampler, totals = carry
        starts, weights = parts.sampler.draw(sampler, ring, keys[0])
        learner, errors, metrics = parts.learner.update(learner, parts.window.gather(ring, starts), weights, keys[1])
        return (learner, parts.sampler.feed_back(sampler, starts, errors), jax.tree.map(jnp.add, totals, metrics)), None

    keys = (jax.random.split(sample_key, updates), jax.random.split(learning_noise_key, updates))
    (learner, sampler, totals), _ = jax.lax.scan(learn, (state.learner, sampler, state.totals), keys)
    learner = parts.learner.move_target(learner, state.ring.count, ring.count)

    observations = newest_stacks(parts.window.frames, ring, size)
    outputs, memory = parts.network.forward(noise.perturbed(learner.params, acting_noise_key), observations, memory)
    greedy = parts.network.head.greedy(outputs)
    actions, explorer = parts.explorer.act(explorer, greedy, timestep.first, ring.count, explore_key)

    memory, explorer = jax.tree.map(
        lambda rows, played: jnp.concatenate([rows[size:], played]), (state.memory, state.explorer), (memory, explorer)
    )
    return State(learner, ring, sampler, memory, explorer, totals, key), actions, reward
