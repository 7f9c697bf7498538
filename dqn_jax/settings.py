"""Dataclasses of settings: each field carries its parser, help and group, and command-line flags derive from them."""

import dataclasses
from collections.abc import Callable
from typing import Any

from dqn_jax import parsers
from dqn_jax.errors import InputError


def group(title: str, *, shapes_learning: bool = True) -> Callable[..., Any]:
    """Returns the maker of fields for one group of --help. A run may be resumed with other values of the
    settings that do not shape learning."""

    def setting(default: Any, parse: parsers.Parser, help: str, *, shapes_learning: bool = shapes_learning) -> Any:
        metadata = {"group": title, "parse": parse, "help": help, "shapes_learning": shapes_learning}
        return dataclasses.field(default=default, metadata=metadata)

    return setting


@dataclasses.dataclass(frozen=True)
class Settings:
    """Takes each value either as itself or as flag text, checks it, and stores it in one canonical form."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            text = parsers.as_text(getattr(self, field.name)).strip()
            try:
                object.__setattr__(self, field.name, field.metadata["parse"](text))
            except ValueError as error:
                raise InputError(f"--{field.name}={text}: {error}") from None

    def texts(self) -> dict[str, str]:
        """Every setting as flag text."""
        return {field.name: parsers.as_text(getattr(self, field.name)) for field in dataclasses.fields(self)}
