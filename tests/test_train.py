"""Whole runs: the folder, scores and evaluation."""

import json
import os
import pty
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from helpers import assert_clean_logs, assert_same, finish, saved_state, start, tensorboard_steps, tiny, tiny_flags
from PIL import Image
from tasks import Constant

import dqn_jax
from dqn_jax import InputError, build, cli
from dqn_jax.run import evaluation, video


def test_breakout_from_the_command_line(tmp_path):
    small = ["--total_steps=1200", "--warmup_steps=1000", "--num_envs=4", "--batch_size=4", "--replay_capacity=2000"]
    out, err = finish(
        start("main", "--flagfile=breakout.flags", *small, "--eval_episodes=2", "--video_scale=2", cwd=tmp_path)
    )
    run = tmp_path / "runs/breakout/seed_0"
    assert out == f"{run}\n" and "cpu" in err and "GB" in err and "\r" not in err and "Warn" not in err
    assert (run / "episodes.csv").read_text().startswith("step,score,length\n")
    assert (run / "evals.csv").read_text().startswith("step,seconds,episodes,mean,median,stdev,min,max,capped\n1200,")
    assert dqn_jax.table(run, "episodes").length.min() > 100  # whole games of five lives
    row = json.loads((run / "metrics.jsonl").read_text())
    assert (row["step"], row["updates"]) == (1200, 6) and row["score"] == dqn_jax.table(run, "episodes").score.mean()
    with Image.open(run / "videos/1200.gif") as gif:
        assert (
            gif.size == (320, 420)
            and gif.n_frames > 50
            and (200, 72, 72) in [c for _, c in gif.convert("RGB").getcolors()]
        )
    assert tensorboard_steps(run, "weights/torso/conv0_kernel") == [1200]
    manifest = json.loads((run / "manifest.json").read_text())
    assert manifest["format_version"] == 1 and manifest["protocol"]["sticky_actions"] == 0
    assert manifest["starts"][0]["packages"]["envpool"] and len(manifest["starts"][0]["env_seeds"]) == 4

    agent = dqn_jax.load(run, "best")
    game = agent.rollout()
    assert game.frames.shape[1:] == (210, 160, 3) and game.observations.shape[1:] == (4, 84, 84)
    np.testing.assert_allclose(agent.q_values(game.observations[:3]), game.q_values[:3], atol=1e-5)
    assert agent.saliency(game.observations[:1]).any()
    with pytest.raises(InputError, match="uint8"):
        agent.q_values(game.observations[:1] / 255)
    env = agent.make_env()
    (observation, info), policy, over = env.reset(seed=0), agent.policy(env), False
    for _ in range(1500):
        observation, _, over, _, info = env.step(policy(observation, info))
        if over:
            break
    assert over  # so FIRE was pressed after each lost life


def test_a_terminal_gets_a_bar(tmp_path):
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "dqn_jax.main", *tiny_flags(tmp_path)]
    subprocess.run(["sh", "-c", 'stty cols 100 rows 30 <&2; exec "$@"', "sh", *command], stderr=writer, check=True)
    os.set_blocking(reader, False)
    shown = b"".join(iter(open(reader, "rb", buffering=0).read, None)).decode()  # noqa: SIM115
    assert "100%|" in shown and "score" in shown and "steps/s" in shown and "left" in shown


def test_render_draws_a_training_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown, show = [], video.Window.show
    monkeypatch.setattr(video.Window, "show", lambda self, screen: shown.append(screen) or show(self, screen))
    dqn_jax.train(tiny(tmp_path, render=True))
    assert (400, 600, 3) in [screen.shape for screen in shown if screen is not None]


def test_a_dry_run_warns_of_hours_and_writes_nothing(tmp_path, capsys):
    dqn_jax.train(
        cli.parse(
            ["--flagfile=breakout.flags", f"--workdir={tmp_path}", "--dry_run", "--replay_capacity=1e5"],
            "",
            dqn_jax.Config,
        ).config()
    )
    out, err = capsys.readouterr()
    assert "--batch_size=256" in out and "# updates: 310,000" in out
    assert "hours" in err and "breakout_cpu.flags" in err and not list(tmp_path.iterdir())


def test_evaluating_and_saving_do_not_change_training(cartpole_run, tmp_path):
    assert_same(saved_state(dqn_jax.train(tiny(tmp_path, deterministic=True))), saved_state(cartpole_run))
    assert dqn_jax.steps(cartpole_run) == [200, 400, 600] and dqn_jax.steps(tmp_path / "seed_0") == [600]
    assert_clean_logs(cartpole_run)


def test_config_flags_repeats_the_run(cartpole_run, tmp_path):
    workdir = tmp_path / "my runs #1 100% it's"
    config = cli.parse([f"--flagfile={cartpole_run}/config.flags", f"--workdir={workdir}"], "", dqn_jax.Config).config()
    run = dqn_jax.train(config)
    assert_same(saved_state(run), saved_state(cartpole_run))
    assert dqn_jax.table(run, "evals")["mean"].equals(dqn_jax.table(cartpole_run, "evals")["mean"])
    assert cli.parse([f"--flagfile={run}/config.flags"], "", dqn_jax.Config).config() == config


def test_scores_are_raw_and_rewards_are_clipped_then_scaled(tmp_path):
    run = dqn_jax.train(tiny(tmp_path, env="tasks:SevenFour-v0", clip_rewards=True, reward_scale=0.5, eval_every=600))
    assert set(dqn_jax.table(run, "episodes").score) == set(dqn_jax.table(run, "evals")["mean"]) == {11}
    assert dqn_jax.table(run)[["score", "learned_reward"]].iloc[-1].tolist() == [11, 1]
    assert set(dqn_jax.load(run).transitions(100).rewards) == {0.5}


def test_a_shaped_reward_changes_behaviour_but_not_the_scoring(tmp_path):
    def score(name, **flags):
        run = dqn_jax.train(
            tiny(
                tmp_path / name,
                env="tasks:Chain-v0",
                total_steps=3000,
                discount=0.9,
                epsilon=1,
                eval_every=3000,
                **flags,
            )
        )
        return dqn_jax.table(run, "evals")["mean"].iloc[-1]

    assert (score("plain"), score("shaped", reward_fn="tasks:first_action_pays")) == (1, 0.5)


class ShortOrLong(Constant):
    def reset(self, *, seed=None, options=None):
        self.length = seed or self.length
        return super().reset()

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, self.time == self.length, False, {}


@pytest.mark.parametrize(("cap", "mean", "capped"), [(0, 505, 0), (50, 30, 4)])
def test_evaluation_does_not_favour_short_games(cap, mean, capped, monkeypatch):
    monkeypatch.setitem(
        gymnasium.registry, "ShortOrLong-v0", gymnasium.envs.registration.EnvSpec("ShortOrLong-v0", ShortOrLong)
    )
    config = dqn_jax.Config(env="ShortOrLong-v0", env_backend="gymnasium", network="mlp", max_episode_steps=cap)
    envs = build.environments(config, False, [10, 1000, 10, 1000], evaluation=True)
    policy = build.policy(config, envs.spec, "cpu", 0)
    params = policy.network.init(np.zeros(2, np.uint32), np.zeros((1, 1)), ())["params"]
    row = evaluation.summarize(
        0, 0, [game for moment in evaluation.play(policy, params, envs, 8, 0) for game in moment.ended]
    )
    assert (row["episodes"], row["mean"], row["capped"]) == (8, mean, capped)


def test_evaluation_fills_its_steps_and_stops_the_run_at_the_score(tmp_path, capsys):
    config = tiny(tmp_path, env="tasks:Timeout-v0", eval_every=200, eval_min_steps=25, stop_at_score=5)
    run = dqn_jax.train(config)
    assert dqn_jax.table(run, "evals")[["step", "episodes"]].to_numpy().tolist() == [[200, 6]]
    dqn_jax.train(config)
    assert "finished at step 200" in capsys.readouterr().err


def test_init_from_takes_the_weights_or_names_the_mismatch(cartpole_run, tmp_path):
    source = cartpole_run / "checkpoints/400"
    run = dqn_jax.train(tiny(tmp_path / "a", init_from=source, checkpoint_every=50, total_steps=120, seed=1))
    assert_same(dqn_jax.load(run, 50).params, dqn_jax.load(cartpole_run, 400).params)
    with pytest.raises(InputError, match=r"\(16, 2\) there and \(9, 2\) here"):
        dqn_jax.train(tiny(tmp_path / "b", init_from=cartpole_run, hidden_sizes=9))
