"""Noticing an environment that never answers. A stuck call cannot be interrupted, so its thread is given up."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from dqn_jax.envs.group import Group


class Abandoned(BaseException):
    """Ends a thread whose environment answered after its run had been closed."""


class Watch:
    """The training thread calls its environments through this; the supervising thread calls `give_up`."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._waited: float | None = None  # None outside a call
        self._abandoned = False

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._waited = 0.0
        try:
            return function(*args, **kwargs)
        finally:
            with self._mutex:
                self._waited = None
                if self._abandoned:
                    raise Abandoned

    def make(self, make_group: Callable[..., Group], *args: Any, **kwargs: Any) -> Group:
        """Makes a group whose every call is watched."""
        group = self.call(make_group, *args, **kwargs)
        for name in ("send", "recv", "render", "close"):
            setattr(group, name, functools.partial(self.call, getattr(group, name)))
        return group

    def give_up(self, tick: float, patience: float) -> bool:
        """Counts `tick` seconds against the call in progress; ticks and not the clock, as a process may be suspended.

        After True, the training thread never touches its run again.
        """
        with self._mutex:
            if self._waited is not None:
                self._waited += tick
                self._abandoned = self._waited > patience
            return self._abandoned
