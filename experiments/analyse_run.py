"""Draws a run's learning curve, one game's values, and what the agent looks at.

python experiments/analyse_run.py runs/breakout_cpu/seed_0 analysis.png
"""

import sys

from matplotlib.figure import Figure

import dqn_jax

run, out = sys.argv[1:]
agent = dqn_jax.load(run)
game = agent.rollout()
value, advantages = agent.streams(game.observations)
crucial = advantages.max(axis=1).argmax()  # where the choice of action mattered most
saliency = agent.saliency(game.observations[crucial : crucial + 1])[0]

figure = Figure(figsize=(13, 3.5), layout="constrained")
curve, values, gaze = figure.subplots(1, 3)
metrics = dqn_jax.table(run, "metrics")
curve.plot(metrics.step, metrics.score)
curve.set(xlabel="step", title="Mean score of the last 100 games")
values.plot(value)
values.set(xlabel="step of the game", title=f"State value in a game that scored {game.rewards.sum():g}")
gaze.set(title=f"Saliency at step {crucial}")
if agent.spec.is_picture:
    gaze.imshow(game.observations[crucial, -1], cmap="gray")
    gaze.imshow(saliency.max(axis=0), cmap="inferno", alpha=0.6)
else:
    gaze.bar(range(len(saliency)), saliency)
figure.savefig(out)
print(f"{len(dqn_jax.steps(run))} checkpoints; {len(agent.transitions(64).actions)} transitions sampled; wrote {out}")
