"""A run's steps and tables."""

import io
import json
from typing import TYPE_CHECKING

from dqn_jax.errors import InputError
from dqn_jax.run import logs, manifest, storage

if TYPE_CHECKING:
    import pandas


def steps(run: storage.Location) -> list[int]:
    """The steps that have a checkpoint, in rising order."""
    from dqn_jax.run import checkpoints  # orbax is slow to import, and tables do not need it

    path = storage.locate(run)
    manifest.read(path)
    return checkpoints.steps(path)


def table(run: storage.Location, name: str = "metrics") -> "pandas.DataFrame":
    """The table `metrics`, `episodes` or `evals`. Null is NaN."""
    import pandas  # slow to import, and `load` does not need it

    if name not in logs.FILES:
        raise InputError(f"A run has no table {name!r}; it has {', '.join(logs.FILES)}.")
    path = storage.locate(run)
    manifest.read(path)
    file = path / logs.FILES[name]
    data = file.read_bytes() if file.exists() else b""
    if data and file.suffix == ".csv":
        return pandas.read_csv(io.BytesIO(data))
    rows = pandas.DataFrame(map(json.loads, data.splitlines()), columns=logs.COLUMNS[name], dtype=float)
    return rows.astype({column: int for column in ("step", "updates") if column in rows})
