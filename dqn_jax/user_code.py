"""Importing the user's own environments and reward functions."""

import functools
import importlib
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dqn_jax.errors import InputError


def load(source: str, flag: str) -> Mapping[str, Any]:
    """The names defined by `FILE.py` or by an importable module. `flag` is quoted in errors."""
    try:
        if source.endswith(".py"):
            file = Path(source).expanduser().resolve()
            return _run_file(file, file.read_bytes())
        return vars(importlib.import_module(source))
    except Exception as error:
        raise InputError(f"{flag}: cannot import {source}: {type(error).__name__}: {error}") from error


@functools.cache
def _run_file(file: Path, contents: bytes) -> Mapping[str, Any]:
    """Runs once per version of the file, as registering an environment twice draws a warning."""
    return runpy.run_path(str(file))
