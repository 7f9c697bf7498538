"""Runs each seed's trainer in a thread. The calling thread takes signals, watches environments, and draws."""

import collections
import contextlib
import signal
import statistics
import threading
import time
import traceback
from collections.abc import Callable, Iterator

import jax

from dqn_jax.console import say
from dqn_jax.errors import InputError, Interrupted, RunError
from dqn_jax.run import devices
from dqn_jax.run.plan import Plan
from dqn_jax.run.progress import Progress
from dqn_jax.run.trainer import Trainer
from dqn_jax.run.video import Window
from dqn_jax.run.watch import PATIENCE_WHEN_STOPPING, TICK, Abandoned


class Supervisor:
    def __init__(self, plans: list[Plan], places: list[jax.Device], window: Window | None) -> None:
        self._waiting, self._free, self._window = collections.deque(plans), collections.deque(places), window
        self._threads_each = devices.emulator_threads(plans[0].manifest.config, places)
        self._total = sum(plan.manifest.config.total_steps for plan in plans)
        self._trainers: list[Trainer] = []
        self._running: dict[Trainer, threading.Thread] = {}
        self._failures: dict[Trainer, Exception] = {}
        self._stop, self._signal = threading.Event(), 0

    def run(self) -> None:
        """Returns when every seed has finished. One seed's failure is raised only after the others have ended."""
        with on_signals(self._take_signal), contextlib.closing(Progress(self._done(), self._total)) as progress:
            while self._running or (self._waiting and not self._stop.is_set()):
                if self._waiting and self._free and not self._stop.is_set():
                    self._start(self._waiting.popleft(), self._free.popleft())
                    continue
                time.sleep(TICK)
                self._reap()
                scores = [score for each in self._trainers if (score := each.mean_of_recent()) is not None]
                progress.show(self._done(), statistics.fmean(scores) if scores else None)
                if self._window and self._running:
                    shown = next(iter(self._running))
                    screen, shown.screen = shown.screen, None
                    self._window.show(screen)
        if self._window:
            self._window.close()
        self._raise_outcome()

    def _take_signal(self, number: int, _: object) -> None:
        if self._signal == number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait; the previous save stands
        self._signal = number
        self._stop.set()

    def _done(self) -> int:
        started = (each.config.total_steps if each.finished else each.step for each in self._trainers)
        return sum(started) + sum(plan.manifest.saved_step for plan in self._waiting)

    def _start(self, plan: Plan, device: jax.Device) -> None:
        trainer = Trainer(plan, device, self._threads_each, self._stop)

        def work() -> None:
            try:
                trainer.run()
            except Abandoned:
                pass
            except BaseException as error:  # an environment may even call sys.exit
                self._fail(trainer, error)

        self._trainers.append(trainer)
        self._running[trainer] = threading.Thread(target=work, daemon=True)
        self._running[trainer].start()

    def _reap(self) -> None:
        for trainer, thread in list(self._running.items()):
            patience = PATIENCE_WHEN_STOPPING if self._stop.is_set() else trainer.config.env_timeout
            trainer.evaluator.watch.give_up(trainer.config.env_timeout)  # the trainer raises this failure itself
            if failure := trainer.watch.give_up(patience):
                trainer.rescue()
                trainer.close()
                self._fail(trainer, failure)
            elif thread.is_alive():
                continue
            del self._running[trainer]
            self._free.append(trainer.device)

    def _fail(self, trainer: Trainer, error: BaseException) -> None:
        if not isinstance(error, InputError | RunError):
            say("".join(traceback.format_exception(error)).rstrip())
            cause, error = error, RunError(f"{type(error).__name__}: {error}")
            error.__cause__ = cause.with_traceback(None)  # its frames would keep the replay alive
        self._failures[trainer] = error.with_traceback(None)
        if len(self._trainers) + len(self._waiting) > 1:
            say(f"seed {trainer.config.seed} failed, and the others go on: {error}")

    def _raise_outcome(self) -> None:
        if len(self._trainers) == 1 and self._failures:
            raise self._failures[self._trainers[0]]
        if self._failures:
            raise RunError("\n".join(f"seed {each.config.seed}: {error}" for each, error in self._failures.items()))
        if self._waiting or not all(each.finished for each in self._trainers):
            raise Interrupted(self._signal)


@contextlib.contextmanager
def on_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            hangup = getattr(signal, "SIGHUP", None)  # absent on Windows, and ignored under nohup
            hangups = [hangup] if hangup and signal.getsignal(hangup) == signal.SIG_DFL else []
            for number in (signal.SIGINT, signal.SIGTERM, *hangups):
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield
