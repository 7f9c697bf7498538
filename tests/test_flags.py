import dataclasses
import subprocess
import sys

import pytest
from helpers import ROOT, finish, start

from dqn_jax import Config, InputError, cli, main

CLEAN = Config(total_steps=1_000_000, double=False, network="nips", workdir="my runs#1", epsilon="0:1,100:0.5")


def parse(*arguments):
    return cli.parse(list(map(str, arguments)), "", Config).config()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff--total_steps=1000000\r\n--nodouble\r\n--network=nips\r\n"
        "--workdir='my runs#1'\r\n--epsilon=0:1,100:0.5\r\n",
        '--total_steps 1e6 --double=FALSE   --network NIPS\n\t--workdir "my runs#1"\n--epsilon="0:1, 1e2:.5"',
        "  # it's a comment\n--total_steps=1_000_000  # don't\n// so is this\n\n--double=0 \\\n--network=Nips\n"
        "--workdir=my' 'runs#1 # trailing\n--epsilon=0:1,100:0.5",
    ],
)
def test_flagfiles_as_people_save_them(tmp_path, text):
    (tmp_path / "a.flags").write_bytes(text.encode())
    assert parse("--flagfile", tmp_path / "a.flags") == CLEAN


def test_flagfiles_are_found_here_then_beside_then_among_presets(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    for name, text in {
        "sub/top.flags": "--flagfile=breakout.flags --flagfile=here.flags --flagfile=beside.flags",
        "sub/here.flags": "--seed=1",
        "here.flags": "--seed=2",
        "sub/beside.flags": "--n_step=3 --init_from=~/run",
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    config = parse("--flagfile=~/sub/top.flags", "--batch_size=7")
    assert (config.num_envs, config.seed, config.n_step, config.batch_size) == (128, 2, 3, 7)
    assert (config.workdir, config.init_from) == ("runs/top", f"{tmp_path}/run")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--double false", "Unexpected argument 'false'"),
        ("batch_size=3", "Unexpected argument"),
        ("--learning-rate=1", "Did you mean --learning_rate"),
        ("--network=natrue", "Did you mean nature"),
        ("--discount=1.5", "--discount=1.5: must be at most 1"),
        ("--learning_rate=nan", "finite"),
        ("--batch_size=2.5", "whole number"),
        ("--total_steps=50.000", "whole number"),
        ("--total_steps=1,000", "expected a number"),
        ("--total_steps=3e9", "at most 2,000,000,000"),
        ("--epsilon=100:1,50:0", "must rise"),
        ("--seeds=7-0", "0-7"),
        ("--workdir\n--seed=1", "value is missing"),
        ("--workdir='a", "line 1"),
        ("", "holds no flags"),
        ("--flagfile=a.flags", "circle"),
        ("--flagfile=brekout.flags", "Did you mean breakout.flags"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "a.flags").write_text(text)
    with pytest.raises(InputError, match=message):
        parse(f"--flagfile={tmp_path}/a.flags")


def test_utf16_is_named(tmp_path):
    (tmp_path / "a.flags").write_text("--seed=1", encoding="utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        parse(f"--flagfile={tmp_path}/a.flags")


def test_python_values_equal_flag_text():
    by_value = Config(seeds=range(3), epsilon=0.5, hidden_sizes=[4, 5], total_steps=1e6)
    assert by_value == parse("--seeds=0-1,2", "--epsilon=0.5", "--hidden_sizes=4,5", "--total_steps=1e6")


@pytest.mark.parametrize("mistake", ["--bach_size=3", "--env=Brekout", "--discount=2"])
def test_a_mistake_exits_2_with_one_line(tmp_path, mistake):
    out, err = finish(start("main", "--flagfile=breakout.flags", mistake, cwd=tmp_path), 2)
    assert not out and err.count("\n") == 1 and not list(tmp_path.iterdir())


def test_help_shows_every_flag_in_groups_without_importing_jax():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "dqn_jax.main", "--help"], capture_output=True, text=True
    )
    assert (
        all(f"--{field.name}" in done.stdout for field in dataclasses.fields(Config)) and "\nReplay:\n" in done.stdout
    )
    assert done.returncode == 0 and " jax\n" not in done.stderr


@pytest.mark.parametrize("command", [["main", "--core=gru"], ["sweep", "--grid=core=none,gru"]])
def test_conflicting_flags_are_refused_without_importing_jax(command):
    _, err = finish(start(*command, env={"PYTHONPROFILEIMPORTTIME": "1"}), 2)
    assert "--core=gru learns from sequences" in err and " absl\n" in err and " jax\n" not in err


def test_the_presets_are_listed_with_what_they_are(capsys):
    main.main(["--list_presets"])
    lines = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert sorted(lines) == sorted(file.name for file in (ROOT / "experiments").glob("*.flags"))
    assert all(summary.endswith(".") and not summary.startswith("-") for summary in lines.values())
