"""Importing the user's own environments, rewards and losses."""

import functools
import importlib
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dqn_jax import flagfiles
from dqn_jax.errors import InputError, suggestion


def load(source: str, flag: str) -> Mapping[str, Any]:
    """The names defined by `FILE.py` or by an importable module. `flag` is quoted in errors."""
    try:
        if source.endswith(".py"):
            file = flagfiles.search(source) or Path(source).resolve()
            return _run_file(file, file.read_bytes())
        return vars(importlib.import_module(source))
    except Exception as error:
        raise InputError(f"{flag}: cannot import {source}: {type(error).__name__}: {error}") from error


def function(reference: str, flag: str) -> Callable[..., Any]:
    """The function that `FILE.py:NAME` or `module:NAME` names."""
    flag = f"{flag}={reference}"
    source, _, name = reference.rpartition(":")
    if not source:
        raise InputError(f"{flag}: expected FILE.py:NAME or module:NAME.")
    names = load(source, flag)
    if not callable(names.get(name)):
        raise InputError(f"{flag}: {source} has no function {name}.{suggestion(name, names)}")
    return names[name]


@functools.cache
def _run_file(file: Path, contents: bytes) -> Mapping[str, Any]:
    """Runs once per version of the file, as registering an environment twice draws a warning."""
    return runpy.run_path(str(file))
