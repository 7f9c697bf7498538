"""Spreading a CPU's update over its cores, each as a device of its own.

XLA's thread pool gives each piece of an operation to any core, so data keeps crossing between their caches. Here a
core keeps its part of the batch through the convolutions, and its rows of the dense weights through the optimiser.
"""

import contextlib
import math
import os
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dqn_jax import build
from dqn_jax.config import Config
from dqn_jax.structs import Spec, Tree

_AXIS = "cores"
_SMALLEST_SHARE = 16  # observations per core; fewer make matrix products too thin
ONE_THREAD_PER_OPERATION = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def mesh_for(config: Config, spec: Spec, cores: int) -> Mesh | None:
    """A device per core, or None if the work does not suit that. JAX makes devices only before its first use."""
    if cores == 1 or not suits(config, spec, cores):
        return None
    if jax.config.jax_num_cpu_devices < 0 and "device_count" not in os.environ.get("XLA_FLAGS", ""):  # type: ignore[attr-defined]
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", cores)
    found = jax.local_devices()
    return Mesh(found, _AXIS) if found[0].platform == "cpu" and len(found) == cores else None


def suits(config: Config, spec: Spec, cores: int) -> bool:
    layers = build.torso(config, "cpu").architecture
    if not layers.convolutions or config.learner_threads or config.is_episodic:
        return False
    divides = math.gcd(config.batch_size, math.prod(spec.frame_shape), *layers.dense) % cores == 0
    return divides and config.batch_size >= _SMALLEST_SHARE * cores and config.compute_dtype != "bfloat16"


def spread(init: Callable[[int], Tree], shapes: Tree, mesh: Mesh) -> tuple[Any, dict[str, Any]]:
    """Returns an `init` that lays the state out over the cores, and the options of `jax.jit` for the step.

    Each core holds some rows of the dense weights and some columns of the frames, and a copy of all else.
    """

    def sharding(path: Any, _: Any) -> NamedSharding:
        name = jax.tree_util.keystr(path[-1:], simple=True)
        axes = (_AXIS,) if name.endswith("_weight") else (None, _AXIS) if name == "frame" else ()
        return NamedSharding(mesh, PartitionSpec(*axes))

    state, copied = jax.tree.map_with_path(sharding, shapes), NamedSharding(mesh, PartitionSpec())
    options = {"in_shardings": (state, copied), "out_shardings": (state, copied, copied)}
    return jax.jit(init, out_shardings=state), options | {"compiler_options": ONE_THREAD_PER_OPERATION}
