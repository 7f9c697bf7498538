"""The writer's view of a run's folder: may it be used, rolling back to the last save, and retention."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from etils import epath

from dqn_jax import flagfiles
from dqn_jax.errors import InputError
from dqn_jax.run import checkpoints, lock, logs, manifest, saves, storage
from dqn_jax.run.manifest import Manifest
from dqn_jax.step import State

_WAY_OUT = "Choose a new --workdir; add --init_from={run} to start from these weights."


def reconcile(run: epath.Path, wanted: Manifest) -> Manifest:
    """The manifest to train under, given what the folder holds. Refuses a folder that does not fit. Only reads."""
    config = wanted.config
    stored = _stored(run)
    if stored is None:
        config = dataclasses.replace(config, anneal_steps=config.anneal_steps or config.total_steps)
        return dataclasses.replace(wanted, config=config)

    config = dataclasses.replace(config, anneal_steps=config.anneal_steps or stored.config.anneal_steps)
    before, now = stored.config.learning_settings(), config.learning_settings()
    changes = [f"--{name}={now[name]} (it has {before[name] or 'none'})" for name in now if now[name] != before[name]]
    if not changes and wanted.spec != stored.spec:
        changes = [f"the spaces of --env ({wanted.spec}; it has {stored.spec})"]
    for flag, probes in (
        ("--reward_fn", (wanted.reward_probe, stored.reward_probe)),
        ("--loss_fn", (wanted.loss_probe, stored.loss_probe)),
    ):
        if not changes and not np.allclose(*probes, 1e-3, 1e-9, equal_nan=True):
            changes = [f"the values that {flag} gives"]
    if changes:
        raise InputError(f"{run} holds a run that differs in {', '.join(changes)}. {_WAY_OUT.format(run=run)}")

    scores = [row["mean"] for row in logs.read_evals(run) if row["step"] <= stored.saved_step]
    finished = stored.finished and (stored.saved_step >= config.total_steps or config.is_good_enough(scores))
    if stored.saved_step and not finished and not saves.latest(run):
        raise InputError(f"{run} cannot continue, as its resume/ folder is gone. {_WAY_OUT.format(run=run)}")
    return dataclasses.replace(stored, config=config, finished=finished)


def _stored(run: epath.Path) -> Manifest | None:
    """The folder's manifest, unless there is nothing to continue."""
    if manifest.exists(run):
        stored = manifest.read(run)
        return stored if stored.saved_step or checkpoints.steps(run) else None
    if run.exists() and not (run.is_dir() and all(_is_scrap(entry.name) for entry in run.iterdir())):
        raise InputError(f"{run} holds files that are not a run. Move them, or choose another --workdir.")
    return None


def _is_scrap(name: str) -> bool:
    return name == lock.NAME or name.endswith(storage.PARTIAL_SUFFIX)


class Folder:
    """Holds the run's lock until `close`."""

    def __init__(self, run: epath.Path, wanted: Manifest) -> None:
        self.path = run
        try:
            self._lock = lock.acquire(run)
        except OSError as error:
            raise InputError(f"Cannot write to {run}: {error}. Choose another --workdir.") from None
        self.close = self._lock.release
        try:
            self.manifest = reconcile(run, wanted)  # another process may have trained since the first look
        except BaseException:
            self.close()
            raise

    def begin(self, progress: dict[str, Any], start: dict[str, Any]) -> None:
        """Rolls the folder back to the save whose `progress` this is, and records a new start."""
        self.manifest = dataclasses.replace(self.manifest, starts=[*self.manifest.starts, start])
        self.manifest.write(self.path)
        storage.write_whole(self.path / "config.flags", flagfiles.as_flagfile(self.manifest.config.texts()))
        self.logs = logs.Logs(self.path, progress["logs"])
        self._note_save(progress)
        complete = checkpoints.steps(self.path)
        for step, entry in self._snapshots():
            if step <= progress["step"]:
                continue
            if entry.suffix or step in complete:
                self._set_aside(entry)
            else:
                entry.rmtree()

    def flush(self) -> None:
        self._lock.check()
        self.logs.flush()

    def save_weights(self, step: int, params: Any) -> None:
        self._lock.check()
        checkpoints.save(self.path, step, params)

    def save_video(self, step: int, gif: bytes) -> None:
        storage.write_whole(self.path / "videos" / f"{step}.gif", gif)

    def save_state(self, state: State, progress: dict[str, Any], finished: bool) -> None:
        self.save_weights(progress["step"], state.learner.params)
        self.flush()
        saves.write(self.path, state, progress | {"logs": self.logs.position()})
        self.manifest = dataclasses.replace(self.manifest, saved_step=progress["step"], finished=finished)
        self.manifest.write(self.path)
        self._note_save(progress)
        self.prune()

    def _note_save(self, progress: dict[str, Any]) -> None:
        self._needed_on_restart = {logs.best_step(self.logs.evals()), *(step for step, _ in progress["evaluating"])}

    def prune(self, in_use: Iterable[int] = ()) -> None:
        """Keeps the newest weights and GIFs, the best, and those that a restart from the last save would need."""
        snapshots = self._snapshots()
        newest = sorted({step for step, _ in snapshots})[-self.manifest.config.keep_checkpoints :]
        keep = {*newest, logs.best_step(self.logs.evals()), *self._needed_on_restart, *in_use}
        for entry in (entry for step, entry in snapshots if step not in keep):
            if entry.suffix:
                entry.unlink()
            elif (entry / "params").exists():
                self._discard(entry / "params")
                if entry.exists() and not any(entry.iterdir()):  # the user may keep files there
                    entry.rmdir()

    def _discard(self, folder: epath.Path) -> None:
        if not storage.is_remote(folder):  # out of sight first, so that a kill leaves no half of a checkpoint
            scrap = self.path / f".discarded{storage.PARTIAL_SUFFIX}"
            scrap.rmtree(missing_ok=True)
            folder = folder.rename(scrap)
        folder.rmtree()

    def _snapshots(self) -> list[tuple[int, epath.Path]]:
        weights, videos = (
            storage.numbered(self.path / "checkpoints"),
            storage.numbered(self.path / "videos", "", ".gif"),
        )
        return [*weights.items(), *videos.items()]

    def _set_aside(self, entry: epath.Path) -> None:
        """What was written after the last save belongs to a history that will not repeat, but may be of value."""
        target = self.path / "superseded" / os.path.relpath(entry, self.path)
        if target.is_dir():
            target.rmtree()
        target.unlink(missing_ok=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        entry.rename(target)
