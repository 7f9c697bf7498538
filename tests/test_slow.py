"""Checks at full size."""

import random
import signal
import time

import jax
import numpy as np
import pytest
from helpers import assert_clean_logs, finish, saved_step, start, wait_for

import dqn_jax
from dqn_jax import Config
from dqn_jax.envs.group import blank_timestep
from dqn_jax.run import saves, storage
from dqn_jax.run.program import Program
from dqn_jax.structs import Spec

pytestmark = pytest.mark.slow


def test_far_frames_survive_store_sample_save_and_restore(tmp_path):
    """Offsets pass 2³¹ bytes at frame 304,349, and the count passes 2²⁴."""
    spec, marked = Spec((1, 84, 84), "uint8", 4, atari=True), np.array([304_348, 304_349, 304_350, 608_697, 999_999])
    program = Program(Config(network="nips", num_envs=1, frame_stack=1), spec, "cpu")
    frames = np.random.default_rng(0).integers(256, size=(5, 1, 1, 84, 84), dtype=np.uint8)
    state = program.init(0)
    for index, frame in zip(marked, frames, strict=True):
        state = state._replace(ring=state.ring._replace(count=np.int32(17_000_000 + index)))
        state, *_ = program.step(state, blank_timestep(spec, 1)._replace(observation=frame), 0)
    assert state.ring.count == 18_000_000
    gather = jax.jit(program.parts.window.gather)
    np.testing.assert_array_equal(gather(state.ring, marked).inputs.o_tm1, frames[:, 0])
    run = storage.locate(tmp_path)
    saves.write(run, state, {"step": 18_000_000})
    del state
    state = saves.restore(saves.latest(run), program.init(1))
    np.testing.assert_array_equal(gather(state.ring, marked).inputs.o_tm1, frames[:, 0])


def test_twenty_kills_lose_no_more_than_the_steps_since_the_last_save(tmp_path):
    flags = ["--flagfile=breakout_cpu.flags", f"--workdir={tmp_path}", "--num_envs=4", "--warmup_steps=200"]
    flags += [
        "--replay_capacity=5000",
        "--log_every=100",
        "--checkpoint_every=200",
        "--eval_every=700",
        "--eval_episodes=1",
    ]
    run, moments, step = tmp_path / "seed_0", random.Random(0), 0
    for kill in range(20):
        process = start("main", *flags)
        if kill % 5:  # the others die while starting or restoring
            wait_for(lambda before=step: saved_step(run) > before, process)
        time.sleep(moments.uniform(0, 1.5 if kill % 5 else 7))
        process.kill()
        finish(process, -signal.SIGKILL)
        assert saved_step(run) >= step
        if step := saved_step(run):
            assert max(dqn_jax.table(run).step.max(), dqn_jax.steps(run)[-1]) <= step + 200
            assert dqn_jax.load(run, step).step == step
    finish(start("main", *flags, f"--total_steps={step + 200}"))
    assert dqn_jax.table(run).step.tolist() == list(range(100, step + 201, 100))
    assert_clean_logs(run)
