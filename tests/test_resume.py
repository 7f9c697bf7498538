"""Stopping and continuing, with real processes and signals."""

import dataclasses
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import (
    assert_clean_logs,
    assert_same,
    contents,
    finish,
    saved_state,
    saved_step,
    start,
    tiny,
    tiny_flags,
    wait_for,
)

import dqn_jax
from dqn_jax import InputError, RunError, cli
from dqn_jax.run import launch, lock, saves, storage

ENDLESS = {"total_steps": 10**8, "anneal_steps": 600, "checkpoint_every": 400, "eval_every": 300}


def copy(run, workdir):
    return shutil.copytree(run, workdir / "seed_0")


def finish_soon(run, **flags):
    """Continues an endless run for a little longer, and checks its logs."""
    total = saved_step(run) + 400
    dqn_jax.train(tiny(run.parent, **ENDLESS | {"total_steps": total} | flags))
    assert dqn_jax.table(run).step.tolist()[-1] == dqn_jax.steps(run)[-1] == total
    assert dqn_jax.table(run).seconds.is_monotonic_increasing
    assert_clean_logs(run)


def test_the_whole_state_comes_back_bit_for_bit(tmp_path, monkeypatch):
    written, write = [], saves.write
    monkeypatch.setattr(saves, "write", lambda *args: written.append(jax.tree.map(np.array, args[1])) or write(*args))
    monkeypatch.setattr(saves, "_CHUNK_BYTES", 64)  # many pieces
    config = tiny(
        tmp_path,
        env="Pendulum-v1",
        head="naf",
        core="lstm",
        core_size=4,
        replay="prioritized_episodic",
        sequence_length=3,
    )
    (plan,) = launch.plan(config)
    dqn_jax.train(config)
    assert_same(jax.device_get(saves.restore(saves.latest(plan.path), plan.program.init(99))), written[-1])


def test_two_resumes_agree_and_no_window_spans_the_restart(cartpole_run, tmp_path):
    runs = [copy(cartpole_run, tmp_path / name) for name in "ab"]
    for run in runs:
        dqn_jax.train(tiny(run.parent, total_steps=800))
    before, after = saved_state(cartpole_run), saved_state(runs[0])
    assert_same(after, saved_state(runs[1]))
    assert (after["age"][200:204] == 0).all() and before["age"][196:200].any()
    np.testing.assert_array_equal(after["slots.frame"][:200], before["slots.frame"][:200])
    assert after["learner.optimizer.1.0.count"] == 350
    starts = json.loads((runs[0] / "manifest.json").read_text())["starts"]
    assert not set(starts[0]["env_seeds"]) & set(starts[1]["env_seeds"])
    assert dqn_jax.load(runs[0]).config.anneal_steps == 600
    assert dqn_jax.table(runs[0]).score.iloc[-1] == dqn_jax.table(runs[0], "episodes").score.tail(100).mean()
    assert dqn_jax.load(runs[0], "best").step == dqn_jax.load(cartpole_run, "best").step


def test_a_finished_run_is_left_alone_and_changes_are_refused(cartpole_run, tmp_path):
    run = copy(cartpole_run, tmp_path)
    before = contents(tmp_path)
    dqn_jax.train(tiny(tmp_path))
    with pytest.raises(InputError, match=r"--discount=0.5 \(it has 0.99\), --double=false.*--workdir.*--init_from"):
        dqn_jax.train(tiny(tmp_path, discount=0.5, double=False, total_steps=900))
    assert contents(tmp_path) == before

    shutil.rmtree(run / "resume")
    dqn_jax.train(tiny(tmp_path))
    with pytest.raises(InputError, match="resume/ folder is gone"):
        dqn_jax.train(tiny(tmp_path, total_steps=900))
    assert dqn_jax.steps(run) == [200, 400, 600]


@pytest.mark.parametrize(
    ("flag", "code"),
    [
        ("reward_fn", "def mine(step): return 1 * step.reward"),
        ("loss_fn", "def mine(head, e, t): return 1 * (t.r_t - head.value(e.online_tm1, t.a_tm1)) ** 2, t.r_t"),
    ],
)
def test_an_edited_function_is_refused(tmp_path, flag, code):
    file = tmp_path / "mine.py"
    config = tiny(tmp_path, **{flag: f"{file}:mine"})
    file.write_text(code)
    dqn_jax.train(config)
    file.write_text(f"{code}  # a comment changes nothing")
    dqn_jax.train(config)
    file.write_text(code.replace("1 *", "2 *"))
    with pytest.raises(InputError, match=f"values that --{flag} gives"):
        dqn_jax.train(dataclasses.replace(config, total_steps=900))


def test_a_users_folder_is_not_taken_over(tmp_path):
    (tmp_path / "seed_0").mkdir()
    (tmp_path / "seed_0/metrics.jsonl").write_text("mine")
    with pytest.raises(InputError, match="not a run"):
        dqn_jax.train(tiny(tmp_path))
    assert [file.read_text() for file in (tmp_path / "seed_0").iterdir()] == ["mine"]


def test_retention_keeps_the_newest_the_best_and_the_users_files(cartpole_run, tmp_path):
    run = copy(cartpole_run, tmp_path)
    (run / "checkpoints/200/notes.txt").write_text("mine")
    dqn_jax.train(tiny(tmp_path, total_steps=1400, checkpoint_every=200, keep_checkpoints=2))
    best = dqn_jax.load(cartpole_run, "best").step
    assert dqn_jax.steps(run) == [best, 1200, 1400] and [gif.stem for gif in (run / "videos").iterdir()] == [str(best)]
    assert (run / "checkpoints/200/notes.txt").exists() and len(list((run / "resume").iterdir())) == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_saves_and_a_second_writer_is_kept_out(tmp_path, number):
    run, flags = tmp_path / "seed_0", {"checkpoint_every": 0}
    handler = signal.signal(number, signal.SIG_DFL)  # under nohup, the command would inherit an ignored SIGHUP
    process = start("main", *tiny_flags(".", **ENDLESS | flags), cwd=tmp_path)
    signal.signal(number, handler)
    wait_for(lambda: (run / "checkpoints/900/params").exists() and len(dqn_jax.table(run, "evals")), process)
    with pytest.raises(RunError, match="Another process"):
        dqn_jax.train(tiny(tmp_path, **ENDLESS | flags))
    assert dqn_jax.load(run, "best").q_values(np.zeros((1, 4))).shape == (1, 2)  # a live run
    process.send_signal(number)
    _, err = finish(process, 128 + number)
    assert f"at step {saved_step(run):,}" in err and saved_step(run) > 600
    finish_soon(run, **flags)
    assert dqn_jax.table(run, "evals").step.tolist()[:-1] == list(range(300, saved_step(run), 300))


def test_an_endless_game_holds_up_neither_training_nor_a_save_and_is_played_again(tmp_path, monkeypatch):
    run, gate = tmp_path / "seed_0", tmp_path / "gate"
    flags = {"env": "tasks:Gated-v0", "eval_every": 200, "checkpoint_every": 300, "keep_checkpoints": 1}
    flags |= {"total_steps": 1000, "eval_episodes": 1, "video_scale": 1}
    monkeypatch.setenv("GATE", str(gate))
    process = start("main", *tiny_flags(tmp_path, **flags))
    wait_for((run / "checkpoints/1000/params").exists, process)
    process.terminate()
    finish(process, 128 + signal.SIGTERM)
    assert dqn_jax.table(run, "evals").empty and dqn_jax.steps(run) == [200, 400, 600, 800, 1000]
    gate.touch()
    dqn_jax.train(tiny(tmp_path, **flags))
    assert dqn_jax.table(run, "evals").step.tolist() == [200, 400, 600, 800, 1000] and dqn_jax.steps(run) == [1000]
    assert_clean_logs(run)


def test_an_environment_that_hangs_in_evaluation_ends_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("GATE", "hang")
    with pytest.raises(RunError, match="did not answer"):
        dqn_jax.train(tiny(tmp_path, env="tasks:Gated-v0", eval_every=200, video_scale=1, env_timeout=1))
    assert saved_step(tmp_path / "seed_0") >= 200


def test_a_kill_in_mid_save_falls_back_to_the_previous_save(tmp_path):
    run = tmp_path / "seed_0"
    process = start("main", *tiny_flags(tmp_path, **ENDLESS))

    def frozen_in_mid_save():
        number, save = max(storage.numbered(storage.locate(run) / "resume").items(), default=(0, None))
        if number < 3 or (save / "progress.json").exists():
            return False
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        if save.exists() and not (save / "progress.json").exists():
            return True
        process.send_signal(signal.SIGCONT)

    wait_for(frozen_in_mid_save, process)
    process.kill()
    finish(process, -signal.SIGKILL)
    step = saved_step(run)
    assert step >= 800 and dqn_jax.steps(run)[-1] == dqn_jax.table(run).step.iloc[-1] == step + 400
    finish_soon(run)
    assert (run / f"superseded/checkpoints/{step + 400}/params").is_dir() and len(list(run.glob("resume/*"))) == 1


def test_a_save_that_cannot_be_written_fails_the_run_and_the_previous_stands(tmp_path):
    """A limit on file size fails writes as a full disk does, and needs no privileges."""
    flags = {"env": "tasks:Colour-v0", "network": "mlp", "hidden_sizes": 1, "frame_size": 16, "frame_stack": 1}
    run = dqn_jax.train(tiny(tmp_path, **flags))
    before = saved_state(run)
    command = [sys.executable, "-m", "dqn_jax.main", *tiny_flags(tmp_path, total_steps=800, **flags)]
    done = subprocess.run(["bash", "-c", 'ulimit -f 150; exec "$@"', "bash", *command], capture_output=True, text=True)
    assert done.returncode == 1 and "File too large" in done.stderr and "stands at step 600" in done.stderr
    assert_same(saved_state(run), before)
    finish_soon(Path(run), **flags)


def test_a_damaged_save_is_not_taken_for_zeros(cartpole_run, tmp_path):
    run = copy(cartpole_run, tmp_path)
    shutil.rmtree(next(run.glob("resume/*/ring/slots.frame/c")))
    with pytest.raises(RunError, match="damaged"):
        dqn_jax.train(tiny(tmp_path, total_steps=800))


@pytest.mark.parametrize(
    ("fault", "cause"), [("raise", "the joystick broke"), ("hang", "did not answer"), ("nan", "not finite")]
)
def test_a_failing_environment_ends_the_run_with_its_cause(tmp_path, fault, cause):
    flags = {"env": "tasks:Faulty-v0", "checkpoint_every": 200, "env_timeout": 2}
    _, err = finish(start("main", *tiny_flags(tmp_path, **flags), env={"FAULT": fault}), 1)
    run = tmp_path / "seed_0"
    assert cause in err.splitlines()[-1]
    assert saved_step(run) == dqn_jax.steps(run)[-1] == (200 if fault == "nan" else 272)
    assert all(np.isfinite(leaf).all() for leaf in saved_state(run).values())


def test_a_lease_is_refused_while_renewed_and_taken_over_when_not(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.5)
    run = storage.locate(tmp_path)
    first = lock.Lease(run)
    with pytest.raises(lock.RunLocked):
        lock.Lease(run)
    with first._mutex:  # its holder is frozen
        second = lock.Lease(run)
    with pytest.raises(lock.RunLocked):
        first.check()
    first.release()
    second.check()
    second.release()
    assert not (run / lock.NAME).exists()


def test_a_run_stored_in_format_1_opens_and_continues(tmp_path):
    run = copy(Path(__file__).parent / "fixtures/format_1", tmp_path)
    expected = json.loads((run / "expected.json").read_text())
    agent = dqn_jax.load(run, "best")
    np.testing.assert_allclose(agent.q_values(expected["observations"]), expected["q_values"], atol=1e-5)
    assert agent.step == expected["best"] and len(agent.transitions(5).rewards) == 5
    line = cli.parse(
        [f"--flagfile={run}/config.flags", f"--workdir={tmp_path}", "--total_steps=400"], "", dqn_jax.Config
    )
    dqn_jax.train(line.config())
    assert dqn_jax.table(run).step.tolist() == [100, 200, 300, 400]
    assert_clean_logs(run)


def test_a_newer_format_is_refused(cartpole_run, tmp_path):
    file = copy(cartpole_run, tmp_path) / "manifest.json"
    file.write_text(file.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="upgrade"):
        dqn_jax.load(file.parent)
