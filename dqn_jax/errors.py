"""The ways in which a job ends early."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in flags, files or environments. Commands exit with 2."""


class RunError(RuntimeError):
    """A run failed after it started. Commands exit with 1."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the job, which saved first. Commands exit with 128 + the signal."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def refuse(condition: bool, message: str) -> None:
    if condition:
        raise InputError(message)


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    """Returns " Did you mean …?" with the closest known word, or nothing if none is close."""
    by_lowercase = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1)
    return f" Did you mean {prefix}{by_lowercase[close[0]]}?" if close else ""
