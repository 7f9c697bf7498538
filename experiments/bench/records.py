"""Bounds the share of records in presets that take too long to time whole. Prints Markdown.

Each kind of record is timed with the machine to itself and counted as often as the preset makes it. Training is timed
without its emulators, and the saved frames are noise, which does not compress. So each share is an upper bound.
It is too loose for the CPU presets, whose frequent saves are of frames that compress well.
"""

import dataclasses
import itertools
import tempfile
import time

import jax
import numpy as np

from dqn_jax import Config, cli
from dqn_jax.cadence import Cadence
from dqn_jax.envs.backend import DEFAULT_EPISODE_CAP
from dqn_jax.envs.group import blank_timestep
from dqn_jax.run import devices, evaluation, launch, saves
from dqn_jax.run.logs import Logs
from dqn_jax.run.program import is_finite
from dqn_jax.run.video import Gif

PRESETS = ("breakout", "breakout_best", "breakout_classic", "breakout_nature", "breakout_nips", "rainbow")
STRONG_GAME = 2000  # steps; a game of Breakout that scores 300
SHRINK = 20  # of the replay; the time of its save is multiplied back
TIMED_STEPS = 100  # no game of Breakout is shorter


def seconds(function):
    started = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - started


def training(plan):
    """A state, and the seconds per step."""
    config, step = plan.manifest.config, plan.program.step
    cadence, state, times = Cadence(config), plan.program.init(0), []
    timestep = blank_timestep(plan.manifest.spec, cadence.group_size)
    while len(times) < 3 or sum(times[1:]) < 2:
        started = time.perf_counter()
        state, *_ = jax.block_until_ready(step(state, timestep, cadence.updates_at(config.warmup_steps)))
        times.append(time.perf_counter() - started)
    return state, min(times) / cadence.group_size


def evaluating(plan, params):
    """The seconds to start an evaluation, and for a step of all its games with the GIF's frame."""
    config, started = plan.manifest.config, time.perf_counter()
    envs = plan.environments(range(config.eval_episodes), devices.cores(), evaluation=True, render=True)
    moments, gif = evaluation.play(plan.program.policy, params, envs, envs.size, 0), Gif(config.video_scale)
    next(moments)
    start = time.perf_counter() - started
    return start, seconds(
        lambda: [gif.add(envs.render()) for _ in itertools.islice(moments, TIMED_STEPS)]
    ) / TIMED_STEPS


def shares(preset, workdir):
    config = cli.parse([f"--flagfile={preset}.flags", f"--workdir={workdir}"], "", Config).config()
    (plan,) = launch.plan(dataclasses.replace(config, replay_capacity=config.replay_capacity // SHRINK))
    state, per_step = training(plan)
    start, per_moment = evaluating(plan, jax.device_put(jax.device_get(state.learner.params)))
    logs = Logs(plan.path, {})
    log = seconds(lambda: (is_finite(state), logs.plot("train", {"step": 1}, state.learner.params), logs.flush()))
    noise = np.random.default_rng(0).integers(256, size=state.ring.slots.frame.shape, dtype=np.uint8)
    ring = state.ring._replace(slots=state.ring.slots._replace(frame=jax.device_put(noise)))
    save = SHRINK * seconds(lambda: saves.write(plan.path, state._replace(ring=ring), {"step": len(noise)}))
    for length in (STRONG_GAME, config.max_episode_steps or DEFAULT_EPISODE_CAP):
        rounds = max(1, -(-config.eval_min_steps // (length * config.eval_episodes)))
        games = rounds * (start + length * per_moment)
        records = games / config.eval_every + log / config.log_every + save / config.checkpoint_every
        yield f"{records / (records + per_step):.1%}"


print(f"| Preset | Games of {STRONG_GAME:,} steps | Every game runs to the cap |\n| --- | --- | --- |")
for preset in PRESETS:
    with tempfile.TemporaryDirectory() as workdir:
        print(f"| `{preset}.flags` | {' | '.join(shares(preset, workdir))} |", flush=True)
