"""Acting with frozen weights. Frames are stacked through a ring of one stack's length, by the rule of training."""

import dataclasses
import functools
from typing import NamedTuple

import jax

from dqn_jax.agent.exploration import randomize
from dqn_jax.agent.network import Network, reset_memory
from dqn_jax.replay.ring import Ring, RingState
from dqn_jax.replay.windows import Frames, Slot, newest_stacks
from dqn_jax.structs import Array, Spec, Tree


class PolicyState(NamedTuple):
    ring: RingState
    memory: Tree
    key: Array


class Decision(NamedTuple):
    action: Array
    q_values: Array
    observation: Array  # the stack that the network saw


@dataclasses.dataclass(frozen=True)
class Policy:
    network: Network
    spec: Spec
    frame_stack: int
    epsilon: float

    def _frames(self, num_envs: int) -> Frames:
        return Frames(Ring(self.frame_stack * num_envs, num_envs), self.spec.frame_shape, self.frame_stack)

    @functools.partial(jax.jit, static_argnums=0)
    def init(self, frames: Array, seed: int) -> PolicyState:
        ring = self._frames(len(frames)).ring.init(Slot(frames.reshape(len(frames), -1)))
        return PolicyState(ring, self.network.initial_memory(len(frames)), jax.random.PRNGKey(seed))

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
    def act(self, params: Tree, state: PolicyState, frames: Array, first: Array) -> tuple[PolicyState, Decision]:
        layout = self._frames(len(frames))
        ring = layout.ring.store(state.ring, Slot(frames.reshape(len(frames), -1)), first)
        observation = newest_stacks(layout, ring, len(frames))
        outputs, memory = self.network.forward(params, observation, reset_memory(state.memory, first))
        action, key = self.network.head.greedy(outputs), state.key
        if self.epsilon:
            key, action_key = jax.random.split(key)
            action = randomize(action, self.spec.num_actions, self.epsilon, action_key)
        return PolicyState(ring, memory, key), Decision(action, self.network.head.q_values(outputs), observation)
