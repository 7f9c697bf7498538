"""Does it learn? Trains for real, and prints a Markdown table. Exits with 1 if a target is missed.

python experiments/learning_checks.py [CHECK ...]
"""

import dataclasses
import json
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np

import dqn_jax
from dqn_jax import cli
from dqn_jax.envs.group import blank_timestep
from dqn_jax.run.program import Program
from dqn_jax.structs import Spec

FOLDER = tempfile.TemporaryDirectory()
SEEDS = range(5)
missed = []


def command(module, *flags):
    done = subprocess.run([sys.executable, "-m", f"dqn_jax.{module}", *flags], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.splitlines()[-1]


def evaluate(run, *flags):
    return json.loads(command("evaluate", f"--run={run}", "--step=best", "--episodes=50", *flags))


def report(check, target, results, passed):
    print(f"| {check} | {target} | {results} | {'met' if passed else 'MISSED'} |", flush=True)
    missed.extend([] if passed else [check])


def listed(values, spec=".0f"):
    return ", ".join(format(value, spec) for value in values)


def preset(name, target, limit, seeds=SEEDS):
    """The whole command is timed; the best checkpoint then plays 50 fresh games."""
    scores, times = [], []
    for seed in seeds:
        started = time.monotonic()
        run = command("main", f"--flagfile={name}.flags", f"--seed={seed}", f"--workdir={FOLDER.name}/{name}")
        times.append(time.monotonic() - started)
        scores.append(evaluate(run)["mean"])
    passed = min(scores) >= target and max(times) < limit
    report(f"`{name}.flags`", f"{target} within {limit} s", f"{listed(scores)} in {listed(times)} s", passed)


def transfer():
    base = cli.parse(["--flagfile=coin.flags", "--video_scale=0"], "", dqn_jax.Config).config()

    def train(name, **changes):
        return dqn_jax.train(dataclasses.replace(base, workdir=f"{FOLDER.name}/{name}", **changes))

    hard = base.env.replace("Easy", "Hard")
    easy = train("easy", seeds=SEEDS)
    warm = [train("warm", env=hard, seed=seed, init_from=run, epsilon=0.1) for seed, run in enumerate(easy)]
    warm, cold = ([evaluate(run)["mean"] for run in runs] for runs in (warm, train("cold", env=hard, seeds=SEEDS)))
    results = f"{listed(warm, '.2f')} against {listed(cold, '.2f')}"
    report(
        "Coin game: share of hard games won, from easy weights and cold", "higher", results, all(np.greater(warm, cold))
    )


def chain(length=12):
    """Only `length` right moves in a row pay. The replay holds random play, in which that happened once."""
    spec, updates = Spec((length + 1,), "float32", 2), {}
    states = np.eye(length + 1, dtype=np.float32)
    right_values = 0.9 ** np.arange(length)[::-1]
    for replay in ("uniform", "prioritized"):
        flags = {"network": "mlp", "hidden_sizes": 32, "dueling": False, "discount": 0.9, "learning_rate": 1e-3}
        config = dqn_jax.Config(replay=replay, num_envs=1, replay_capacity=20_000, target_period=1, **flags)
        program = Program(config, spec, "cpu")
        forward = jax.jit(program.parts.network.forward)
        for seed in SEEDS:
            random, state = np.random.default_rng(seed), program.init(seed)
            blank = blank_timestep(spec, 1)
            start = blank._replace(observation=states[:1], first=np.array([True]))
            for rights in [length, *np.minimum(random.geometric(0.5, 2**length) - 1, length - 1)]:
                state, *_ = program.step(state, start, 0)
                for place in range(1, min(rights + 1, length) + 1):
                    right = place <= rights
                    move = blank._replace(
                        observation=states[place : place + 1],
                        action=np.array([right], np.int32),
                        reward=np.array([right and place == length], np.float32),
                        terminal=np.array([not right or place == length]),
                    )
                    state, *_ = program.step(state, move, 0)
            count = 0
            while (
                np.abs(forward(state.learner.params, states[:-1], ())[0][:, 1] - right_values).max() > 0.05
                and count < 60_000
            ):
                state, count = program.step(state, start, 20)[0], count + 20
            updates.setdefault(replay, []).append(count)
    results = f"{listed(updates['prioritized'])} against {listed(updates['uniform'])}"
    passed = all(2 * np.array(updates["prioritized"]) < updates["uniform"])
    report("Sparse chain: updates until Q is within 0.05, prioritized and uniform", "under half", results, passed)


def breakout(run=None):
    run = run or command("main", "--flagfile=breakout_cpu.flags", f"--workdir={FOLDER.name}/breakout")
    metrics = dqn_jax.table(run)
    reached = metrics[metrics.score >= 30.5].seconds.min()
    results = (
        f"at {reached / 60:.1f} min; {metrics.score.iloc[-1]:.1f} at the end, {metrics.seconds.iloc[-1] / 60:.1f} min"
    )
    report("`breakout_cpu.flags`: mean of the last 100 games", "30.5 within 20 min", results, reached < 1200)
    ours, theirs = (evaluate(run, f"--env_backend={name}") for name in ("envpool", "gymnasium"))
    error = np.hypot(ours["stdev"], theirs["stdev"]) / np.sqrt(50)
    results = f"{ours['mean']:.1f} and {theirs['mean']:.1f}; standard error of the difference {error:.1f}"
    report(
        "That policy in envpool and in ale-py",
        "within 2 errors",
        results,
        abs(ours["mean"] - theirs["mean"]) < 2 * error,
    )


CHECKS = {
    "cartpole": lambda: preset("cartpole", 475, 30),
    "pendulum": lambda: preset("pendulum", -200, 120),
    "pendulum_naf": lambda: preset("pendulum_naf", -200, 120),
    "pendulum_pixels": lambda: preset("pendulum_pixels", -300, 900, range(3)),
    "transfer": transfer,
    "chain": chain,
    "breakout": breakout,  # breakout=RUN checks a run that is already trained
}

print("| Check | Target | Result by seed | |\n| --- | --- | --- | --- |")
for argument in sys.argv[1:] or CHECKS:
    name, *run = argument.split("=", 1)
    CHECKS[name](*run)
sys.exit(1 if missed else 0)
