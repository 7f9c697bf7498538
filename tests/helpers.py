import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

import dqn_jax
from dqn_jax.run import checkpoints, saves, storage

ROOT = Path(__file__).parents[1]
TINY = {
    **{"env": "CartPole-v1", "num_envs": 4, "total_steps": 600, "warmup_steps": 100, "replay_capacity": 400},
    **{"hidden_sizes": "16", "batch_size": 8, "steps_per_update": 2, "learning_rate": 1e-3, "target_period": 50},
    **{"epsilon": "0:1,400:0.1", "log_every": 100, "eval_every": 0, "eval_episodes": 2, "video_scale": 0},
}


def tiny(workdir, **changes):
    return dqn_jax.Config(**TINY | {"workdir": str(workdir)} | changes)


def tiny_flags(workdir, **changes):
    return [f"--{name}={value}" for name, value in (TINY | {"workdir": workdir} | changes).items()]


def start(module, *arguments, env=None, **options):
    command = [sys.executable, "-m", f"dqn_jax.{module}", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | (env or {}), **pipes, **options)


def finish(process, status=0):
    """Returns stdout and stderr."""
    try:
        out, err = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def wait_for(condition, process, seconds=150):
    deadline = time.monotonic() + seconds
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            raise AssertionError(f"Waited in vain: {process.communicate()[1]}")
        time.sleep(0.005)


def saved_step(run):
    try:
        save = saves.latest(storage.locate(run))
        return saves.read_progress(save)["step"] if save else 0
    except FileNotFoundError:  # replaced while it was read
        return saved_step(run)


def saved_state(run):
    save = saves.latest(storage.locate(run))
    ring = {part.name: saves.open_array(save, part.name).read().result() for part in (save / "ring").iterdir()}
    return checkpoints.restore_tree(save / "state") | ring


def assert_same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), first, second)


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in Path(folder).rglob("*")}


def tensorboard_steps(run, tag):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    events = [
        event
        for file in sorted(Path(run, "tensorboard").glob("events*"))
        for event in LegacyEventFileLoader(str(file)).Load()
    ]
    return [event.step for event in events for value in event.summary.value if value.tag == tag]


def assert_clean_logs(run):
    """No row twice, none torn, and TensorBoard agrees."""
    for name, tag in (("metrics", "train/updates"), ("evals", "evaluation/mean")):
        steps = dqn_jax.table(run, name).step.tolist()
        assert steps == sorted(set(steps)) == tensorboard_steps(run, tag)
    episodes = dqn_jax.table(run, "episodes")
    assert episodes.step.is_monotonic_increasing and not episodes.isna().any(axis=None)
