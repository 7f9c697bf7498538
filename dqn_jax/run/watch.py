"""Noticing an environment that never answers. A stuck call cannot be interrupted, so its thread is given up."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from dqn_jax.envs.group import Group
from dqn_jax.errors import RunError

TICK = 0.05
PATIENCE_WHEN_STOPPING = 3.0  # a spot machine's notice is short


class Abandoned(BaseException):
    """Ends a thread whose environment answered after its run had been closed."""


class Watch:
    """A thread calls its environments through this; the supervising thread calls `give_up`."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._waited: float | None = None  # None outside a call
        self.failure: RunError | None = None

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._waited = 0.0
        try:
            return function(*args, **kwargs)
        finally:
            with self._mutex:
                self._waited = None
                if self.failure:
                    raise Abandoned

    def make(self, make_group: Callable[..., Group], *args: Any, **kwargs: Any) -> Group:
        """Makes a group whose every call is watched."""
        group = self.call(make_group, *args, **kwargs)
        for name in ("send", "recv", "render", "close"):
            setattr(group, name, functools.partial(self.call, getattr(group, name)))
        return group

    def give_up(self, patience: float) -> RunError | None:
        """Counts a tick against the call in progress; ticks and not the clock, as a process may be suspended.

        Once this returns a failure, the watched thread never touches its run again.
        """
        with self._mutex:
            if self._waited is not None and not self.failure:
                self._waited += TICK
                if self._waited > patience:
                    self.failure = RunError(
                        f"An environment did not answer for {patience:g} s. If it is just slow, raise --env_timeout."
                    )
            return self.failure
