"""Finding runs, and grouping the seeds that share an environment and a setting."""

import collections
import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas
from etils import epath

from dqn_jax.analysis.tables import table
from dqn_jax.errors import InputError
from dqn_jax.parsers import as_text
from dqn_jax.run import manifest, storage

_MAX_DEPTH = 4
_LENGTH_POINTS = 200


class Run(NamedTuple):
    path: epath.Path
    manifest: manifest.Manifest
    metrics: pandas.DataFrame
    scores: pandas.DataFrame  # step, seconds, score
    lengths: pandas.DataFrame  # step, length: means over stretches of the run


@dataclasses.dataclass
class Cohort:
    env: str
    label: str  # the flags that tell it from the others
    runs: list[Run]  # those with a score
    missing: list[int]  # seeds with none yet

    @property
    def unfinished(self) -> list[int]:
        return [run.manifest.config.seed for run in self.runs if not run.manifest.finished]


def gather(workdirs: Sequence[str], evaluation: bool, mixed_protocols: bool) -> list[Cohort]:
    expected: dict[epath.Path, list[int]] = {}
    paths: dict[epath.Path, None] = {}
    for workdir in workdirs:
        found = dict.fromkeys(_find(storage.locate(workdir), expected, _MAX_DEPTH))
        if not found:
            raise InputError(f"There is no run in {workdir}. Name a run, a --workdir, or a folder of them.")
        paths |= found
    runs = [_read(path, evaluation) for path in paths]
    if not mixed_protocols:
        _check_protocols(runs)

    flags = {run.path: _flags(run.manifest) for run in runs}
    values = collections.defaultdict(set)
    for run in runs:
        for name, text in flags[run.path].items():
            values[name, "atari" if run.manifest.spec.atari else run.manifest.config.env].add(text)
    differing = list(dict.fromkeys(name for (name, _), texts in values.items() if len(texts) > 1))
    groups = collections.defaultdict(list)
    for run in runs:
        label = ", ".join(f"{name}={flags[run.path][name]}" for name in differing)
        groups[run.manifest.config.env, label or "all"].append(run)

    cohorts = [_cohort(env, label, members, runs, expected) for (env, label), members in sorted(groups.items())]
    started = {run.path.parent for run in runs}
    return cohorts + [Cohort("", folder.name, [], seeds) for folder, seeds in expected.items() if folder not in started]


def _find(folder: epath.Path, expected: dict[epath.Path, list[int]], depth: int) -> Iterator[epath.Path]:
    if not folder.is_dir():
        return
    if manifest.exists(folder):
        yield folder
    elif depth:
        if (index := folder / manifest.SWEEP_INDEX).exists():
            expected |= {folder / name: seeds for name, seeds in json.loads(index.read_bytes()).items()}
        for entry in sorted(folder.iterdir()):
            yield from _find(entry, expected, depth - 1)


def _read(path: epath.Path, evaluation: bool) -> Run:
    metrics, episodes = table(path), table(path, "episodes")
    scores = table(path, "evals").rename(columns={"mean": "score"}) if evaluation else metrics
    stretch = pandas.RangeIndex(len(episodes)) // max(10, len(episodes) // _LENGTH_POINTS)
    lengths = episodes[["step", "length"]].astype(float).groupby(stretch).mean()
    return Run(path, manifest.read(path), metrics, scores[["step", "seconds", "score"]].dropna(), lengths)


def _flags(stored: manifest.Manifest) -> dict[str, str]:
    config = stored.config
    flags = config.learning_settings() | {name: as_text(value) for name, value in stored.protocol.items()}
    flags["total_steps"] = str(config.total_steps)
    if not config.annealed or config.anneal_steps == config.total_steps:
        flags["anneal_steps"] = "total_steps"
    del flags["env"]
    return flags


def _check_protocols(runs: list[Run]) -> None:
    first_of: dict[str, Run] = {}
    for run in runs:
        first = first_of.setdefault("atari" if run.manifest.spec.atari else run.manifest.config.env, run)
        ours, theirs = run.manifest.protocol, first.manifest.protocol
        changes = [
            f"--{name} ({theirs[name]} and {ours[name]})"
            for name in ours
            if name != "env" and ours[name] != theirs[name]
        ]
        if changes:
            raise InputError(
                f"{first.path} and {run.path} follow different protocols, so their scores cannot be pooled: "
                f"{', '.join(changes)}. Report on them apart, or add --compare_protocols to show them side by side."
            )


def _cohort(
    env: str, label: str, members: list[Run], everyone: list[Run], expected: dict[epath.Path, list[int]]
) -> Cohort:
    by_seed: dict[int, Run] = {}
    for run in members:
        twin = by_seed.setdefault(run.manifest.config.seed, run)
        if twin is not run:
            raise InputError(
                f"{twin.path} and {run.path} are one seed of one setting, which must count once. Name only one."
            )
    # Without a sweep's index, a seed is missed if another setting has it.
    planned = [seed for run in members for seed in expected.get(run.path.parent, ())]
    seeds = {*by_seed, *(planned or (run.manifest.config.seed for run in everyone if run.manifest.config.env == env))}
    scored = {seed: run for seed, run in sorted(by_seed.items()) if len(run.scores)}
    return Cohort(env, label, list(scored.values()), sorted(seeds - set(scored)))
