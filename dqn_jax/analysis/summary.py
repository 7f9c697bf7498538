"""A report's tables."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from dqn_jax.analysis import statistics
from dqn_jax.analysis.cohorts import Cohort
from dqn_jax.structs import Array


def final_scores(cohort: Cohort) -> tuple[int | None, Array]:
    """Each seed's last score. While some are unfinished, all are read at the last step that those have reached."""
    limit = min((run.scores.step.iloc[-1] for run in cohort.runs if not run.manifest.finished), default=np.inf)
    rows = [run.scores.iloc[max(0, run.scores.step.searchsorted(limit, "right") - 1)] for run in cohort.runs]
    return int(max(row.step for row in rows)) if rows else None, np.array([row.score for row in rows])


def by_setting(cohorts: Sequence[Cohort], goal: float | None) -> pandas.DataFrame:
    rows = []
    for cohort in cohorts:
        step, scores = final_scores(cohort)
        row: dict[str, Any] = {
            "env": cohort.env.rpartition(":")[2],
            "setting": cohort.label,
            "seeds": len(scores),
            "step": step,
        }
        if len(scores):
            low, high = statistics.interval(scores)
            row |= {"mean": scores.mean(), "iqm": statistics.interquartile_mean(scores), "low": low, "high": high}
            row |= _time_to(goal, cohort) if goal is not None else {}
        rows.append(row | {name: " ".join(map(str, getattr(cohort, name))) for name in ("unfinished", "missing")})
    table = pandas.DataFrame(rows).astype({"step": "Int64"})
    return table[sorted(table.columns, key=lambda name: name in ("unfinished", "missing"))]


def _time_to(goal: float, cohort: Cohort) -> dict[str, Any]:
    """Medians over all seeds, in which one that never got there counts as infinitely late."""
    firsts = np.array(
        [
            next(iter(run.scores[run.scores.score >= goal][["step", "seconds"]].to_numpy()), (np.inf, np.inf))
            for run in cohort.runs
        ]
    )
    steps, seconds = (value if np.isfinite(value) else np.nan for value in np.median(firsts, axis=0))
    return {"reached": np.isfinite(firsts[:, 0]).sum(), "steps_to_score": steps, "seconds_to_score": seconds}


def human_normalised(cohorts: Sequence[Cohort]) -> pandas.DataFrame:
    """Aggregates over the Atari games that every setting has; 0 is random play and 1 is human. Empty below two."""
    reference = pandas.read_csv(Path(__file__).with_name("atari_scores.csv"), comment="#", index_col="game")
    settings: dict[str, dict[str, Array]] = collections.defaultdict(dict)
    for cohort in cohorts:
        if cohort.runs and cohort.env in reference.index:
            random, human = reference.loc[cohort.env]
            settings[cohort.label][cohort.env] = (final_scores(cohort)[1] - random) / (human - random)
    games = [game for game in reference.index if settings and all(game in each for each in settings.values())]
    rows = []
    for label, scores in settings.items() if len(games) > 1 else ():
        row: dict[str, Any] = {"setting": label, "games": len(games)}
        for name in statistics.AGGREGATES:
            estimate = statistics.aggregate(name, [scores[game] for game in games])
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
        rows.append(row)
    return pandas.DataFrame(rows)


def as_markdown(table: pandas.DataFrame) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, str):
            return re.sub(r"[\\`*<>\[\]|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", value)
        return "" if pandas.isna(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    rows = [table.columns, ["---"] * len(table.columns), *table.itertuples(index=False)]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in rows)
