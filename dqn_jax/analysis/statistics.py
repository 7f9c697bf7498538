"""Summaries across seeds. An interval needs two seeds, and is NaN with fewer."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from dqn_jax.structs import Array

CONFIDENCE = 0.95


def interquartile_mean(values: Array, axis: int = 0) -> Array:
    return stats.trim_mean(values, 0.25, axis=axis)


def interval(values: Array) -> tuple[Array, Array]:
    """Student's t interval for the mean over the first axis."""
    mean, count = np.mean(values, axis=0), len(values)
    half = stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * stats.sem(values) if count > 1 else np.nan
    return mean - half, mean + half


def _per_game(games: Sequence[Array]) -> Array:
    return np.stack([np.mean(scores, axis=-1) for scores in games])


# Each takes one array of seeds' scores per game.
AGGREGATES: dict[str, Callable[[Sequence[Array]], Array]] = {
    "mean": lambda games: np.mean(_per_game(games), axis=0),
    "median": lambda games: np.median(_per_game(games), axis=0),
    "iqm": lambda games: interquartile_mean(np.concatenate(games, axis=-1), axis=-1),
}


def aggregate(name: str, games: Sequence[Array]) -> tuple[float, float, float]:
    """The aggregate and its percentile interval, from a bootstrap that draws seeds within each game."""
    statistic = AGGREGATES[name]
    if min(map(len, games)) < 2:
        return float(statistic(games)), np.nan, np.nan
    result = stats.bootstrap(
        games,
        lambda *drawn, axis: statistic(drawn),
        n_resamples=2000,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    return float(statistic(games)), result.confidence_interval.low, result.confidence_interval.high
