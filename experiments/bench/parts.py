"""Times each part of the matched work's update beside its floor. Prints Markdown.

A floor is the part's direct arithmetic at the rate of a large matrix product, or its bytes at the rate of a plain pass.
"""

import statistics
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dqn_jax import Config, build, cli, step
from dqn_jax.resolve import resolve
from dqn_jax.run import devices, spreading
from dqn_jax.run.program import Program, size_in_bytes


def milliseconds(function, *inputs, carry=None, pooled=False):
    """The median of 50 calls. `carry` is donated to each, and replaced by its result."""
    options = spreading.ONE_THREAD_PER_OPERATION if mesh and not pooled else None
    function, times = jax.jit(function, donate_argnums=0, compiler_options=options), []
    for _ in range(50):
        started = time.perf_counter()
        result = jax.block_until_ready(function(carry, *inputs))
        times.append(time.perf_counter() - started)
        carry = None if carry is None else result
    return 1000 * statistics.median(times)


def row(part, spent, floor):
    print(f"| {part} | {spent:.1f} | {floor:.1f} |")


flags = [f"--flagfile={Path(__file__).parent}/matched.flags", "--num_envs=64"]
config, spec = resolve(cli.parse(flags, "", Config).config())
mesh = spreading.mesh_for(config, spec, devices.cores())
program, key = Program(config, spec, jax.default_backend(), mesh), jax.random.PRNGKey(0)
parts, state = program.parts, program.init(0)
envs, emulating = build.environments(config, True, range(32), threads=devices.cores()), []
timestep = envs.recv()
for _ in range(50):
    state, actions, _ = jax.block_until_ready(program.step(state, timestep, 0))
    started = time.perf_counter()
    envs.send(np.asarray(actions))
    timestep = envs.recv()
    emulating.append(1000 * (time.perf_counter() - started) / 8)

square, params = jnp.ones((1024, 1024)), state.learner.params
flops_per_ms = 2 * 1024**3 / milliseconds(lambda _, x: x @ x, square, pooled=True)
bytes_per_ms = 2 * 2**25 / milliseconds(lambda x: x + 1, carry=jnp.zeros(2**23), pooled=True)


def sample(_, ring):
    return parts.window.gather(ring, parts.sampler.draw((), ring, key)[0])


def forward(_, params, observations):
    return parts.network.forward(params, observations, ())[0]


def loss(_, params, target, batch):
    return parts.learner.batch_loss(params, target, batch, jnp.ones(32), key)[0]


def optimize(carry, gradient):
    change, optimizer = parts.learner.optimizer.update(gradient, carry[1])
    return optax.apply_updates(carry[0], change), optimizer


batch = sample(None, state.ring)
first_layer = 2 * 20 * 20 * 32 * 256  # FLOPs per observation; it has no gradient for its input
whole = first_layer + 2 * (9 * 9 * 64 * 512 + 7 * 7 * 64 * 576 + 3136 * 512)
inputs = (params, state.learner.target_params, batch)
both_forward = milliseconds(loss, *inputs)

print(f"Ceilings: {flops_per_ms / 1e6:.0f} GFLOP/s and {bytes_per_ms / 1e6:.0f} GB/s.\n")
print("| Part, per update and its 4 steps | ms | Floor |\n| --- | --- | --- |")
row("Sampling and gathering", milliseconds(sample, state.ring), 2 * size_in_bytes(batch) / bytes_per_ms)
row("Online and target passes", both_forward, 64 * whole / flops_per_ms)
backward = milliseconds(jax.grad(loss, 1), *inputs) - both_forward
row("Backward pass", backward, 32 * (2 * whole - first_layer) / flops_per_ms)
carry = jax.tree.map(jnp.copy, (params, state.learner.optimizer))
row("Clipping and Adam", milliseconds(optimize, params, carry=carry), 8 * size_in_bytes(params) / bytes_per_ms)
row("Acting", milliseconds(forward, params, batch.inputs.o_t) / 8, 4 * whole / flops_per_ms)
row("Emulation", statistics.median(emulating), statistics.median(emulating))
together = milliseconds(lambda state: step.step(parts, state, timestep, 8)[0], carry=state) / 8
print(f"\nThe compiled step, which is all of these but emulation: {together:.1f} ms.")
