"""A fast, readable DQN in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from dqn_jax.config import Config
from dqn_jax.errors import InputError, Interrupted, RunError

if TYPE_CHECKING:
    from dqn_jax.analysis.agent import Agent, load
    from dqn_jax.analysis.tables import steps, table
    from dqn_jax.run.launch import train

__all__ = ["Agent", "Config", "InputError", "Interrupted", "RunError", "load", "steps", "table", "train"]

# Imported on first use, so that --help and flag errors do not wait for JAX.
_LAZY = {
    "Agent": "analysis.agent",
    "load": "analysis.agent",
    "steps": "analysis.tables",
    "table": "analysis.tables",
    "train": "run.launch",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"dqn_jax.{_LAZY[name]}"), name)
