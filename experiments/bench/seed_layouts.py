"""Times the device's share of two seeds' steps on two simulated CPU devices: vmap, shard_map, or a state per device."""

import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from dqn_jax import Config, cli, step
from dqn_jax.cadence import Cadence
from dqn_jax.envs.group import blank_timestep
from dqn_jax.resolve import resolve
from dqn_jax.run.program import Program

jax.config.update("jax_num_cpu_devices", 2)


def compare(preset, calls):
    config, spec = resolve(cli.parse([f"--flagfile={preset}", "--replay_capacity=5000"], "", Config).config())
    program, cadence = Program(config, spec, "cpu"), Cadence(config)
    timestep, updates = blank_timestep(spec, cadence.group_size), cadence.updates_at(10**6)

    def one(state):
        return step.step(program.parts, state, timestep, updates)[:2]

    def milliseconds(function, state):
        function = jax.jit(function, donate_argnums=0)
        for call in range(calls + 2):
            if call == 2:
                started = time.perf_counter()
            state, actions = function(state)
            np.asarray(actions)
        return 1000 * (time.perf_counter() - started) / calls

    def on_own_device(seed):
        return milliseconds(one, jax.device_put(program.init(seed), jax.devices()[seed]))

    both = jax.vmap(program.init)
    mesh, by_seed = jax.sharding.Mesh(np.array(jax.devices()), ("seed",)), jax.P("seed")
    sharded = jax.shard_map(jax.vmap(one), mesh=mesh, in_specs=by_seed, out_specs=by_seed, check_vma=False)
    times = {
        "vmap": milliseconds(jax.vmap(one), both(np.arange(2))),
        "shard_map": milliseconds(sharded, both(np.arange(2))),
    }
    with ThreadPoolExecutor(2) as pool:
        times["a state per device"] = max(pool.map(on_own_device, range(2)))
    print(preset, {name: f"{each:.2f} ms" for name, each in times.items()})


compare("cartpole.flags", 2000)
compare("breakout_cpu.flags", 100)
