import numpy as np
import pytest

from dqn_jax import InputError, tabular
from dqn_jax.rooms import learning, matrix

TABLE = """\
0 - - - - 400 -
1 - - - 320 - 500
2 - - - 320 - -
3 - 400 256 - 400 -
4 320 - - 320 - 500
5 - 400 - - 400 500"""


def run(capsys, tmp_path, text, *flags):
    (tmp_path / "r.csv").write_bytes(text.encode())
    tabular.main([f"--rewards={tmp_path}/r.csv", *flags])
    return capsys.readouterr().out


@pytest.mark.parametrize("seed", range(5))
def test_six_rooms(capsys, seed):
    tabular.main([f"--seed={seed}"])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split() for line in lines[1:7]] == [line.split() for line in TABLE.splitlines()]
    assert lines[8:] == ["0 -> 4 -> 5", "1 -> 5", "2 -> 3 -> 1 -> 5", "3 -> 1 -> 5", "4 -> 5", "5"]


@pytest.mark.parametrize("seed", range(3))
def test_random_maps_match_value_iteration(seed):
    random = np.random.default_rng(seed)
    rewards = np.where(
        (random.random((30, 30)) < 0.1) | np.roll(np.eye(30, dtype=bool), 1, 1), random.normal(size=(30, 30)), np.nan
    )
    q = rewards
    for _ in range(500):
        q = rewards + 0.9 * np.nanmax(q, axis=1)
    np.testing.assert_allclose(learning.learn(matrix.Rooms([""] * 30, rewards), 0, 0.9, seed), q, atol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff;0;\r\n0;;100\r\n;;\r\n",
        "My rooms\n\n-1, 0, -1,,\n0, -1, 100,,\n-1, -1, -1,,\n,,,,\n",
        "sep=;\nMy rooms, all three;;\n-1;0,0;-1\n0;-1;100,0\n-1;-1;-1\nSource: a map;;\n",
        "\t0\t1\t2\n0\t\t0\t\n1\t0\t\t100\n2\t\t\t\n",
        '"\N{MINUS SIGN}1","0.0","-1"\n"0","-1","1e2"\n"-1","-1","-1"',
    ],
)
def test_matrices_as_people_save_them(capsys, tmp_path, text):
    assert run(capsys, tmp_path, text) == run(capsys, tmp_path, "-1,0,-1\n0,-1,100\n-1,-1,-1\n")


def test_named_rooms_and_loops(capsys, tmp_path):
    out = run(capsys, tmp_path, "from,hall,den,exit\nhall,,9,1\nden,9,,\nexit,,,\n", "--goal=exit")
    assert "hall -> den -> hall  (a loop" in out
    assert out == run(capsys, tmp_path, ",EXIT,HALL,DEN\nhall,1,,9\nden,,9,\nexit,,,\n", "--goal=exit")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,-1,-1\n-1,-1,100\n-1,0,-1", "from room 0 to the goal"),
        ("0,0\n0,0", "no goal"),
        ("0,1,0\n0,5\n0,0,0", "line 2: 2 cells"),
        ("0;1,500\n0;0", "line 1: '1,500' can be read in two ways. Write 1500 or 1.5000"),
        ("0;0\n1.500;0", "line 2: '1.500' can be read"),
        ("0,n/a\n0,0", "line 1: 'n/a' is not a reward"),
        (",a,b\na,0,1\nc,0,1", "differ in 'b', 'c'"),
        ("", "0 rows"),
    ],
)
def test_mistakes_are_named(capsys, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        run(capsys, tmp_path, text)
