"""What the commands share: absl flags derived from settings, grouped help, and exit statuses."""

import contextlib
import dataclasses
import itertools
import os
import signal
import sys
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import platformdirs
from absl import flags

from dqn_jax import flagfiles, parsers
from dqn_jax.config import Config
from dqn_jax.console import say
from dqn_jax.errors import InputError, Interrupted, RunError, suggestion
from dqn_jax.settings import Settings


class CommandLine(NamedTuple):
    given: dict[str, Any]  # only the flags that were given
    positional: list[str]
    preset: str

    def read[S: Settings](self, settings: type[S]) -> S:
        names = {field.name for field in dataclasses.fields(settings)}
        return settings(**{name: value for name, value in self.given.items() if name in names})

    def config(self) -> Config:
        config = self.read(Config)
        if self.preset and not config.workdir:
            return dataclasses.replace(config, workdir=f"runs/{self.preset}")
        return config


def parse(arguments: Sequence[str], usage: str, *settings: type[Settings], positional: bool = False) -> CommandLine:
    """Parses the flags of the given settings classes. --help prints them, and exits."""
    fields = [field for cls in settings for field in dataclasses.fields(cls)]
    if {"--help", "-h", "--helpfull"} & set(arguments):
        print(_help(usage, fields))
        sys.exit(0)
    values = flags.FlagValues()
    for field in fields:
        _definer(field)(field.name, None, field.metadata["help"], flag_values=values, module_name=__name__)
    values.set_gnu_getopt()
    expanded, preset = flagfiles.expand(arguments)
    try:
        leftover = values(["", *expanded])[1:]
    except flags.UnrecognizedFlagError as error:
        known = ["flagfile", *values, *(f"no{name}" for name in values if values[name].boolean)]
        hint = suggestion(error.flagname, known, "--") or " --help lists the flags."
        raise InputError(f"Unknown flag --{error.flagname}.{hint}") from None
    except flags.Error as error:
        raise InputError(str(error)) from None
    if leftover and not positional:
        raise InputError(
            f"Unexpected argument {leftover[0]!r}. Write flags as --name=value, and quote a value that has spaces; "
            "turn a switch off with --name=false or --noname."
        )
    return CommandLine({name: values[name].value for name in values if values[name].present}, leftover, preset)


def run(command: Callable[[Sequence[str]], None]) -> NoReturn:
    """Runs a command on the process's arguments, and exits with the status that its outcome calls for."""
    _cache_compilations()
    try:
        command(sys.argv[1:])
    except (InputError, RunError) as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt as error:
        say("Interrupted.")
        sys.exit(128 + (error.signal_number if isinstance(error, Interrupted) else signal.SIGINT))
    sys.exit(0)


def _cache_compilations() -> None:
    """JAX reads these when it is imported. Without a folder that can be made, each start compiles anew."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = platformdirs.user_cache_dir("dqn_jax", ensure_exists=True)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def _definer(field: dataclasses.Field) -> Callable[..., Any]:
    if field.type in (bool, bool | None):
        return flags.DEFINE_boolean
    return flags.DEFINE_multi_string if field.type == Sequence[str] else flags.DEFINE_string


def _help(usage: str, fields: list[dataclasses.Field]) -> str:
    lines = [usage.strip()]
    for title, members in itertools.groupby(fields, lambda field: field.metadata["group"]):
        lines.append(f"\n{title}:")
        for field in members:
            default = parsers.as_text(field.default)
            lines.append(f"  --{field.name}={default}" if default else f"  --{field.name}")
            lines += textwrap.wrap(field.metadata["help"], 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)
