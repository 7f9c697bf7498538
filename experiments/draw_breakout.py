"""Draws Breakout runs against steps, beside published results, and against time.

python experiments/draw_breakout.py OUT.png RUN...
"""

import sys

from matplotlib.figure import Figure

import dqn_jax

MILLION_STEPS = (1, 2.5, 10)
PUBLISHED = {  # the first two of each are read from plots
    "CleanRL C51": (30, 350, 449),
    "CleanRL DQN": (28, 250, 378),
    "CleanRL PQN": (15, 50, 385),
    "fg91/Deep-Q-Learning": (10, 25, 115),
}
HUMAN = 30.5

out, *runs = sys.argv[1:]
figure = Figure(figsize=(11, 4), layout="constrained")
by_step, by_time = figure.subplots(1, 2)
for run in runs:
    metrics, label = dqn_jax.table(run), f"dqn_jax, seed {dqn_jax.load(run).config.seed}"
    by_step.plot(metrics.step / 1e6, metrics.score, label=label)
    by_time.plot(metrics.seconds / 60, metrics.score)
for (name, scores), marker in zip(PUBLISHED.items(), "^osD", strict=True):
    by_step.plot(MILLION_STEPS, scores, marker=marker, linestyle=":", color="grey", markersize=5, label=name)
by_time.axhline(HUMAN, color="grey", linestyle="--", label="human")
by_step.set(xlabel="million steps", ylabel="mean score of the last 100 games")
by_time.set(xlabel="minutes")
for axes in (by_step, by_time):
    axes.spines[["top", "right"]].set_visible(False)
figure.legend(frameon=False, fontsize="small", loc="outside right center")
figure.savefig(out, dpi=90)
