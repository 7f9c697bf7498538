"""A group of environments as the agent sees it: actions in, timesteps out."""

import numpy as np

from dqn_jax.envs.actions import Decoder
from dqn_jax.envs.atari import Server
from dqn_jax.envs.backend import Backend, RawStep, overlay
from dqn_jax.envs.observations import Encoder
from dqn_jax.structs import Array, Spec, Timestep


class Group:
    """Calls alternate: `recv` (the first gives the first observations), `send`, `recv`, and so on."""

    def __init__(
        self,
        backend: Backend,
        size: int,
        spec: Spec,
        encoder: Encoder,
        decoder: Decoder,
        life_loss_terminal: bool,
        server: Server | None,
    ) -> None:
        self.size, self.spec = size, spec
        self.render, self.close = backend.render, backend.close
        self._backend, self._encode, self._decode = backend, encoder.encode, decoder.decode
        self._life_loss_terminal, self._server = life_loss_terminal, server
        self._everyone = self._ids = np.arange(size, dtype=np.int32)
        self._actions = blank_timestep(spec, size).action
        self._resetting = np.ones(size, bool)
        self._lives = np.zeros(size, np.int32)
        self._raw: RawStep

    def send(self, actions: Array, active: Array | None = None) -> None:
        """Starts a step. Environments that are not `active` are retired: their rows mean nothing from then on."""
        self._actions = self._server.serve(actions) if self._server else actions
        self._ids = self._everyone if active is None else self._everyone[active]
        self._backend.send(self._decode(self._actions[self._ids]), self._ids)

    def recv(self) -> Timestep:
        raw = self._backend.recv()
        raw = self._raw = raw if len(self._ids) == self.size else overlay(self._raw, self._ids, raw)
        first, self._resetting = self._resetting, raw.terminated | raw.truncated
        terminal = raw.terminated
        if self.spec.atari:
            life_lost = (raw.extras["lives"] < self._lives) & ~first
            self._lives = raw.extras["lives"]
            terminal = terminal | (life_lost & self._life_loss_terminal)
            if self._server:
                self._server.observe(first, life_lost)
        return Timestep(
            observation=self._encode(raw.observation),
            action=self._actions,
            reward=np.asarray(raw.reward, np.float64),  # for exact scores; JAX narrows it
            first=first,
            terminal=terminal,
            terminated=raw.terminated,
            last=self._resetting,
            extras=raw.extras,
        )


def blank_timestep(spec: Spec, size: int) -> Timestep:
    """Zeros in the shapes and types of a group's timesteps."""
    action = np.zeros(size, np.int32) if spec.num_actions else np.zeros((size, len(spec.action_low)), np.float32)
    extras = {"lives": np.zeros(size, np.int32), "ram": np.zeros((size, 128), np.uint8)} if spec.atari else {}
    observation, no = np.zeros((size, *spec.frame_shape), spec.frame_dtype), np.zeros(size, bool)
    return Timestep(observation, action, np.zeros(size, np.float32), no, no, no, no, extras)
