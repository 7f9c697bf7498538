import os
import subprocess
import sys
import zipfile

from helpers import ROOT, tiny_flags

from dqn_jax import flagfiles


def test_the_wheel_holds_its_presets_and_examples_and_trains_in_an_empty_folder(tmp_path):
    site, folder = tmp_path / "site", tmp_path / "empty"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    shipped = {file.name for file in (site / "dqn_jax/presets").iterdir()}
    assert shipped == {*flagfiles.presets(), "coin_game.py", "expectile_loss.py", "pong_rally.py"}
    assert (site / "dqn_jax/py.typed").exists()

    folder.mkdir()
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    env |= {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    flags = ["--flagfile=coin.flags", *tiny_flags("run")[1:], "--loss_fn=expectile_loss.py:expectile"]
    done = subprocess.run(
        [sys.executable, "-m", "dqn_jax.main", *flags], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stderr.startswith("coin_game.py:CoinEasy-v0"), done.stderr
    assert [line for line in done.stderr.splitlines()[1:] if not line.startswith("step ")] == []
    assert '"git_commit": null' in (folder / "run/seed_0/manifest.json").read_text()  # so it was not the clone's code
    assert list((tmp_path / "cache/dqn_jax").glob("jit_step*"))
