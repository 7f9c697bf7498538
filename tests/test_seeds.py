"""Several seeds in one process."""

import json
import os
import subprocess
import sys

import pytest
from helpers import assert_same, contents, saved_state, saved_step, tiny

import dqn_jax
from dqn_jax.run import devices
from dqn_jax.run.seeding import Purpose, env_seeds

ON_EIGHT_DEVICES = """
import json, sys, jax, dqn_jax
from helpers import tiny
from dqn_jax.run import trainer

jax.config.update("jax_transfer_guard_device_to_device", "disallow_explicit")
places, log = {}, trainer.Trainer._log

def record(self):
    places.setdefault(self.config.seed, set()).update(d.id for x in jax.tree.leaves(self._state) for d in x.devices())
    log(self)

trainer.Trainer._log = record
dqn_jax.train(tiny(sys.argv[1], seeds="0-7", total_steps=300, eval_every=0))
print(json.dumps([sorted(places[seed]) for seed in range(8)]))
"""


def test_eight_seeds_take_eight_devices_and_equal_lone_runs(tmp_path):
    env = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=8"}
    done = subprocess.run(
        [sys.executable, "-c", ON_EIGHT_DEVICES, tmp_path / "all"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[seed] for seed in range(8)]
    for seed in (0, 3, 7):  # this process has one device
        together, alone = (
            tmp_path / f"all/seed_{seed}",
            dqn_jax.train(tiny(tmp_path / "alone", seed=seed, total_steps=300)),
        )
        assert_same(saved_state(together), saved_state(alone))
        assert_same(dqn_jax.load(together).params, dqn_jax.load(alone).params)
    assert saved_step(dqn_jax.train(tiny(tmp_path / "all", seed=7, total_steps=400))) == 400


def test_seeds_go_in_waves_when_memory_is_short_and_old_seeds_are_left_alone(
    cartpole_run, tmp_path, monkeypatch, capsys
):
    first = dqn_jax.train(tiny(tmp_path, seeds="1"))[0]
    before = contents(first)
    needed = dqn_jax.run.launch.plan(tiny(tmp_path))[0].program.bytes_needed()
    monkeypatch.setattr(devices, "free_bytes", lambda device: needed * 3 // 2)
    runs = dqn_jax.train(tiny(tmp_path, seeds="2,1,0"))
    assert "2 seeds, 1 at a time" in capsys.readouterr().err and contents(first) == before
    assert_same(saved_state(runs[2]), saved_state(cartpole_run))


def test_one_seeds_failure_does_not_lose_the_others(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "raise")
    monkeypatch.setenv(
        "FAULT_SPARES", " ".join(str(s) for seed in (0, 2) for s in env_seeds(seed, Purpose.TRAINING, 0, 4))
    )
    with pytest.raises(dqn_jax.RunError, match=r"^seed 1: ZeroDivisionError: the joystick broke$"):
        dqn_jax.train(tiny(tmp_path, env="tasks:Faulty-v0", seeds="0-2"))
    assert [saved_step(tmp_path / f"seed_{seed}") for seed in range(3)] == [600, 272, 600]
