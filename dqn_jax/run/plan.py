"""One seed's run, checked and ready to start."""

from collections.abc import Sequence
from typing import NamedTuple

from etils import epath

from dqn_jax import build
from dqn_jax.envs.group import Group
from dqn_jax.run.manifest import Manifest
from dqn_jax.run.program import Program
from dqn_jax.structs import Tree


class Plan(NamedTuple):
    path: epath.Path
    manifest: Manifest
    program: Program
    initial_params: Tree | None

    def environments(self, seeds: Sequence[int], threads: int, **options: bool) -> Group:
        return build.environments(self.manifest.config, self.manifest.spec.atari, seeds, threads=threads, **options)
