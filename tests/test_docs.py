"""The commands and Python examples of the docs, run in order in an empty folder, at a small size."""

import dataclasses
import importlib
import re
import runpy
import shlex

import pytest
from helpers import ROOT

import dqn_jax
from dqn_jax import flagfiles
from dqn_jax.sweeping import local

PAGES = [ROOT / "README.md", ROOT / "BUILD_NOTES.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = {
    **{"total_steps": 96, "warmup_steps": 64, "num_envs": 2, "replay_capacity": 200, "batch_size": 2},
    **{"eval_episodes": 1, "max_episode_steps": 20, "learner_threads": 0},
}


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8").replace("\\\n", ""), re.DOTALL)


def run_command(line):
    """Installing and cloud commands are left out. test_gcs.py and test_sweep.py cover buckets and Ray."""
    words = shlex.split(line, comments=True)
    if words[:1] != ["python"] or "--help" in words:
        return 0
    if words[1] != "-m":
        assert (ROOT / words[1]).is_file()
        return 0
    module, flags = words[2], [re.sub(r"^--(seeds=0|episodes=)[-\d]+", r"--\1", word) for word in words[3:]]
    flags = [f"{flag}1" if flag == "--episodes=" else flag for flag in flags]
    if module in ("dqn_jax.main", "dqn_jax.sweep"):
        flags += [f"--{name}={value}" for name, value in SMALL.items()]
    if "gs://" in line:
        flags += ["--workdir=bucket", "--dry_run"]
    importlib.import_module(module).main(flags)
    return 1


def test_the_examples_run(tmp_path, monkeypatch):
    train = dqn_jax.train
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(dqn_jax, "train", lambda config: train(dataclasses.replace(config, **SMALL)), raising=False)
    monkeypatch.setattr(local, "run", lambda configs: list(map(train, configs)))  # spares a process per setting
    ran = 0
    for page in PAGES:
        names = {}
        for language, text in blocks(page):
            if language == "sh":
                ran += sum(map(run_command, text.splitlines()))
            elif language == "python":
                exec(text, names)
            elif language == "csv":
                (tmp_path / "rooms.csv").write_text(text)
            elif language == "flags":
                (tmp_path / "example.flags").write_text(text)
                assert run_command("python -m dqn_jax.main --flagfile=example.flags --dry_run")
    assert ran >= 15 and (tmp_path / "game.gif").exists() and (tmp_path / "report/summary.md").exists()


def test_the_page_of_flags_is_current(capsys):
    runpy.run_path(ROOT / "docs/write_flags.py")
    assert capsys.readouterr().out == (ROOT / "docs/flags.md").read_text(encoding="utf-8"), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if heading:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_preset_is_described():
    assert [name for name in flagfiles.presets() if f"`{name}`" not in (ROOT / "docs/training.md").read_text()] == []
