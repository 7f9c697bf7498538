"""Times each feature through the interface that users call, at its usual size and at ten times that. Prints Markdown.

python experiments/bench/interfaces.py ATARI_RUN [WORD ...]    # the words choose rows
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUN, *WORDS = sys.argv[1:]
FOLDER = tempfile.TemporaryDirectory()
QUIET = ("--eval_every=0", "--checkpoint_every=0")
CARTPOLE = ("--flagfile=cartpole.flags", *QUIET)


def scratch():
    return Path(tempfile.mkdtemp(dir=FOLDER.name))


def python(*arguments):
    """Seconds, peak gigabytes, and stdout."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.monotonic()
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, *arguments], stdout=out, stderr=err).pid, 0)
        out.seek(0), err.seek(0)
        if status:
            sys.exit(err.read())
        return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e9, out.read()


def command(module, *flags):
    return python("-m", f"dqn_jax.{module}", *flags)


def train(*flags):
    return command("main", *flags, f"--workdir={scratch()}")


def call(expression, run=RUN, rows=1):
    """Times one expression, after imports and loading. Compilation counts."""
    code = f"""
import time, dqn_jax, numpy as np
run = {run!r}; agent = dqn_jax.load(run)
x = np.ones(({rows}, *agent.spec.stacked_shape(agent.config.frames)), np.uint8)
started = time.perf_counter(); {expression}; print(time.perf_counter() - started)"""
    _, peak, out = python("-c", code)
    return float(out), peak, out


def long_game(steps):
    """An untrained run of a game that lasts 18,000 steps if little is done."""
    small = ("--num_envs=2", "--warmup_steps=30", "--total_steps=32", "--replay_capacity=100", "--network=nips")
    return train("--env=Pitfall", f"--max_episode_steps={steps}", *small, *QUIET)[2].strip()


def gif(steps):
    result = command("evaluate", f"--run={long_game(steps)}", "--episodes=1", f"--video={scratch()}/game.gif")
    assert json.loads(result[2])["capped"]
    return result


def report(runs):
    workdir = scratch()
    for seed in range(runs):
        run = shutil.copytree(RUN, workdir / f"seed_{seed}", ignore=shutil.ignore_patterns("resume", "params", "*.gif"))
        manifest = json.loads((run / "manifest.json").read_text())
        manifest["config"]["seed"] = seed
        (run / "manifest.json").write_text(json.dumps(manifest))
    return command("report", f"--out={scratch()}", workdir)


def tabular(rooms):
    """A corridor, which a random walk is slow to cross."""
    file = scratch() / "rooms.csv"
    rows = (("" if abs(i - j) != 1 else "100" if j == rooms - 1 else "0" for j in range(rooms)) for i in range(rooms))
    file.write_text("\n".join(map(",".join, rows)))
    return command("tabular", f"--rewards={file}", "--discount=0.99")


def sweep(settings):
    grid = "--grid=discount=" + ",".join(f"0.9{i}" for i in range(settings))
    return command("sweep", *CARTPOLE, "--total_steps=2000", grid, f"--workdir={scratch()}")


def replay(kind):
    return lambda capacity: train(*CARTPOLE, "--total_steps=20000", f"--replay={kind}", f"--replay_capacity={capacity}")


ALE = ("--flagfile=breakout_cpu.flags", "--env_backend=gymnasium", "--warmup_steps=500", "--num_envs=8", *QUIET)
CASES = {
    "`main`, CartPole: steps": (8000, lambda n: train(*CARTPOLE, f"--total_steps={n}")),
    "`main`, gymnasium's CartPole: steps": (
        8000,
        lambda n: train(*CARTPOLE, "--env_backend=gymnasium", f"--total_steps={n}"),
    ),
    "`main`, ale-py's Breakout: steps": (1000, lambda n: train(*ALE, f"--total_steps={n}")),
    **{
        f"`main`, 20,000 steps of {kind} replay: capacity": (1_000_000, replay(kind))
        for kind in ("uniform", "prioritized", "episodic", "prioritized_episodic")
    },
    "`evaluate`: games": (3, lambda n: command("evaluate", f"--run={RUN}", f"--episodes={n}")),
    "`evaluate --video`: steps of the game": (1000, gif),
    "`sweep`: settings": (1, sweep),
    "`report`: runs": (10, report),
    "`tabular`: rooms": (20, tabular),
    "`load`: calls": (1, lambda n: call(f"[dqn_jax.load(run) for _ in range({n})]")),
    "`q_values`, batch 1: calls": (1000, lambda n: call(f"[agent.q_values(x) for _ in range({n})]")),
    "`q_values`: batch": (10_000, lambda n: call("agent.q_values(x)", rows=n)),
    "`saliency`: batch": (1000, lambda n: call("agent.saliency(x)", rows=n)),
    "`transitions`: count": (1000, lambda n: call(f"agent.transitions({n})")),
    "`rollout`: steps": (1000, lambda n: call(f"assert len(agent.rollout().rewards) == {n}", long_game(n))),
}

print("| Feature | Size | Seconds | Peak GB | At 10×: seconds | Peak GB |\n| --- | --- | --- | --- | --- | --- |")
for name, (size, case) in CASES.items():
    if not WORDS or any(word in name for word in WORDS):
        figures = " | ".join(f"{figure:.2f}" for n in (size, 10 * size) for figure in case(n)[:2])
        print(f"| {name} | {size:,} | {figures} |", flush=True)
