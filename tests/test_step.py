"""The jitted step as a plain function, and what it learns on problems with known answers."""

import contextlib
import dataclasses

import jax
import numpy as np
import pytest
from helpers import ROOT, saved_state, tiny

import dqn_jax
from dqn_jax import Config, build, cli, flagfiles, step
from dqn_jax.cadence import Cadence
from dqn_jax.envs.group import blank_timestep
from dqn_jax.replay import windows
from dqn_jax.resolve import resolve
from dqn_jax.run.program import Program, size_in_bytes
from dqn_jax.structs import Spec

ATARI = Spec((1, 84, 84), "uint8", 4, atari=True)
REPLAYS = ["uniform", "prioritized", "episodic", "prioritized_episodic"]
SETTLED = {
    **{"discount": 0.9, "epsilon": 1, "total_steps": 6000, "replay_capacity": 2000, "batch_size": 32, "num_envs": 16},
    **{"steps_per_update": 1, "learning_rate": 5e-3, "final_learning_rate": 0, "sequences": 16, "sequence_length": 4},
    "log_every": 0,
}


@pytest.mark.parametrize(("env", "q"), [("Timeout", 10), ("Terminal", 1)])
def test_a_time_limit_is_not_a_termination(tmp_path, env, q):
    run = dqn_jax.train(tiny(tmp_path, env=f"tasks:{env}-v0", **SETTLED))
    np.testing.assert_allclose(dqn_jax.load(run).q_values([[1]]), q, rtol=0.02)


@pytest.mark.parametrize("replay", REPLAYS)
def test_each_replay_finds_the_known_q_values(tmp_path, replay):
    run = dqn_jax.train(tiny(tmp_path, env="tasks:Chain-v0", replay=replay, **SETTLED))
    np.testing.assert_allclose(
        dqn_jax.load(run).q_values(np.eye(4)[:3]), [[0.5, 0.81], [0.5, 0.9], [0.5, 1]], rtol=0.05
    )


@pytest.mark.parametrize("head", ["c51", "quantile"])
def test_a_distributional_head_finds_the_known_distribution(tmp_path, head):
    flags = {"head": head, "atoms": 21, "min_return": 0, "max_return": 20, "learning_rate": 0.03}
    agent = dqn_jax.load(dqn_jax.train(tiny(tmp_path, env="tasks:Gamble-v0", **SETTLED | flags)))
    returns, probabilities = (array[0] for array in agent.distribution([[1]]))
    np.testing.assert_allclose(agent.q_values([[1]]), [[5, 10]], atol=1)
    np.testing.assert_allclose(np.sum(probabilities * (abs(returns - 5) < 1), axis=1), [1, 0], atol=0.06)
    np.testing.assert_allclose(np.sum(probabilities * (returns > 15), axis=1), [0, 0.5], atol=0.08)


def test_noise_alone_explores_and_its_scales_are_learned(tmp_path):
    """The first action pays at once, so an agent that never tries the other stays with it."""
    run = dqn_jax.train(tiny(tmp_path, env="tasks:Chain-v0", noisy=1, **SETTLED | {"epsilon": 0}))
    agent = dqn_jax.load(run)
    assert set(dqn_jax.table(run, "episodes").score[:200]) == {0.5, 1}
    assert agent.act(np.eye(4)[:3]).tolist() == [1, 1, 1]
    assert abs(agent.params["noise"]["head"]["value"]["bias"]) < 0.1  # from 0.25


def test_a_loss_from_outside_the_package_finds_its_own_fixed_point(tmp_path):
    """The 0.6-expectile of an even chance of 0 or 20 is 12."""
    flags = {"loss_fn": f"{ROOT}/experiments/expectile_loss.py:expectile", "learning_rate": 0.03}
    agent = dqn_jax.load(dqn_jax.train(tiny(tmp_path, env="tasks:Gamble-v0", **SETTLED | flags)))
    np.testing.assert_allclose(agent.q_values([[1]]), [[5, 12]], atol=0.8)


def test_naf_finds_the_known_optimum(tmp_path):
    agent = dqn_jax.load(dqn_jax.train(tiny(tmp_path, env="tasks:Aim-v0", head="naf", **SETTLED)))
    np.testing.assert_allclose(agent.act([[1]]), [[0.5, -1]], atol=0.03)
    np.testing.assert_allclose(agent.q_values([[1], [1]], [[0.5, -1], [1.5, 0]]), [1, -1], rtol=0.05)


@pytest.mark.parametrize(
    ("core", "replay"), [("none", "episodic"), ("gru", "episodic"), ("lstm", "prioritized_episodic")]
)
def test_only_a_recurrent_agent_recalls_the_cue(tmp_path, core, replay):
    flags = SETTLED | {
        "total_steps": 3000,
        "sequence_length": 6,
        "eval_every": 3000,
        "eval_episodes": 100,
        "core_size": 16,
    }
    run = dqn_jax.train(tiny(tmp_path, env="tasks:Recall-v0", core=core, replay=replay, **flags))
    score = dqn_jax.table(run, "evals")["mean"].iloc[-1]
    assert abs(score) < 0.4 if core == "none" else score == 1


@pytest.mark.parametrize("steps_per_update", [4, 0.5, 3])
@pytest.mark.parametrize("num_envs", [1, 7, 64])
def test_cadence_does_not_depend_on_the_number_of_environments(num_envs, steps_per_update):
    cadence = Cadence(Config(num_envs=num_envs, warmup_steps=448, steps_per_update=steps_per_update))
    counts = [cadence.updates_at(step) for step in range(0, 4480, cadence.group_size)]
    assert sum(counts) == (4480 - 448) // steps_per_update
    assert len(set(counts)) <= 3  # each is compiled once


@pytest.mark.parametrize("num_envs", [1, 7, 64])
def test_updates_target_moves_and_epsilon_follow_steps(tmp_path, num_envs, monkeypatch):
    traces, real = [], step.step
    monkeypatch.setattr(step, "step", lambda *args: traces.append(args[-1]) or real(*args))
    flags = {
        "total_steps": 1344,
        "warmup_steps": 448,
        "log_every": 448,
        "epsilon": "0:1,1792:0",
        "checkpoint_every": 896,
    }
    run = dqn_jax.train(tiny(tmp_path, num_envs=num_envs, target_period=896, steps_per_update=4, **flags))

    metrics, state = dqn_jax.table(run), saved_state(run)
    assert metrics[["step", "updates", "epsilon"]].to_numpy().tolist() == [
        [448, 0, 0.75],
        [896, 112, 0.5],
        [1344, 224, 0.25],
    ]
    assert state["learner.optimizer.1.0.count"] == 224
    at_move = dqn_jax.load(run, 896).params["torso"]["dense0_weight"]
    np.testing.assert_array_equal(state["learner.target_params.torso.dense0_weight"], at_move)
    assert len(traces) == len(set(traces)) <= 3


@pytest.mark.parametrize("replay", ["uniform", "prioritized_episodic"])
def test_the_replay_is_updated_in_place(replay):
    def memory(capacity):
        config = Config(network="nips", frame_stack=4, replay=replay, replay_capacity=capacity, sequence_length=4)
        program = Program(config, ATARI, "cpu")
        analysis = program.step.lower(program.shapes, blank_timestep(ATARI, 8), 2).compile().memory_analysis()
        assert analysis.alias_size_in_bytes >= size_in_bytes((program.shapes.ring, program.shapes.sampler))
        return analysis.temp_size_in_bytes

    assert memory(1_000_000) - memory(10_000) < 200_000


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--replay=prioritized_episodic", "--core=lstm", "--layer_norm"],
        ["--flagfile=rainbow.flags"],
        ["--flagfile=breakout_best.flags"],
    ],
)
def test_the_step_lowers_for_accelerators(platform, flags):
    config, spec = resolve(cli.parse(["--flagfile=breakout.flags", *flags], "", Config).config())
    program = Program(config, spec, platform)
    text = jax.export.export(program.step, platforms=[platform])(
        program.shapes, blank_timestep(spec, Cadence(config).group_size), 2
    ).mlir_module()
    assert "stablehlo.convolution" in text and "bf16" in text and f"{config.replay_capacity}x7056xui8" in text
    assert "optimization_barrier" not in text and "callback" not in text


@pytest.mark.parametrize("preset", flagfiles.presets())
def test_each_preset_traces_and_keeps_the_states_types(preset):
    config, spec = resolve(cli.parse([f"--flagfile={preset}"], "", Config).config())
    program = Program(config, spec, "cpu")
    after, *_ = program.step.eval_shape(program.shapes, blank_timestep(spec, Cadence(config).group_size), 1)
    assert after == program.shapes
    assert resolve(config) == (config, spec)


def test_learner_and_actors_see_the_same_stacks_on_breakout():
    """Across lost lives, game overs and time-outs; the oracle is a plain list of frames."""
    config, spec = resolve(
        Config(network="nips", num_envs=2, replay_capacity=1000, max_episode_steps=170, frame_size=36)
    )
    config = dataclasses.replace(config, epsilon=1)
    program, seen, history = Program(config, spec, "cpu"), [], [[], []]
    state, events = program.init(0), set()
    with contextlib.closing(build.environments(config, True, [1, 2])) as envs:
        timestep = envs.recv()
        policy = program.policy.init(timestep.observation, 0)
        for _ in range(480):
            state, actions, _ = program.step(state, timestep, 0)
            policy, decision = program.policy.act(state.learner.params, policy, timestep.observation, timestep.first)
            for env, frame in enumerate(timestep.observation[:, 0]):
                history[env] = [frame] * 4 if timestep.first[env] else [*history[env][1:], frame]
                events.add((timestep.terminal[env], timestep.last[env]))
                seen.append(np.stack(history[env]))
            np.testing.assert_array_equal(decision.observation, seen[-2:])
            np.testing.assert_array_equal(windows.newest_stacks(program.parts.window.frames, state.ring, 2), seen[-2:])
            envs.send(np.asarray(actions))
            timestep = envs.recv()
    assert len(events) == 4
    np.testing.assert_array_equal(program.parts.window.gather(state.ring, np.arange(950)).inputs.o_tm1, seen[:950])
