"""The run's tables and TensorBoard events.

Nothing is appended to: a table is rewritten whole and events go to a new file, so no row is ever torn and object
storage works like a disk.
"""

import csv
import json
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath

from dqn_jax.run import storage
from dqn_jax.structs import Tree, named_leaves

FILES = {"metrics": "metrics.jsonl", "episodes": "episodes.csv", "evals": "evals.csv"}
COLUMNS = {
    "metrics": (
        "step",
        "seconds",
        "steps_per_second",
        "updates",
        "epsilon",
        "loss",
        "q_mean",
        "score",
        "learned_reward",
    ),
    "episodes": ("step", "score", "length"),
    "evals": ("step", "seconds", "episodes", "mean", "median", "stdev", "min", "max", "capped"),
}
_EVENTS_PREFIX = "events.out.tfevents."
_FLUSH_SECONDS = 10


def read_evals(run: epath.Path) -> list[dict[str, float]]:
    file = run / FILES["evals"]
    return _parse_evals(file.read_text().splitlines()) if file.exists() else []


def best_step(evals: list[dict[str, float]]) -> int | None:
    """The step with the highest mean; the latest of equals."""
    return int(max(evals, key=lambda row: (row["mean"], row["step"]))["step"]) if evals else None


def _parse_evals(lines: list[str]) -> list[dict[str, float]]:
    return [{name: float(text) for name, text in row.items()} for row in csv.DictReader(lines)]


class Logs:
    def __init__(self, run: epath.Path, position: Mapping[str, int]) -> None:
        """Continues from a `position`, dropping whatever was logged after it. An empty one is the start."""
        self._run = run
        self._lines: dict[str, list[str]] = {}
        for table, name in FILES.items():
            header = [",".join(COLUMNS[table])] if name.endswith(".csv") else []
            kept = (
                (run / name).read_text().splitlines()[: position[table]] if position and (run / name).exists() else []
            )
            self._lines[table] = kept or header
        self._event_files = position.get("event_files", 0)
        for number, file in storage.numbered(run / "tensorboard", _EVENTS_PREFIX).items():
            if number >= self._event_files:
                file.unlink()
        self._events: list[Any] = []
        self._changed = set(FILES)
        self.flush()

    def position(self) -> dict[str, int]:
        """Valid after a flush."""
        return {"event_files": self._event_files, **{table: len(lines) for table, lines in self._lines.items()}}

    def evals(self) -> list[dict[str, float]]:
        return _parse_evals(self._lines["evals"])

    def add(self, table: str, row: Mapping[str, Any]) -> None:
        as_json = FILES[table].endswith(".jsonl")
        self._lines[table].append(json.dumps(row) if as_json else ",".join(str(row[name]) for name in COLUMNS[table]))
        self._changed.add(table)

    def plot(self, section: str, row: Mapping[str, Any], params: Tree = None) -> None:
        """Adds a row's scalars, and a histogram per array of `params`, to TensorBoard."""
        from tensorboardX import summary  # slow to import, and readers do not need it
        from tensorboardX.proto.event_pb2 import Event

        summaries = [summary.scalar(f"{section}/{k}", v) for k, v in row.items() if k != "step" and v is not None]
        for name, weights in named_leaves(params).items():
            summaries.append(summary.histogram(f"weights/{name}", np.asarray(weights, np.float64), 30))
        self._events += [Event(wall_time=time.time(), step=row["step"], summary=each) for each in summaries]

    def is_stale(self) -> bool:
        return time.monotonic() > self._next_flush

    def flush(self) -> None:
        started = time.monotonic()
        for table in sorted(self._changed):
            storage.write_whole(self._run / FILES[table], "".join(f"{line}\n" for line in self._lines[table]))
        self._changed.clear()
        if self._events:
            name = f"{_EVENTS_PREFIX}{self._event_files:08d}"
            storage.write_whole(self._run / "tensorboard" / name, _as_records(self._events))
            self._event_files += 1
            self._events.clear()
        # Long tables and slow storage are written less often, which holds the cost to 1%.
        self._next_flush = started + max(_FLUSH_SECONDS, 100 * (time.monotonic() - started))


def _as_records(events: list[Any]) -> bytes:
    from tensorboardX.record_writer import RecordWriter

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "events"
        writer = RecordWriter(str(file))
        for event in events:
            writer.write(event.SerializeToString())
        writer.close()
        return file.read_bytes()
