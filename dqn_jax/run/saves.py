"""resume/<n>/: the whole training state.

state/          everything but the ring's arrays, as a flat orbax tree named by path
ring/<name>/    each array of the ring as compressed Zarr, moved in pieces so that memory stays flat
progress.json   the host's counters; written last, so it marks a complete save
"""

import functools
import json
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tensorstore
from etils import epath

from dqn_jax.errors import RunError
from dqn_jax.run import checkpoints, storage
from dqn_jax.step import State
from dqn_jax.structs import Array, named_leaves

_CHUNK_BYTES = 2**21
_CHUNKS_PER_PIECE = 32
_MARKER = "progress.json"


def latest(run: epath.Path) -> epath.Path | None:
    return next((save for save in reversed(storage.numbered(run / "resume").values()) if _is_complete(save)), None)


def read_progress(save: epath.Path) -> dict[str, Any]:
    return json.loads((save / _MARKER).read_bytes())


def write(run: epath.Path, state: State, progress: dict[str, Any]) -> None:
    """Replaces the last save, which stands until this one is complete."""
    discard_others(run)
    save = run / "resume" / str(max(storage.numbered(run / "resume"), default=0) + 1)
    try:
        leaves = named_leaves(state, ".")
        checkpoints.save_tree(save / "state", {name: leaf for name, leaf in leaves.items() if not _in_ring(name)})
        for name in filter(_in_ring, leaves):
            _write_array(save, name, leaves[name], progress["step"])
        storage.write_whole(save / _MARKER, json.dumps(progress))
    finally:
        discard_others(run)


def discard_others(run: epath.Path) -> None:
    """Removes saves that are unfinished, or older than the latest."""
    keep = latest(run)
    for save in storage.numbered(run / "resume").values():
        if save != keep:
            (save / _MARKER).unlink(missing_ok=True)
            save.rmtree(missing_ok=True)


def restore(save: epath.Path, fresh: State) -> State:
    """Fills `fresh`, a state at step 0 whose ring is reused in place."""
    try:
        stored = checkpoints.restore_tree(save / "state")
        leaves = [
            _read_array(save, name, leaf) if _in_ring(name) else jnp.array(stored[name], leaf.dtype)
            for name, leaf in named_leaves(fresh, ".").items()
        ]
    except (OSError, ValueError) as error:
        raise RunError(
            f"{save} is damaged or was copied in part: {str(error).partition(' [')[0]}. Copy it again, or start from "
            "the run's weights with --init_from and a new --workdir."
        ) from None
    return jax.tree.unflatten(jax.tree.structure(fresh), leaves)


def open_array(save: epath.Path, name: str, **options: Any) -> Any:
    """The filled rows of a ring's array, such as "ring.slots.frame", for reading at random."""
    spec = {
        "driver": "zarr3",
        "kvstore": storage.kvstore(save / "ring" / name.removeprefix("ring.")),
        # So that a missing chunk is an error, and not a run of zeros.
        "store_data_equal_to_fill_value": True,
        "fill_missing_data_reads": False,
    }
    return tensorstore.open(spec, **options).result()


def _is_complete(save: epath.Path) -> bool:
    return (save / _MARKER).exists()


def _in_ring(name: str) -> bool:
    return name.startswith(("ring.slots", "ring.age"))


def _write_array(save: epath.Path, name: str, array: Array, written: int) -> None:
    rows = min(written, len(array))
    chunk_rows = min(rows, max(1, _CHUNK_BYTES * len(array) // array.nbytes))
    codecs = [{"name": "bytes"}, {"name": "zstd", "configuration": {"level": 1, "checksum": True}}]
    store = open_array(
        save,
        name,
        create=True,
        shape=(rows, *array.shape[1:]),
        dtype=array.dtype,
        chunk_layout=tensorstore.ChunkLayout(chunk_shape=(chunk_rows, *array.shape[1:])),
        codec=tensorstore.CodecSpec({"driver": "zarr3", "codecs": codecs}),
    )
    for start, size in _pieces(store):
        piece = np.asarray(jax.lax.dynamic_slice_in_dim(array, start, size))
        store[start : start + size].write(piece, can_reference_source_data_indefinitely=True).result()


def _read_array(save: epath.Path, name: str, array: Array) -> Array:
    store = open_array(save, name, read=True)
    for start, size in _pieces(store):
        array = _insert(array, store[start : start + size].read().result(), start).block_until_ready()
    return array


def _pieces(store: Any) -> Iterator[tuple[int, int]]:
    rows, size = store.shape[0], store.chunk_layout.write_chunk.shape[0] * _CHUNKS_PER_PIECE
    return ((start, min(size, rows - start)) for start in range(0, rows, size))


@functools.partial(jax.jit, donate_argnums=0)
def _insert(array: Array, piece: Array, start: int) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(array, piece, start, axis=0)
