import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, contents, tiny
from PIL import Image, ImageSequence

import dqn_jax
from dqn_jax import InputError, evaluate
from dqn_jax.run import video
from dqn_jax.run.logs import COLUMNS

OBSERVATIONS = np.random.default_rng(0).normal(size=(300, 4))


def python(code, *arguments, cwd=None):
    done = subprocess.run([sys.executable, *code, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_moved_run_loads_by_a_relative_path_without_emulators_or_writes(cartpole_run, tmp_path):
    shutil.copytree(cartpole_run, tmp_path / "moved")
    (tmp_path / "moved/checkpoints/800/params.orbax-checkpoint-tmp").mkdir(parents=True)  # a save in progress
    before = contents(tmp_path)
    code = (
        "import sys, dqn_jax; agent = dqn_jax.load('moved'); agent.act([[0, 0, 0, 0]]); agent.transitions(3);"
        "dqn_jax.table('moved'); print(agent.step, {'envpool', 'ale_py'} & set(sys.modules))"
    )
    assert python(["-c", code], "--not_a_flag", cwd=tmp_path) == "600 set()\n"
    assert contents(tmp_path) == before


def test_plain_orbax_reads_the_weights(cartpole_run):
    code = "import sys, orbax.checkpoint as ocp; params = ocp.StandardCheckpointer().restore(sys.argv[1]);"
    code += "print(params['torso']['dense0_weight'].tolist())"
    stored = json.loads(python(["-c", code], cartpole_run / "checkpoints/400/params"))
    assert stored == dqn_jax.load(cartpole_run, 400).params["torso"]["dense0_weight"].tolist()


def test_values_streams_features_and_saliency_equal_numpys(cartpole_run):
    agent = dqn_jax.load(cartpole_run)
    torso, head = agent.params["torso"], agent.params["head"]
    hidden = np.maximum(0, OBSERVATIONS @ torso["dense0_weight"].T + torso["dense0_bias"])
    value, advantage = (hidden @ head[name]["kernel"] + head[name]["bias"] for name in ("value", "advantage"))
    advantage -= advantage.mean(1, keepdims=True)
    by_feature = (
        head["value"]["kernel"] + head["advantage"]["kernel"] - head["advantage"]["kernel"].mean(1, keepdims=True)
    )
    slopes = (by_feature.T[advantage.argmax(1)] * (hidden > 0)) @ torso["dense0_weight"]
    for got, expected in [
        (agent.features(OBSERVATIONS), hidden),
        (agent.q_values(OBSERVATIONS), value + advantage),
        (agent.act(OBSERVATIONS), advantage.argmax(1)),
        (agent.streams(OBSERVATIONS).value, value[:, 0]),
        (agent.streams(OBSERVATIONS).advantages, advantage),
        (agent.saliency(OBSERVATIONS), np.abs(slopes)),
    ]:
        np.testing.assert_allclose(got, expected, atol=1e-5)
    assert agent.q_values(OBSERVATIONS[:0]).shape == (0, 2)


def test_mistakes_are_named(cartpole_run):
    with pytest.raises(InputError, match="200, 400, 600"):
        dqn_jax.load(cartpole_run, 5)
    with pytest.raises(InputError, match="seed_0"):
        dqn_jax.load(cartpole_run.parent)
    with pytest.raises(InputError, match=r"\[B, 4\]"):
        dqn_jax.load(cartpole_run).q_values(np.zeros(4))


def test_stored_transitions_obey_cartpoles_physics(cartpole_run):
    sample = dqn_jax.load(cartpole_run).transitions(1000)
    before, after = sample.observations, sample.next_observations
    np.testing.assert_allclose(after[:, 0], before[:, 0] + 0.02 * before[:, 1], atol=1e-6)
    assert ((after[:, 1] > before[:, 1]) == sample.actions).all() and (sample.rewards == 1).all()
    assert ((sample.discounts == 0) == (np.abs(after[:, 2]) > np.radians(12))).all() and (sample.discounts == 0).any()


def test_a_rollout_and_a_hand_driven_policy_agree_with_the_network(tmp_path):
    agent = dqn_jax.load(
        dqn_jax.train(tiny(tmp_path, env="Pendulum-v1", action_values="-2,0,2", frame_stack=2, max_episode_steps=20))
    )
    game = agent.rollout()
    assert len(game.frames) == len(game.rewards) == 20 and (game.actions == game.q_values.argmax(1)).all()
    cos, sin, speed = game.observations[:, 3:].T
    torque = 2 * (game.actions - 1)
    np.testing.assert_allclose(
        game.rewards, -(np.arctan2(sin, cos) ** 2 + 0.1 * speed**2 + 0.001 * torque**2), atol=1e-4
    )

    env = agent.make_env()
    policy = agent.policy(env)
    for seed in range(3):
        previous = observation = env.reset(seed=seed)[0]
        policy.reset()
        for _ in range(20):
            action = policy(observation)
            assert action == 2 * (agent.act([np.r_[previous, observation]]) - 1)
            previous, observation = observation, env.step(action)[0]


def test_evaluate_scores_films_and_shows(cartpole_run, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    flags = [
        f"--run={cartpole_run}",
        "--step=BEST",
        "--episodes=2",
        f"--video={tmp_path}/a.gif",
        "--show_q",
        "--render",
    ]
    evaluate.main(flags)
    row = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert tuple(row) == COLUMNS["evals"] and row["mean"] == row["median"] == (row["min"] + row["max"]) / 2
    assert row["step"] == dqn_jax.load(cartpole_run, "best").step
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.size == (730, 400) and gif.n_frames - 1 in (row["min"], row["max"])


def test_a_gif_holds_every_frame_exactly_at_thirty_a_second(monkeypatch):
    random, gif = np.random.default_rng(0), video.Gif()
    screens = np.zeros((30, 12, 9, 3), np.uint8)
    for frame in range(0, 30, 2):  # so every other frame changes nothing
        screens[frame:, random.integers(12) :, : random.integers(9)] = random.integers(4, size=3) * 85
    assert all(map(gif.add, screens))
    with Image.open(io.BytesIO(gif.encode())) as file:
        frames, delays = zip(
            *((x.convert("RGB"), x.info["duration"]) for x in ImageSequence.Iterator(file)), strict=True
        )
        assert sum(delays) == 1000 and file.info["loop"] == 0
    np.testing.assert_array_equal(frames, screens)
    monkeypatch.setattr(video, "_MAX_BYTES", len(gif.encode()))
    assert not gif.add(screens[0])


def test_the_example_runs(cartpole_run, tmp_path):
    assert "3 checkpoints; 64 transitions" in python(
        [ROOT / "experiments/analyse_run.py"], cartpole_run, tmp_path / "a.png"
    )
    assert Image.open(tmp_path / "a.png").size == (1300, 350)
