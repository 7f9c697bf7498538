import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from helpers import ROOT, assert_clean_logs, contents, finish, saved_step, start, tiny_flags, wait_for

import dqn_jax
from dqn_jax import Config, InputError, sweep
from dqn_jax.sweeping import grid, on_ray


def test_a_grid_names_its_folders_for_what_differs():
    settings = grid.expand(Config(), ["learning_rate=1e-3,0.001,1e-4", "hidden_sizes=8,8;16"])
    assert list(settings)[::3] == ["learning_rate=0.001,hidden_sizes=8_8", "learning_rate=0.0001,hidden_sizes=16"]
    assert [config.hidden_sizes for config in settings.values()] == [(8, 8), (16,)] * 2
    assert list(grid.expand(Config(), ["env=../a/b.py:X-v0"])) == ["env=.._a_b.py_X-v0"]


@pytest.mark.parametrize(
    ("axis", "message"),
    [
        ("dubble=1,0", "Did you mean double"),
        ("n_step=1,0", "at least 1"),
        ("seed=1,2", "--seeds"),
        ("epsilon=0:1,9:0", "hold commas"),
        ("core=none,gru", "episodic"),
    ],
)
def test_a_mistake_in_any_setting_stops_the_sweep_before_it_starts(tmp_path, axis, message):
    with pytest.raises(InputError, match=message):
        sweep.main([*tiny_flags(tmp_path), f"--grid={axis}"])
    assert not list(tmp_path.iterdir())


def test_a_local_sweep_reports_failures_and_finishes_them_when_run_again(tmp_path, capfd, monkeypatch):
    flags = [*tiny_flags(tmp_path), "--seeds=0-1", "--grid=env=tasks:Faulty-v0,tasks:Timeout-v0"]
    monkeypatch.setenv("FAULT", "raise")
    with pytest.raises(dqn_jax.RunError, match="2 of the runs"):
        sweep.main(flags)
    assert [line.split()[2] for line in capfd.readouterr().out.splitlines()[1:]] == ["FAILED"] * 2 + ["finished"] * 2
    before = contents(tmp_path / "env=tasks_Timeout-v0")
    monkeypatch.delenv("FAULT")
    sweep.main(flags)
    assert capfd.readouterr().out.count("finished") == 4 and contents(tmp_path / "env=tasks_Timeout-v0") == before
    assert saved_step(tmp_path / "env=tasks_Faulty-v0/seed_1") == 600


def test_a_signal_to_the_launcher_saves_the_runs(tmp_path):
    process = start("sweep", *tiny_flags(tmp_path, total_steps=10**8, eval_every=200))
    wait_for((tmp_path / "seed_0/checkpoints/200").exists, process)
    process.terminate()
    assert "interrupted" in finish(process, 128 + signal.SIGTERM)[0] and saved_step(tmp_path / "seed_0") >= 200


def test_a_task_asks_for_a_chip_and_its_share_of_cores():
    assert on_ray.resources([{}, {"CPU": 112, "TPU": 4}], "auto", 0) == (
        "tpu",
        {"num_cpus": 28, "resources": {"TPU": 1}},
    )
    assert on_ray.resources([{"CPU": 16, "GPU": 2}], "auto", 0) == ("gpu", {"num_cpus": 8, "num_gpus": 1})
    assert on_ray.resources([{"CPU": 16, "GPU": 2}], "cpu", 2) == ("cpu", {"num_cpus": 2})


TWO_NODES = """
import sys
from ray.cluster_utils import Cluster

node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 10**8}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
print(cluster.address, cluster.add_node(**node).all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
"""


def kill_tree(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for each in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()


def test_a_sweep_on_ray_survives_the_death_of_a_node(tmp_path):
    # Even with usage statistics off, a head node asks cloud metadata servers where it is, unless it finds this file.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    env = {
        **{"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token"},
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # it also reports that statistics are off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only
        **{"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "1000"},
    }
    runs = [tmp_path / f"sweep/seed_{seed}" for seed in range(2)]
    with contextlib.ExitStack() as stack:
        env["RAY_TMPDIR"] = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        cluster = stack.enter_context(
            subprocess.Popen([sys.executable, "-c", TWO_NODES], env=os.environ | env, **pipes)
        )
        stack.callback(kill_tree, cluster.pid)
        address, worker = cluster.stdout.readline().split()
        assert address.startswith("127.0.0.1:")
        flags = tiny_flags(tmp_path / "sweep", total_steps=20_000, checkpoint_every=2000, log_every=2000)
        launcher = start("sweep", *flags, "--seeds=0-1", f"--ray_address={address}", env=env)
        stack.callback(launcher.kill)
        tasks_on_worker = []

        def worker_has_saved():
            time.sleep(0.1)
            with contextlib.suppress(psutil.Error):
                files = [file.path for each in psutil.Process(int(worker)).children(True) for file in each.open_files()]
                tasks_on_worker[:] = [run for run in runs if str(run / ".lock") in files and saved_step(run)]
            return tasks_on_worker

        wait_for(worker_has_saved, launcher)
        kill_tree(int(worker))
        lost_at = saved_step(tasks_on_worker[0])
        assert finish(launcher)[0].count("finished") == 2
    starts = json.loads((tasks_on_worker[0] / "manifest.json").read_text())["starts"]
    assert [each["step"] for each in starts] == [0, lost_at] and 0 < lost_at < 20_000
    for run in runs:
        assert saved_step(run) == 20_000
        assert_clean_logs(run)


def test_the_cloud_recipes_are_well_formed():
    import jsonschema
    import ray
    import yaml

    schema = json.loads((Path(ray.__file__).parent / "autoscaler/ray-schema.json").read_text())
    jsonschema.validate(yaml.safe_load((ROOT / "experiments/cloud/ray_tpu.yaml").read_text()), schema)
    for script in (ROOT / "experiments/cloud").glob("*.sh"):
        subprocess.run(["bash", "-n", script], check=True)
