"""A run's evaluations, played one after another in a thread, so that a long game does not hold up training."""

import collections
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any, NamedTuple

import jax

from dqn_jax.run import checkpoints, evaluation
from dqn_jax.run.games import Game
from dqn_jax.run.plan import Plan
from dqn_jax.run.seeding import Purpose, env_seeds
from dqn_jax.run.video import Gif
from dqn_jax.run.watch import PATIENCE_WHEN_STOPPING, TICK, Watch


class Request(NamedTuple):
    step: int  # of a checkpoint
    seconds: float


class Result(NamedTuple):
    row: dict[str, Any]
    gif: bytes | None


class Evaluator:
    """Only the training thread calls this. The evaluating thread reads a checkpoint, and writes nothing."""

    def __init__(self, plan: Plan, device: jax.Device, threads: int) -> None:
        self._plan, self._device, self._threads = plan, device, threads
        self.watch = Watch()
        self.pending: collections.deque[Request] = collections.deque()
        self._playing: futures.Future[Result] | None = None  # for the first of `pending`
        self._closed = False

    def submit(self, requests: Iterable[Request]) -> None:
        self.pending.extend(requests)
        self._start_next()

    def results(self, backlog: int, while_waiting: Callable[[], None]) -> Iterator[Result]:
        """Those that are ready, oldest first. Waits while more than `backlog` are pending."""
        while self._playing:
            if self.watch.failure:
                raise self.watch.failure
            if self._playing.done():
                result, self._playing = self._playing.result(), None
                self.pending.popleft()
                self._start_next()
                yield result
            elif len(self.pending) > backlog:
                futures.wait([self._playing], TICK)
                while_waiting()
            else:
                return

    def close(self) -> None:
        self._closed = True
        while self._playing and futures.wait([self._playing], TICK).not_done:
            if self.watch.give_up(PATIENCE_WHEN_STOPPING):
                break

    def _start_next(self) -> None:
        if self.pending and not self._playing:
            self._playing = futures.Future()
            # A daemon, as an executor's thread would keep the process alive while an environment hangs.
            threading.Thread(target=self._work, args=(self.pending[0], self._playing), daemon=True).start()

    def _work(self, request: Request, future: futures.Future[Result]) -> None:
        try:
            with jax.default_device(self._device):
                future.set_result(self._play(request))
        except BaseException as error:  # an environment may even call sys.exit
            future.set_exception(error)

    def _play(self, request: Request) -> Result:
        config, policy = self._plan.manifest.config, self._plan.program.policy
        params = jax.device_put(checkpoints.restore(self._plan.path, request.step))
        gif, size = Gif(config.video_scale), min(config.eval_episodes, evaluation.MAX_ENVS)
        games: list[Game] = []
        while not games or sum(game.length for game in games) < config.eval_min_steps:
            seeds = env_seeds(config.seed, Purpose.EVALUATION, request.step, len(games) + size)[-size:]
            filming = config.video_scale > 0 and not games
            envs = self.watch.make(self._plan.environments, seeds, self._threads, evaluation=True, render=filming)
            for moment in evaluation.play(policy, params, envs, config.eval_episodes, seeds[0]):
                if self._closed:
                    raise futures.CancelledError
                if filming:
                    filming = gif.add(envs.render(), is_last=moment.timestep.last[0])
                games += moment.ended
        return Result(evaluation.summarize(*request, games), gif.encode() if gif.frames else None)
