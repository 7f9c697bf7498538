"""The host loop of one seed, with its periodic duties: logging, evaluating and saving."""

import collections
import contextlib
import itertools
import math
import statistics
import threading
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from etils import epath

from dqn_jax import build
from dqn_jax.agent.update import Totals
from dqn_jax.cadence import Cadence, is_due
from dqn_jax.console import say
from dqn_jax.envs.group import Group
from dqn_jax.errors import RunError
from dqn_jax.run import evaluation, manifest, saves
from dqn_jax.run.folder import Folder
from dqn_jax.run.games import Game, Scorekeeper
from dqn_jax.run.program import Program, is_finite
from dqn_jax.run.seeding import Purpose, env_seeds
from dqn_jax.run.video import Gif
from dqn_jax.run.watch import Watch
from dqn_jax.structs import Array, Tree

_CALLS_PER_LOSS_CHECK = 64
START: dict[str, Any] = {"step": 0, "seconds": 0.0, "logged": (0, 0.0), "recent": [], "logs": {}}


class Plan(NamedTuple):
    """One seed's run, checked and ready to start."""

    path: epath.Path
    manifest: manifest.Manifest
    program: Program
    initial_params: Tree | None


class _Stopped(Exception):
    pass


class Trainer:
    def __init__(self, plan: Plan, device: jax.Device, threads: int, stop: threading.Event) -> None:
        self.plan, self.device, self._stop = plan, device, stop
        self._threads = plan.manifest.config.env_threads or threads
        self.config, self.watch = plan.manifest.config, Watch()
        self.step, self.finished = plan.manifest.saved_step, False
        self.screen: Array | None = None  # for --render; the window takes it and leaves None
        self.recent: collections.deque[tuple[float, float]] = collections.deque(maxlen=100)  # score, learned reward
        self._cadence, self._program = Cadence(self.config), plan.program
        self._cleanup = contextlib.ExitStack()
        self._saved_step: int | None = None  # None until there is a state

    def run(self) -> None:
        """Trains to the end, or until `stop` is set. Whatever happens, a sound state is saved."""
        with jax.default_device(self.device):
            try:
                self._folder = Folder(self.plan.path, self.plan.manifest)
                self._cleanup.callback(self._folder.close)
                if not self._folder.manifest.finished:
                    self._loop(self._begin())
                self.finished = True
            except _Stopped:
                self._save(finished=False)
                say(f"Saved {self.plan.path} at step {self.step:,}. The same command continues it.")
            except Exception:
                self.rescue()
                raise
            finally:
                self.close()

    def rescue(self) -> None:
        """Saves after a failure, if the state is sound; otherwise the previous save stands."""
        if self._saved_step in (None, self.step):
            return
        try:
            with jax.default_device(self.device):
                self._save(finished=False)
            say(f"Saved {self.plan.path} at step {self.step:,} after the failure.")
        except Exception:
            say(f"{self.plan.path} was not saved after the failure; it stands at step {self._saved_step:,}.")

    def close(self) -> None:
        self._state: Any = None  # frees the replay for the next seed
        self._cleanup.close()

    def _begin(self) -> list[Group]:
        """Restores or initialises the state, and makes the environments."""
        save = saves.latest(self.plan.path)
        progress = saves.read_progress(save) if save else START
        self._started = time.monotonic() - progress["seconds"]
        self.step, self._logged = progress["step"], progress["logged"]
        self.recent.extend(progress["recent"])
        state = self._program.init(self.config.seed)
        if save:
            state = saves.restore(save, state)
            say(f"Resuming {self.plan.path} from step {self.step:,}.")
        elif self.plan.initial_params is not None:
            params = jax.tree.map(jnp.array, self.plan.initial_params)
            state = state._replace(learner=self._program.parts.learner.init(params))

        seeds = env_seeds(self.config.seed, Purpose.TRAINING, self.step, self.config.num_envs)
        start = {"step": self.step, "device": self.device.device_kind, "env_seeds": seeds, **manifest.software()}
        self._folder.begin(progress, start)
        self._state, self._saved_step = state, self.step
        self._evaluated = int(max((row["step"] for row in self._folder.logs.evals()), default=0))
        batches = itertools.batched(seeds, self._cadence.group_size)
        return [self._make_envs(batch, render=self.config.render and i == 0) for i, batch in enumerate(batches)]

    def _make_envs(self, seeds: Any, **options: bool) -> Group:
        atari = self.plan.manifest.spec.atari
        return self.watch.make(build.environments, self.config, atari, seeds, threads=self._threads, **options)

    def _loop(self, groups: list[Group]) -> None:
        config, logs = self.config, self._folder.logs
        good_enough = bool(config.eval_every) and config.is_good_enough([row["mean"] for row in logs.evals()])
        turns = itertools.cycle([(envs, Scorekeeper(envs.size)) for envs in groups])
        for calls, (envs, scorekeeper) in enumerate(turns):
            # Duties come first, so that a resumed run makes up for an evaluation that was cut short.
            if calls % _CALLS_PER_LOSS_CHECK == 0 and not math.isfinite(self._state.totals.loss):
                self._check_finite()
            if is_due(config.log_every, self._logged[0], self.step):
                self._log()
            if is_due(config.eval_every, self._evaluated, self.step):
                good_enough = config.is_good_enough([self._evaluate()])
            if is_due(config.checkpoint_every, self._saved_step or 0, self.step) and self.step < config.total_steps:
                self._save(finished=False)
            if logs.is_stale():
                self._folder.flush()
            if self.step >= config.total_steps or good_enough:
                break
            self._stop_if_asked()

            # While the device takes this group's step, the other group's emulators run.
            timestep = envs.recv()
            if config.render and envs is groups[0] and self.screen is None:
                self.screen = envs.render()
            self._state, *results = self._program.step(self._state, timestep, self._cadence.updates_at(self.step))
            self.step += envs.size
            actions, learned_rewards = jax.device_get(results)
            for game in scorekeeper.count(timestep, learned_rewards):
                logs.add("episodes", {"step": self.step, "score": game.score, "length": game.length})
                self.recent.append((game.score, game.learned_reward))
            envs.send(actions)

        if self._logged[0] < self.step:
            self._log()
        if config.eval_every and self._evaluated < self.step:
            self._evaluate()
        self._save(finished=True)
        for envs in groups:
            envs.close()

    def _stop_if_asked(self) -> None:
        if self._stop.is_set():
            raise _Stopped

    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _check_finite(self) -> None:
        if not is_finite(self._state):
            raise RunError(
                f"The loss, the weights or the replay are not finite at step {self.step:,}. Look for NaN in the "
                "observations and rewards, or lower --learning_rate or --reward_scale."
            )

    def mean_of_recent(self, column: int = 0) -> float | None:
        recent = list(self.recent)
        return statistics.fmean(game[column] for game in recent) if recent else None

    def _log(self) -> None:
        self._check_finite()
        totals, seconds, epsilon = (
            jax.device_get(self._state.totals),
            self._seconds(),
            self._program.parts.explorer.epsilon,
        )
        row = {
            "step": self.step,
            "seconds": round(seconds, 3),
            "steps_per_second": round((self.step - self._logged[0]) / (seconds - self._logged[1]), 1),
            "updates": self._cadence.updates_by(self.step),
            "epsilon": round(float(epsilon(self.step)), 6) if epsilon else None,
            "loss": float(totals.loss / totals.updates) if totals.updates else None,
            "q_mean": float(totals.q / totals.updates) if totals.updates else None,
            "score": self.mean_of_recent(0),
            "learned_reward": self.mean_of_recent(1),
        }
        self._folder.logs.add("metrics", row)
        self._folder.logs.plot("train", row, self._state.learner.params)
        self._state, self._logged = self._state._replace(totals=Totals.zeros()), (self.step, seconds)

    def _evaluate(self) -> float:
        self._check_finite()
        config, params = self.config, self._state.learner.params
        gif, size = Gif(config.video_scale), min(config.eval_episodes, evaluation.MAX_ENVS)
        games: list[Game] = []
        while not games or sum(game.length for game in games) < config.eval_min_steps:
            seeds = env_seeds(config.seed, Purpose.EVALUATION, self.step, len(games) + size)[-size:]
            filming = config.video_scale > 0 and not games
            envs = self._make_envs(seeds, evaluation=True, render=filming)
            for moment in evaluation.play(self._program.policy, params, envs, config.eval_episodes, seeds[0]):
                self._stop_if_asked()
                if filming:
                    filming = gif.add(envs.render(), is_last=moment.timestep.last[0])
                games += moment.ended
        row = evaluation.summarize(self.step, self._seconds(), games)
        self._folder.save_weights(self.step, params)
        if len(gif):
            self._folder.save_video(self.step, gif.encode())
        self._folder.logs.add("evals", row)
        self._folder.logs.plot("evaluation", row)
        self._evaluated = self.step
        self._folder.flush()
        self._folder.prune()
        say(f"seed {config.seed}  step {self.step:,}  evaluation {row['mean']:.4g} over {len(games)} games")
        return row["mean"]

    def _save(self, finished: bool) -> None:
        if self.step == 0:
            return
        self._check_finite()
        progress = {"step": self.step, "seconds": self._seconds(), "logged": self._logged, "recent": list(self.recent)}
        self._folder.save_state(self._state, progress, finished)
        self._saved_step = self.step
