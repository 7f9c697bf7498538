"""Trains briefly on real Breakout frames, on the default device and on the CPU, and compares the results."""

import jax
import numpy as np

from dqn_jax import Config, build
from dqn_jax.resolve import resolve
from dqn_jax.run.program import Program

config, spec = resolve(Config(num_envs=8, replay_capacity=1000, replay="prioritized", deterministic=True))
envs, random, timesteps = build.environments(config, spec.atari, range(8)), np.random.default_rng(0), []
for _ in range(100):
    timesteps.append(envs.recv())
    envs.send(random.integers(spec.num_actions, size=8, dtype=np.int32))


def train(device, program):
    with jax.default_device(device):
        state = program.init(0)
        for i, timestep in enumerate(timesteps):
            state, *_ = program.step(state, timestep, 2 if i == len(timesteps) - 1 else 0)
        return jax.device_get((state.totals.loss, state.learner.params))


device = jax.devices()[0]
program = Program(config, spec, device.platform)
(loss, params), (_, again) = train(device, program), train(device, program)
reference, _ = train(jax.devices("cpu")[0], Program(config, spec, "cpu"))
np.testing.assert_allclose(loss, reference, rtol=0.1)  # bfloat16 keeps about two digits
jax.tree.map(np.testing.assert_array_equal, params, again)
print(f"loss {loss:.6f} against {reference:.6f}; with --deterministic it repeats bit for bit")
