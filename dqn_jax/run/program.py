"""The jitted functions of a run, which all seeds of one setting share."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from dqn_jax import build, step
from dqn_jax.config import Config
from dqn_jax.envs.group import blank_timestep
from dqn_jax.run import spreading
from dqn_jax.structs import Array, Spec, Tree

_DETERMINISTIC = {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}


class Program:
    def __init__(self, config: Config, spec: Spec, platform: str, mesh: Mesh | None = None) -> None:
        self.parts = build.parts(config, spec, platform, mesh)
        self.policy = build.policy(config, spec, platform, config.eval_epsilon)
        self.init = jax.jit(lambda seed: step.init(self.parts, blank_timestep(spec, 1), jax.random.PRNGKey(seed)))
        self.shapes = self.init.eval_shape(0)
        options: dict[str, Any] = {"compiler_options": _DETERMINISTIC if config.deterministic else None}
        if mesh:
            self.init, options = spreading.spread(self.init, self.shapes, mesh)
        self.step = jax.jit(functools.partial(step.step, self.parts), static_argnums=2, donate_argnums=0, **options)

    def bytes_needed(self) -> int:
        """The state, and an allowance for one update: its gradient, and activations at ten times its inputs."""
        starts, _ = jax.eval_shape(self.parts.sampler.draw, self.shapes.sampler, self.shapes.ring, self.shapes.key)
        inputs = jax.eval_shape(self.parts.window.gather, self.shapes.ring, starts).inputs
        activations = 10 * 4 * sum(leaf.size for leaf in jax.tree.leaves(inputs))
        return size_in_bytes(self.shapes) + size_in_bytes(self.shapes.learner) + activations


def size_in_bytes(tree: Tree) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


@jax.jit
def is_finite(tree: Tree) -> Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree) if leaf.dtype.kind == "f"]).all()
