"""A report's curves: each seed faint, under the mean and its 95% interval."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from dqn_jax.analysis import statistics
from dqn_jax.analysis.cohorts import Cohort
from dqn_jax.structs import Array

_POINTS = 200
_PANELS = {  # name: the run's table, x, y
    "by_step": ("scores", "step", "score"),
    "by_time": ("scores", "seconds", "score"),
    "length": ("lengths", "step", "length"),
    "loss": ("metrics", "step", "loss"),
    "q": ("metrics", "step", "q_mean"),
}
_LABELS = {"step": "steps", "seconds": "wall time (s)", "length": "episode length", "q_mean": "mean Q"}


@matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})
def draw(cohorts: Sequence[Cohort], score_label: str) -> bytes:
    """A PNG of one environment's cohorts."""
    figure = Figure(figsize=(12, 7.5 + 0.22 * len(cohorts)), layout="constrained")
    layout: list = [["by_step"] * 3 + ["by_time"] * 3, ["length"] * 2 + ["loss"] * 2 + ["q"] * 2]
    axes = figure.subplot_mosaic(layout, height_ratios=[3, 2])
    palette = matplotlib.colormaps["tab10" if len(cohorts) <= 10 else "turbo"].resampled(max(10, len(cohorts)))
    for panel, (table, x, y) in _PANELS.items():
        for i, cohort in enumerate(cohorts):
            curves = [getattr(run, table)[[x, y]].dropna().to_numpy(float) for run in cohort.runs]
            ends = [
                c[-1, 0] for c, run in zip(curves, cohort.runs, strict=True) if len(c) and not run.manifest.finished
            ]
            _draw_curves(axes[panel], [curve for curve in curves if len(curve)], min(ends, default=np.inf), palette(i))
        axes[panel].set(xlabel=_LABELS[x], ylabel=score_label if y == "score" else _LABELS.get(y, y))
        axes[panel].xaxis.set_major_formatter(EngFormatter(sep=""))
        axes[panel].grid(alpha=0.25)
    lines = [Line2D([], [], color=palette(i), linewidth=2) for i in range(len(cohorts))]
    figure.legend(lines, list(map(_legend, cohorts)), loc="outside lower center", frameon=False)
    figure.suptitle(f"{cohorts[0].env}: seeds (faint), their mean and its 95% interval")
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def _legend(cohort: Cohort) -> str:
    counts = {"seeds": len(cohort.runs), "unfinished": len(cohort.unfinished), "missing": len(cohort.missing)}
    return f"{cohort.label} ({', '.join(f'{name}: {count}' for name, count in counts.items() if count)})"


def _draw_curves(axes: Axes, curves: list[Array], limit: float, colour: tuple[float, ...]) -> None:
    if not curves:
        return
    for curve in curves:
        axes.plot(*curve.T, color=colour, alpha=0.22, linewidth=0.8, marker="o" if len(curve) == 1 else "")
    # So that the mean never jumps as seeds drop out, a finished one holds its last value and a live one sets the limit.
    start, end = max(curve[0, 0] for curve in curves), min(limit, max(curve[-1, 0] for curve in curves))
    if start <= end:
        grid = np.linspace(start, end, _POINTS)
        values = np.array([np.interp(grid, *curve.T) for curve in curves])
        axes.plot(grid, values.mean(axis=0), color=colour, linewidth=2, marker="o" if start == end else "")
        axes.fill_between(grid, *statistics.interval(values), color=colour, alpha=0.13, linewidth=0)
