"""Times saving, resuming and loading a run whose replay holds 1,000,000 Breakout frames.

The replay is filled by repeating 48,000 frames of random play. Repeats lie 340 MB apart and compression works on
2 MB chunks, so they make nothing smaller or faster.
"""

import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np

from dqn_jax import Config, build, cli, load
from dqn_jax.replay.windows import Slot
from dqn_jax.run import launch, saves
from dqn_jax.run.folder import Folder
from dqn_jax.run.trainer import START

FRAMES = 1_000_000


def fill(flags):
    (plan,) = launch.plan(cli.parse(flags, "", Config).config())
    envs, random, timesteps = (
        build.environments(plan.manifest.config, True, range(16), threads=16),
        np.random.default_rng(0),
        [],
    )
    for _ in range(3000):
        timesteps.append(envs.recv())
        envs.send(random.integers(4, size=16, dtype=np.int32))
    store = jax.jit(
        lambda ring, t: plan.program.parts.ring.store(ring, Slot.of(t, t.reward, ()), t.first), donate_argnums=0
    )
    state = plan.program.init(0)
    for timestep in itertools.islice(itertools.cycle(timesteps), FRAMES // 16):
        state = state._replace(ring=store(state.ring, timestep))
    folder = Folder(plan.path, plan.manifest)
    folder.begin(START, {})
    folder.save_state(state, START | {"step": FRAMES}, finished=False)


def main(workdir):
    flags = [f"--workdir={workdir}", "--num_envs=16", "--eval_every=0", "--log_every=0"]
    filler = multiprocessing.get_context("spawn").Process(target=fill, args=[flags])
    filler.start()
    filler.join()

    started = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "dqn_jax.main", *flags], stderr=subprocess.PIPE, text=True)
    next(line for line in process.stderr if line.startswith("Resuming"))
    print(f"From the command to the restored state: {time.monotonic() - started:.1f} s")
    time.sleep(15)
    started = time.monotonic()
    process.terminate()
    peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
    print(f"From SIGTERM to the exit: {time.monotonic() - started:.1f} s")
    print(f"Peak memory: {peak / 1e9:.2f} GB, {peak / (FRAMES * 84 * 84):.2f}× the frames")

    started = time.monotonic()
    agent = load(f"{workdir}/seed_0")
    agent.q_values(np.zeros((1, 4, 84, 84), np.uint8))
    print(f"load and the first Q value, at step {agent.step:,}: {time.monotonic() - started:.2f} s")
    started = time.monotonic()
    agent.transitions(1000)
    print(f"1,000 stored transitions: {time.monotonic() - started:.1f} s")
    size = sum(
        os.path.getsize(f"{root}/{name}") for root, _, names in os.walk(saves.latest(agent.run)) for name in names
    )
    print(f"The save on disk: {size / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
