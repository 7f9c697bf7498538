"""One writer per run: a file lock on a disk, a lease in object storage."""

import threading
import time
import uuid
from typing import Protocol

import filelock
import tensorstore
from etils import epath

from dqn_jax.console import say
from dqn_jax.errors import RunError
from dqn_jax.run import storage

NAME = ".lock"
LEASE_SECONDS = 30.0


class RunLocked(RunError):
    def __init__(self, run: object) -> None:
        super().__init__(run)

    def __str__(self) -> str:
        return f"Another process is writing {self.args[0]}. Stop it first, or choose another --workdir."


class Lock(Protocol):
    def check(self) -> None:
        """Raises RunLocked if the run is no longer ours. Called before writing."""

    def release(self) -> None: ...


def acquire(run: epath.Path) -> Lock:
    return Lease(run) if storage.is_remote(run) else _FileLock(run)


class _FileLock:
    """The system releases it when the process dies."""

    def __init__(self, run: epath.Path) -> None:
        self._lock = filelock.FileLock(run / NAME, thread_local=False)
        try:
            self._lock.acquire(timeout=1)
        except filelock.Timeout:
            raise RunLocked(run) from None

    def check(self) -> None:
        pass

    def release(self) -> None:
        self._lock.release()


class Lease:
    """An object that its holder keeps rewriting. Each write is conditional on the last, so no clocks are compared."""

    def __init__(self, run: epath.Path) -> None:
        self._run, self._store = run, tensorstore.KvStore.open(storage.kvstore(run)).result()
        self._mutex, self._released = threading.Lock(), threading.Event()
        found = self._store.read(NAME).result()
        self._generation = found.stamp.generation
        if found.state == "value":
            say(f"{run} is locked; waiting {LEASE_SECONDS:.0f} s to see whether its writer is alive.")
            time.sleep(LEASE_SECONDS)
        self._renew()
        threading.Thread(target=self._keep, daemon=True).start()

    def _renew(self) -> None:
        with self._mutex:
            if self._released.is_set():
                return
            stamp = self._store.write(NAME, uuid.uuid4().hex, if_equal=self._generation).result()
            if not stamp.generation:
                raise RunLocked(self._run)
            self._generation, self._renewed = stamp.generation, time.time()

    def _keep(self) -> None:
        while not self._released.wait(LEASE_SECONDS / 5):
            try:
                self._renew()
            except (RunLocked, ValueError):  # `check` meets the same failure, and reports it
                continue

    def check(self) -> None:
        if time.time() - self._renewed > LEASE_SECONDS / 2:
            self._renew()

    def release(self) -> None:
        with self._mutex:
            self._released.set()
            self._store.write(NAME, None, if_equal=self._generation).result()
