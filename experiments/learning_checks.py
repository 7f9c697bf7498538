"""Does it learn? Trains for real, and prints a Markdown table. Exits with 1 if a target is missed.

python experiments/learning_checks.py [CHECK ...]
"""

import dataclasses
import itertools
import json
import signal
import statistics
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np
import psutil

import dqn_jax
from dqn_jax import cli
from dqn_jax.envs.group import blank_timestep
from dqn_jax.run import saves, storage
from dqn_jax.run.program import Program
from dqn_jax.structs import Spec

FOLDER = tempfile.TemporaryDirectory()
KEPT = time.strftime("runs/checks/%Y%m%d_%H%M%S")  # the long runs, for their curves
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
                np.abs(forward(state.learner.params, states[:-1], ())[0][:, 1, 0] - right_values).max() > 0.05
                and count < 60_000
            ):
                state, count = program.step(state, start, 20)[0], count + 20
            updates.setdefault(replay, []).append(count)
    results = f"{listed(updates['prioritized'])} against {listed(updates['uniform'])}"
    passed = all(2 * np.array(updates["prioritized"]) < updates["uniform"])
    report("Sparse chain: updates until Q is within 0.05, prioritized and uniform", "under half", results, passed)


def train_for(seconds, name, seed=0, workdir=None):
    """Stops the command at `seconds`. Returns the run, its tables with times since the command, and its memory."""
    workdir = workdir or f"{KEPT}/{name}"
    flags = [f"--flagfile={name}.flags", f"--seed={seed}", f"--workdir={workdir}"]
    run = storage.run_path(workdir, seed)

    def clock():
        return saves.read_progress(save)["seconds"] if (save := saves.latest(run)) else 0

    started, before, gigabytes = time.monotonic(), clock(), []
    process = psutil.Popen([sys.executable, "-m", "dqn_jax.main", *flags], stdout=sys.stderr)
    while process.poll() is None and time.monotonic() - started < seconds:
        gigabytes.append(process.memory_info().rss / 1e9)
        time.sleep(1)
    if process.poll() is None:
        process.terminate()
    if process.wait() not in (0, 128 + signal.SIGTERM):
        sys.exit(f"{name}.flags failed")
    # The run's clock leaves out imports, and the last save. All that is counted as start-up here.
    outside = max(0, time.monotonic() - started - (clock() - before))
    metrics, evals = (dqn_jax.table(run, table) for table in ("metrics", "evals"))
    return run, *(table.assign(seconds=table.seconds + outside) for table in (metrics, evals)), gigabytes


def report_score(check, table, column, target, minutes):
    table = table[table.seconds <= 60 * minutes]
    reached, last = table[table[column] >= target], table.tail(1)
    first = "".join(f"at {row.seconds / 60:.1f} min, step {row.step:,}; " for row in reached.head(1).itertuples())
    results = first + "".join(f"{getattr(row, column):.1f} at {row.seconds / 60:.1f} min" for row in last.itertuples())
    report(check, f"{target} within {minutes} min", results, len(reached))


def breakout_seeds():
    for seed in (1, 2):
        report_score(f"`breakout_cpu.flags`, seed {seed}", train_for(480, "breakout_cpu", seed)[1], "score", 30.5, 8)


def pong():
    report_score("`pong_cpu.flags`, seed 0", train_for(1800, "pong_cpu")[1], "score", 0.01, 30)


def flagship():
    """For an accelerator."""
    report_score("`breakout.flags`: evaluation", train_for(570, "breakout")[2], "mean", 400, 10)


def best():
    """For an accelerator. Each call adds up to 570 s to the same run."""
    _, metrics, evals, _ = train_for(570, "breakout_best", workdir="runs/checks/breakout_best")
    results = f"{evals['mean'].max():.0f} within {metrics.step.max():,} steps; run it again if that is short"
    report("`breakout_best.flags`: evaluation", "above 685 within 10,000,000 steps", results, evals["mean"].max() > 685)


def breakout():
    run, metrics, _, gigabytes = train_for(3600, "breakout_cpu")
    for target, minutes in ((30.5, 8), (150, 60)):
        report_score("`breakout_cpu.flags`, seed 0", metrics, "score", target, minutes)
    by_ten_minutes = [statistics.median(part) for part in itertools.batched(gigabytes, 600)]
    flat = max(by_ten_minutes) < 1.05 * by_ten_minutes[1]
    report("Its memory, in each ten minutes", "flat", f"{listed(by_ten_minutes, '.2f')} GB", flat)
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
    "breakout_seeds": breakout_seeds,
    "breakout": breakout,
    "pong": pong,
}
ON_REQUEST = {"flagship": flagship, "best": best}

print("| Check | Target | Result by seed | |\n| --- | --- | --- | --- |")
for name in sys.argv[1:] or CHECKS:
    (CHECKS | ON_REQUEST)[name]()
sys.exit(1 if missed else 0)
