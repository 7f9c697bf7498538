"""Checks a whole sweep, runs what is missing, and reports on each run."""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence

import jax
from etils import epath

from dqn_jax.config import Config
from dqn_jax.errors import RunError
from dqn_jax.run import launch, logs, manifest, storage
from dqn_jax.run.plan import Plan


def sweep(root: str, settings: Mapping[str, Config], execute: Callable[[Sequence[Config], str], None]) -> None:
    """`execute` gets a Config per setting with unfinished seeds, and the path of the sweep's index."""
    jax.config.update("jax_platforms", "cpu")  # the accelerator is for the runs
    folder = storage.locate(root)
    configs = {name: dataclasses.replace(each, workdir=str(folder / name)) for name, each in settings.items()}
    plans = {name: launch.plan(config) for name, config in configs.items()}
    missing = {
        name: tuple(p.manifest.config.seed for p in each if not p.manifest.finished) for name, each in plans.items()
    }
    work = [dataclasses.replace(configs[name], seeds=seeds) for name, seeds in missing.items() if seeds]
    if any(config.dry_run for config in configs.values()):
        _print_status(plans, "to do")
        return
    try:
        if work:
            execute(work, str(_write_index(folder, plans)))
    except KeyboardInterrupt:
        _print_status(_look_again(plans), "interrupted")
        raise
    if failed := _print_status(_look_again(plans), "FAILED"):
        raise RunError(
            f"{failed} of the runs did not finish; their errors are above. The same command tries them again."
        )


def _write_index(folder: epath.Path, plans: Mapping[str, list[Plan]]) -> epath.Path:
    """The seeds asked for in each setting's folder, from which a report knows the runs that have not started."""
    file = folder / manifest.SWEEP_INDEX
    index = json.loads(file.read_bytes()) if file.exists() else {}
    for name, each in plans.items():
        index[name] = sorted({*index.get(name, ()), *(plan.manifest.config.seed for plan in each)})
    storage.write_whole(file, json.dumps(index, indent=1))
    return file


def _look_again(plans: Mapping[str, list[Plan]]) -> dict[str, list[Plan]]:
    return {name: [launch.refreshed(plan) for plan in each] for name, each in plans.items()}


def _print_status(plans: Mapping[str, list[Plan]], unfinished: str) -> int:
    """Returns the number of unfinished runs."""
    width = max(len("setting"), *map(len, plans))
    print(f"{'setting':<{width}}  {'seed':>4}  {'status':<11}  {'step':>11}  best evaluation")
    for name, each in plans.items():
        for plan in each:
            best = max((row["mean"] for row in logs.read_evals(plan.path)), default=float("nan"))
            status = "finished" if plan.manifest.finished else unfinished
            seed, step = plan.manifest.config.seed, plan.manifest.saved_step
            print(f"{name or '-':<{width}}  {seed:>4}  {status:<11}  {step:>11,}  {best:.4g}")
    return sum(not plan.manifest.finished for each in plans.values() for plan in each)
