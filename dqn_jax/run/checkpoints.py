"""checkpoints/<step>/params: the online weights, as NumPy arrays so that they restore on any device."""

import threading

import jax
import orbax.checkpoint as ocp
from etils import epath

from dqn_jax.errors import InputError
from dqn_jax.run import storage
from dqn_jax.structs import Tree

_ORBAX = threading.Lock()  # seeds train in threads, and orbax keeps process-wide state about a save


def save_tree(path: epath.Path, tree: Tree) -> None:
    with _ORBAX, ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
        checkpointer.save(path, args=ocp.args.StandardSave(jax.device_get(tree)))


def restore_tree(path: epath.Path) -> Tree:
    with _ORBAX, ocp.PyTreeCheckpointer() as checkpointer:
        return checkpointer.restore(path)


def steps(run: epath.Path) -> list[int]:
    """The steps whose weights are completely written."""
    return [step for step, folder in storage.numbered(run / "checkpoints").items() if _is_complete(folder / "params")]


def save(run: epath.Path, step: int, params: Tree) -> None:
    path = run / "checkpoints" / str(step) / "params"
    if not _is_complete(path):
        path.rmtree(missing_ok=True)
        save_tree(path, params)


def restore(run: epath.Path, step: int) -> Tree:
    return restore_tree(run / "checkpoints" / str(step) / "params")


def choose(run: epath.Path, step: int | None) -> int:
    """`step` if it has a checkpoint; the latest for None."""
    known = steps(run)
    if not known:
        raise InputError(f"{run} has no checkpoint yet.")
    if step is not None and step not in known:
        raise InputError(f"{run} has no checkpoint at step {step}. It has {', '.join(map(str, known))}.")
    return known[-1] if step is None else step


def _is_complete(path: epath.Path) -> bool:
    # A disk renames the folder into place; object storage gets a marker last.
    return (path / "commit_success.txt").exists() if storage.is_remote(path) else path.exists()
