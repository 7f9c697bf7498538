"""manifest.json: what a run is, and how far it has been saved."""

import dataclasses
import importlib.metadata
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from etils import epath

from dqn_jax.config import Config
from dqn_jax.errors import InputError
from dqn_jax.run import storage
from dqn_jax.structs import Spec

FORMAT_VERSION = 1
NAME = "manifest.json"
SWEEP_INDEX = "sweep.json"  # in a sweep's workdir: the seeds of each setting's folder
_PACKAGES = ("dqn_jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "envpool", "gymnasium", "ale-py", "numpy")
_PROTOCOL = (
    *("env", "frame_skip", "max_episode_steps", "sticky_actions", "noop_max"),
    *("life_loss_terminal", "auto_fire", "eval_epsilon", "eval_fire_steps"),
)


@dataclasses.dataclass(frozen=True)
class Manifest:
    config: Config  # resolved
    spec: Spec
    reward_probe: Sequence[float] = ()  # see probes.py
    loss_probe: Sequence[float] = ()
    starts: Sequence[dict[str, Any]] = ()  # one record per process that trained the run
    saved_step: int = 0
    finished: bool = False

    @property
    def protocol(self) -> dict[str, Any]:
        """The settings that decide what a score means."""
        return {name: getattr(self.config, name) for name in _PROTOCOL}

    def write(self, run: epath.Path) -> None:
        record = {"format_version": FORMAT_VERSION, "protocol": self.protocol, **dataclasses.asdict(self)}
        storage.write_whole(run / NAME, json.dumps(record, indent=1) + "\n")


def exists(run: epath.Path) -> bool:
    return (run / NAME).exists()


def read(run: epath.Path) -> Manifest:
    if not exists(run):
        seeds = storage.numbered(run, "seed_") if run.is_dir() else {}
        hint = f" Name one of its runs, such as {seeds[min(seeds)]}." if seeds else " A run is <workdir>/seed_<N>."
        raise InputError(f"{run} is not a run: it has no {NAME}.{hint}")
    try:
        record = json.loads((run / NAME).read_bytes())
        version = record.pop("format_version")
    except (ValueError, KeyError) as error:
        raise InputError(f"{run / NAME} is not a dqn_jax manifest, or is damaged: {error}") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{run} has format {version}, and this dqn_jax reads up to {FORMAT_VERSION}; upgrade it.")
    del record["protocol"]
    spec: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in record["spec"].items()}
    return Manifest(**record | {"config": Config(**record["config"]), "spec": Spec(**spec)})


def software() -> dict[str, Any]:
    """Package versions, and the git commit when this is a clone."""
    installed = {dist.name.lower().replace("_", "-"): dist.version for dist in importlib.metadata.distributions()}
    root, commit = Path(__file__).parents[2], None
    if (root / ".git").exists():
        command = "git describe --always --dirty --abbrev=40 --exclude='*'"
        commit = subprocess.run(command, shell=True, cwd=root, capture_output=True, text=True).stdout.strip() or None
    return {"packages": {name: installed.get(name.replace("_", "-")) for name in _PACKAGES}, "git_commit": commit}
