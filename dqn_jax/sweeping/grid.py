"""From --grid flags to one Config per setting."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from dqn_jax.config import Config
from dqn_jax.errors import InputError, suggestion

MAX_SETTINGS = 1000


def expand(base: Config, grid: Sequence[str]) -> dict[str, Config]:
    """Each setting by the name of its folder, which is empty without a grid."""
    axes = [_axis(base, text) for text in grid]
    names = [name for name, _ in axes]
    if len(set(names)) < len(names):
        raise InputError("--grid names a flag twice; list all its values in one --grid.")
    points = list(itertools.islice(itertools.product(*(values for _, values in axes)), MAX_SETTINGS + 1))
    if len(points) > MAX_SETTINGS:
        raise InputError(f"The grid has more than {MAX_SETTINGS:,} settings; split the sweep.")
    settings = {}
    for point in points:
        changes: dict = dict(zip(names, point, strict=True))
        folder = ",".join(f"{name}={re.sub(r'[^\w.+-]', '_', value)}" for name, value in changes.items())
        if folder in settings:
            raise InputError(f"Two settings of the grid would share the folder {folder}; rename one of the values.")
        settings[folder] = dataclasses.replace(base, **changes)
    return settings


def _axis(base: Config, text: str) -> tuple[str, list[str]]:
    name, _, values = text.removeprefix("--").partition("=")
    if name not in base.texts():
        raise InputError(f"--grid={text}: there is no flag {name}.{suggestion(name, base.texts())}")
    if name in ("seed", "seeds", "workdir"):
        raise InputError(f"--grid={text}: the sweep sets {name} itself; give seeds with --seeds.")
    if not values or (name == "epsilon" and ":" in values and ";" not in values):
        raise InputError(f"--grid={text}: expected FLAG=A,B, or 'FLAG=A;B' for values that hold commas.")
    items: list = [item for item in values.split(";") if item] if ";" in values else values.split(",")
    canonical = (dataclasses.replace(base, **{name: item}).texts()[name] for item in items)
    return name, list(dict.fromkeys(canonical))
