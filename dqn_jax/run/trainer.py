"""The host loop of one seed, with its periodic duties: logging, evaluating and saving."""

import collections
import contextlib
import itertools
import math
import statistics
import threading
import time
from typing import Any

import jax
import jax.numpy as jnp

from dqn_jax.agent.update import Totals
from dqn_jax.cadence import Cadence, is_due
from dqn_jax.console import say
from dqn_jax.envs.group import Group
from dqn_jax.errors import RunError
from dqn_jax.run import checkpoints, devices, manifest, saves
from dqn_jax.run.evaluator import Evaluator, Request
from dqn_jax.run.folder import Folder
from dqn_jax.run.games import Scorekeeper
from dqn_jax.run.plan import Plan
from dqn_jax.run.program import is_finite
from dqn_jax.run.seeding import Purpose, env_seeds
from dqn_jax.run.watch import Watch
from dqn_jax.structs import Array

_CALLS_PER_LOSS_CHECK = 64
_MOST_PENDING_EVALUATIONS = 8  # their checkpoints are exempt from retention
START: dict[str, Any] = {"step": 0, "seconds": 0.0, "logged": (0, 0.0), "recent": [], "evaluating": [], "logs": {}}


class _Stopped(Exception):
    pass


class Trainer:
    def __init__(self, plan: Plan, device: jax.Device, threads: int, stop: threading.Event) -> None:
        self.plan, self.device, self._stop = plan, device, stop
        self._threads = threads
        self.config, self.watch = plan.manifest.config, Watch()
        self.evaluator = Evaluator(plan, device, self._threads)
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
                self._cleanup.callback(self.evaluator.close)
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
        progress = START | (saves.read_progress(save) if save else {})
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
        kept = checkpoints.steps(self.plan.path)  # the user may have deleted some
        self.evaluator.submit(Request(step, seconds) for step, seconds in progress["evaluating"] if step in kept)
        logged = (int(row["step"]) for row in self._folder.logs.evals())
        self._evaluated = max([0, *logged, *self._pending_steps()])
        return [
            self.watch.make(self.plan.environments, batch, self._threads, render=self.config.render and i == 0)
            for i, batch in enumerate(itertools.batched(seeds, self._cadence.group_size))
        ]

    def _loop(self, groups: list[Group]) -> None:
        config, logs = self.config, self._folder.logs
        # The step at which a run stops must not depend on how fast its evaluations are.
        backlog = _MOST_PENDING_EVALUATIONS if config.stop_at_score is None else 0
        self._good_enough = bool(config.eval_every) and config.is_good_enough([row["mean"] for row in logs.evals()])
        turns = itertools.cycle([(envs, Scorekeeper(envs.size)) for envs in groups])
        for calls, (envs, scorekeeper) in enumerate(turns):
            if calls % _CALLS_PER_LOSS_CHECK == 0 and not math.isfinite(self._state.totals.loss):
                self._check_finite()
            if is_due(config.log_every, self._logged[0], self.step):
                self._log()
            if is_due(config.eval_every, self._evaluated, self.step):
                self._request_evaluation()
            self._record_evaluations(backlog)
            if self.step >= config.total_steps or self._good_enough:
                break
            if is_due(config.checkpoint_every, self._saved_step or 0, self.step):
                self._save(finished=False)
            if logs.is_stale():
                self._folder.flush()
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
            self._request_evaluation()
        self._record_evaluations(backlog=0)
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
        totals, seconds = jax.device_get(self._state.totals), self._seconds()
        epsilon = self._program.parts.explorer.epsilon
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

    def _request_evaluation(self) -> None:
        self._check_finite()
        self._folder.save_weights(self.step, self._state.learner.params)
        self.evaluator.submit([Request(self.step, self._seconds())])
        self._evaluated = self.step

    def _record_evaluations(self, backlog: int) -> None:
        for result in self.evaluator.results(backlog, while_waiting=self._stop_if_asked):
            row = result.row
            if result.gif:
                self._folder.save_video(row["step"], result.gif)
            self._folder.logs.add("evals", row)
            self._folder.logs.plot("evaluation", row)
            self._folder.flush()
            self._folder.prune(self._pending_steps())
            self._good_enough |= self.config.is_good_enough([row["mean"]])
            mean = f"{row['mean']:.4g} over {row['episodes']} games"
            say(f"seed {self.config.seed}  step {row['step']:,}  evaluation {mean}")

    def _pending_steps(self) -> list[int]:
        return [request.step for request in self.evaluator.pending]

    def _save(self, finished: bool) -> None:
        if self.step == 0:
            return
        self._check_finite()
        progress = {"step": self.step, "seconds": self._seconds(), "logged": self._logged, "recent": list(self.recent)}
        self._folder.save_state(self._state, progress | {"evaluating": list(self.evaluator.pending)}, finished)
        self._saved_step = self.step
        devices.release_freed_memory()
