"""Paths that are local or gs://."""

import os
from typing import Any

from etils import epath
from etils.epath.backend import fsspec_backend

PARTIAL_SUFFIX = ".partial"

type Location = str | os.PathLike[str]


def is_remote(path: Location) -> bool:
    return "://" in os.fspath(path)


def locate(path: Location) -> epath.Path:
    """An absolute path, as orbax requires."""
    if not is_remote(path):
        return epath.Path(path).expanduser().resolve()
    # Other processes write here too, and fsspec would remember each listing for ever.
    fsspec_backend.fs(path).dircache.use_listings_cache = False
    return epath.Path(path)


def run_path(workdir: Location, seed: int) -> epath.Path:
    return locate(workdir) / f"seed_{seed}"


def write_whole(path: epath.Path, data: str | bytes) -> None:
    """Readers see the old contents or the new, never a part, whenever the process dies."""
    data = data.encode() if isinstance(data, str) else data
    if is_remote(path):
        path.write_bytes(data)  # an object appears only when complete
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".writing{PARTIAL_SUFFIX}")
    with open(partial, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.replace(partial, path)


def numbered(folder: epath.Path, prefix: str = "", suffix: str = "") -> dict[int, epath.Path]:
    """The entries named prefix + number + suffix, in rising order."""
    entries = {}
    for entry in folder.iterdir() if folder.exists() else ():
        number = entry.name.removeprefix(prefix).removesuffix(suffix)
        if number.isdecimal() and entry.name == prefix + number + suffix:
            entries[int(number)] = entry
    return dict(sorted(entries.items()))


def kvstore(folder: epath.Path) -> Any:
    """The tensorstore spec of a folder."""
    return f"{os.fspath(folder)}/" if is_remote(folder) else {"driver": "file", "path": f"{os.fspath(folder)}/"}
