"""What the machine offers: memory, cores, and a rough speed."""

import ctypes
import os
import platform
from pathlib import Path

import jax
import psutil

from dqn_jax.cadence import Cadence
from dqn_jax.config import Config
from dqn_jax.console import gigabytes
from dqn_jax.errors import InputError
from dqn_jax.run.program import Program
from dqn_jax.structs import Spec

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
# Per core, as measured on AVX2.
_FLOPS = 45e9
_ATARI_STEPS_PER_SECOND = 1400


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_learner_threads(config: Config) -> None:
    """Takes effect only before JAX's first use of a device, and lasts for the process."""
    if config.learner_threads:
        os.environ.setdefault("PJRT_NPROC", str(config.learner_threads))  # the size of XLA's pool
        # Seeds would queue for that pool, so each computes in its own thread. A lone seed is faster in the pool.
        jax.config.update("jax_cpu_enable_async_dispatch", len(config.seeds) <= 1)


def emulator_threads(config: Config, places: list[jax.Device]) -> int:
    """Per seed."""
    reserved = config.learner_threads if places[0].platform == "cpu" else 0
    return config.env_threads or max(1, cores() // len(places) - reserved)


def free_bytes(device: jax.Device) -> int:
    if stats := device.memory_stats():
        return stats["bytes_limit"] - stats["bytes_in_use"]
    free = psutil.virtual_memory().available
    if _CGROUP_LIMIT.exists() and (limit := _CGROUP_LIMIT.read_text().strip()).isdecimal():  # in a container
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def release_freed_memory() -> None:
    """glibc keeps the hundreds of megabytes that compiling and saving free, until it is asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def places(config: Config, bytes_needed: int, seeds: int) -> list[jax.Device]:
    """A device for each seed that may train at the same time. Further seeds wait for a place."""
    devices = jax.local_devices()
    free = max(map(free_bytes, devices))
    if bytes_needed > free:
        raise InputError(
            f"The run needs {gigabytes(bytes_needed)} ({bytes_needed:,} bytes), and {gigabytes(free)} ({free:,} bytes) "
            f"are free on the {devices[0].device_kind}. Lower --replay_capacity={config.replay_capacity} or "
            f"--batch_size={config.batch_size}."
        )
    room = {device: free_bytes(device) // bytes_needed for device in devices}
    # Two seeds keep a core busy, as each waits by turns for device and emulator. CPU devices share one memory.
    limit = min(seeds, max(2 * cores(), len(devices)), free // bytes_needed if devices[0].platform == "cpu" else seeds)
    return [device for layer in range(limit) for device in devices if room[device] > layer][:limit]


def hours_on_cpu(config: Config, spec: Spec, program: Program, steps: int) -> float:
    """A rough figure, from the network's arithmetic and the emulator's speed."""
    observation = jax.ShapeDtypeStruct((1, *spec.stacked_shape(config.frames)), "f")
    forward = jax.jit(lambda params, x: program.policy.network.part("torso", params, x))
    flops = (forward.lower(program.shapes.learner.params, observation).cost_analysis() or {}).get("flops", 0)
    batch = config.sequences * config.sequence_length if config.is_episodic else config.batch_size
    passes = steps + Cadence(config).updates_by(steps) * batch * (4 + config.double)
    return (passes * flops / _FLOPS + spec.atari * steps / _ATARI_STEPS_PER_SECOND) / cores() / 3600
