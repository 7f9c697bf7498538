import contextlib
import dataclasses

import jax
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from helpers import ROOT, tiny

import dqn_jax
from dqn_jax import Config, InputError, build
from dqn_jax.envs import actions, atari, names, observations
from dqn_jax.resolve import resolve
from dqn_jax.run.games import Scorekeeper
from dqn_jax.run.seeding import Purpose, env_seeds


def play(steps, action=0, seeds=(1,), evaluation=False, **flags):
    """Environment 0's timesteps, as one timestep of arrays over time."""
    config, spec = resolve(Config(**flags))
    timesteps = []
    with contextlib.closing(build.environments(config, spec.atari, seeds, evaluation=evaluation)) as envs:
        for t in range(steps):
            timesteps.append(envs.recv())
            envs.send(np.full(len(seeds), action(t) if callable(action) else action, np.int32))
        envs.recv()
    return jax.tree.map(lambda *rows: np.stack(rows)[:, 0], *timesteps)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("breakout", ("Breakout", "envpool", True, 0)),
        ("Breakout-v5", ("Breakout", "envpool", True, 0)),
        ("BreakoutNoFrameskip-v4", ("Breakout", "envpool", True, 0)),
        ("ALE/Breakout-v5", ("Breakout", "envpool", True, 0.25)),
        ("space_invaders", ("SpaceInvaders", "envpool", True, 0)),
        ("cartpole-V1", ("CartPole-v1", "envpool", False, 0)),
        ("tasks:chain-v0", ("tasks:Chain-v0", "gymnasium", False, 0)),
    ],
)
def test_names(text, expected):
    assert names.find(text, "auto") == expected


def test_flags_override_the_name():
    assert resolve(Config(env="ALE/Pong-v5", sticky_actions=0))[0].sticky_actions == 0


def test_no_two_environments_share_a_seed():
    seeds = [
        s for run in range(10) for purpose in Purpose for step in (0, 5000) for s in env_seeds(run, purpose, step, 128)
    ]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize("backend", ["envpool", "gymnasium"])
def test_a_game_of_breakout(backend):
    """Doing nothing loses five lives if FIRE is pressed, and waits until the cap if not."""
    game = play(200, env_backend=backend)
    over = game.last.argmax()
    assert game.terminated[over] and game.first[over + 1] and game.first[: over + 1].sum() == 1
    lost = np.flatnonzero(game.terminal[: over + 1])
    assert len(lost) == 5 and game.extras["lives"][lost].tolist() == [4, 3, 2, 1, 0]
    assert np.flatnonzero(game.action[: over + 1]).tolist() == [1, *(lost[:-1] + 1)]

    waiting = play(80, env_backend=backend, auto_fire=False, max_episode_steps=70)
    assert np.flatnonzero(waiting.last).tolist() == [70] and not waiting.terminal.any()
    assert (
        play(100, env_backend=backend, auto_fire=False, evaluation=True, life_loss_terminal=False).extras["lives"][-1]
        < 4
    )


@pytest.mark.parametrize("game", ["Breakout", "AirRaid"])
def test_both_backends_show_the_same_pictures(game):
    """AirRaid's screen has 250 rows."""
    ours, theirs = (
        play(20, lambda t: 2 + t // 5 % 2, env=game, env_backend=name, noop_max=1) for name in ("envpool", "gymnasium")
    )
    assert np.abs(ours.observation.astype(int) - theirs.observation).max() <= 1


def test_odd_games_are_known_for_what_they_are():
    assert [atari.has_fire(game) for game in ("Breakout", "Freeway", "Backgammon")] == [True, False, False]
    assert resolve(Config(env="TicTacToe3d", env_backend="gymnasium"))[1].frame_shape == (1, 84, 84)


def test_closing_ends_the_emulators_threads():
    envs = build.environments(resolve(Config(env="CartPole-v1"))[0], False, range(8), threads=8)
    envs.recv()
    before = psutil.Process().num_threads()
    envs.close()
    assert psutil.Process().num_threads() <= before - 8


def test_the_classic_crop_takes_the_nearest_pixels():
    screens = np.random.default_rng(0).integers(256, size=(1, 1, 210, 160), dtype=np.uint8)
    frame = observations.Framing(84, (34, 194), nearest=True).cut(screens)[0, 0]
    assert all(frame[i, j] == screens[0, 0, 34 + int(i * 160 / 84), int(j * 160 / 84)] for i, j in np.ndindex(84, 84))
    assert observations.Framing(84, (34, 194)).screen == (110, 84)


@pytest.mark.parametrize("frame_skip", [1, 2, 4])
def test_a_moving_paddle_leaves_no_trail(frame_skip):
    frames = play(80 // frame_skip, 3, frame_skip=frame_skip, auto_fire=False, noop_max=1).observation
    assert (frames[-1, 0, 76, 20:70] == 0).all() and frames[0, 0, 76, 20:70].any()


@pytest.mark.parametrize("backend", ["envpool", "gymnasium"])
def test_action_repeat_sums_rewards_and_stops_at_the_end(backend):
    single, repeated = (play(40, 1, (3, 4, 5), env="CartPole-v1", env_backend=backend, frame_skip=n) for n in (1, 4))
    length = single.last.argmax()
    end = repeated.last.argmax()
    assert end == -(-length // 4) and repeated.reward[1 : end + 1].sum() == length and repeated.first[end + 1]
    np.testing.assert_array_equal(repeated.observation[[1, end]], single.observation[[4, length]])
    assert np.abs(repeated.observation[end + 1]).max() <= 0.05  # a fresh start, not four steps on


def test_observations_become_frames():
    framing = observations.Framing(16)
    mixed = spaces.Dict(a=spaces.Discrete(3, start=5), b=spaces.Box(0, 255, (1,), np.uint8))
    batch = {"a": np.array([6]), "b": np.array([[51]], np.uint8)}
    np.testing.assert_allclose(observations.encoder(mixed, framing).encode(batch), [[0, 1, 0, 0.2]])
    picture = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    halved = picture.reshape(2, 16, 2, 16, 2, 3).mean((2, 4)).transpose(0, 3, 1, 2)
    for batch in (picture, picture.transpose(0, 3, 1, 2), picture[..., 0]):
        frames = observations.encoder(spaces.Box(0, 255, batch.shape[1:], np.uint8), framing).encode(batch)
        np.testing.assert_allclose(frames, halved[:, : frames.shape[1]], atol=0.51)


def test_listed_values_reach_the_bounds():
    decoder = actions.decoder(spaces.Box(-2, 2, (2,)), (-2, 2))
    assert decoder.decode(np.arange(4)).tolist() == [[-2, -2], [-2, 2], [2, -2], [2, 2]]


@pytest.mark.parametrize(
    "flags",
    [
        {"env": "tasks:Colour-v0", "network": "nips", "frame_size": 24, "frame_stack": 2},
        {"env": "tasks:Mixed-v0", "action_values": "-1,1", "frame_stack": 3, "frame_skip": 2},
        {"env": "tasks:Mixed-v0", "head": "naf", "core": "gru", "replay": "prioritized_episodic", "n_step": 2},
        {"env": "FrozenLake-v1", "max_episode_steps": 6},
    ],
)
def test_other_spaces_train_and_play(tmp_path, flags):
    agent = dqn_jax.load(dqn_jax.train(tiny(tmp_path, total_steps=160, **flags)))
    assert np.isfinite(dqn_jax.table(agent.run).loss.iloc[-1])
    env = agent.make_env()
    assert env.action_space.contains(agent.policy(env)(env.reset(seed=0)[0]))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"env": "Brekout"}, "Did you mean Breakout"),
        ({"env": "nowhere:X-v0"}, "cannot import nowhere"),
        ({"env": "tasks:Words-v0"}, "observation space .* not supported"),
        ({"env": "tasks:Buttons-v0"}, "action space .* not supported"),
        ({"env": "tasks:Unbounded-v0", "head": "naf"}, "bounded"),
        ({"env": "Pendulum-v1"}, "--action_values.*--head=naf"),
        ({"env": "Pendulum-v1", "action_values": "0,3"}, "within the action space"),
        ({"env": "Pendulum-v1", "head": "naf", "dueling": True}, "--dueling"),
        ({"head": "naf"}, "needs continuous"),
        ({"network": "nature"}, "needs pictures"),
        ({"core": "gru"}, "--replay=episodic"),
        ({"sticky_actions": 0.25}, "for Atari"),
        ({"env": "Pong", "frame_size": 35}, "at least 36"),
        ({"replay_capacity": 4, "n_step": 3}, "at least 16"),
        ({"warmup_steps": 600}, "600 steps"),
        ({"env": "Pong", "replay_capacity": 10**9}, r"needs 7,0\d\d.\d\d GB .* are free .* --replay_capacity"),
        ({"reward_fn": "tasks:first_action_pay"}, "Did you mean first_action_pays"),
        ({"reward_fn": "numpy:size"}, "one reward per environment"),
        ({"reward_fn": f"{ROOT}/experiments/pong_rally.py:rally"}, "ram"),
        ({"loss_fn": "tasks:first_action_pays"}, r"function .* of \(head, estimates, transition\)"),
        ({"loss_fn": "expectile_loss.py:expectile", "munchausen": 0.9}, "--munchausen=0"),
        ({"head": "c51", "loss": "squared"}, "its own loss"),
        ({"head": "c51", "min_return": 10}, "below --max_return"),
        ({"env": "Pendulum-v1", "head": "naf", "munchausen": 0.9}, "drop --munchausen"),
        ({"motion_gain": 8}, "for convolutions"),
        ({"env": "Pong", "motion_gain": 8, "frame_stack": 1}, "--frame_stack of at least 2"),
        ({"init_from": "nowhere"}, "not a run"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        dqn_jax.train(tiny(tmp_path / "run", **flags))
    assert not list(tmp_path.iterdir())


def test_the_rally_reward_pays_only_while_the_ball_moves():
    game = play(300, env="Pong")
    config = dataclasses.replace(resolve(Config(env="Pong"))[0], reward_fn=f"{ROOT}/experiments/pong_rally.py:rally")
    learned = np.asarray(build.reward(config)(game))
    assert ((learned == -1) == (game.reward != 0)).all() and (learned == -1).sum() >= 3
    ball_visible = (np.diff(game.observation[:, 0, 15:76, 14:70].astype(int), axis=0) != 0).any(axis=(1, 2))
    assert np.mean(ball_visible == (learned[1:] > 0)) > 0.75 and 0.3 < np.mean(learned > 0) < 0.9


def test_lives_and_time_outs_give_whole_games():
    """Three lives of 10, then two games that time out."""
    blank, keeper, games = play(1, env="CartPole-v1"), Scorekeeper(1), []
    rows = [
        (0, 1, 0, 0),
        (10, 0, 1, 0),
        (10, 0, 1, 0),
        (10, 0, 1, 1),
        (0, 1, 0, 0),
        (2, 0, 0, 1),
        (0, 1, 0, 0),
        (3, 0, 0, 1),
    ]
    for reward, *switches in rows:
        first, terminal, last = np.array(switches, bool)[:, None]
        games += keeper.count(
            blank._replace(
                reward=np.array([reward]), first=first, terminal=terminal, terminated=terminal & last, last=last
            )
        )
    assert [(game.score, game.length, game.capped) for game in games] == [(30, 3, False), (2, 1, True), (3, 1, True)]
