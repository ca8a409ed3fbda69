"""A column of texts or picture paths, embedded block by block into a zarr group.

`X` has the vectors, a block to a chunk. `checksums` has one line a block: of its input, and of its vectors.
A block is embedded only if they do not match. So a stopped run resumes, appended rows and changed pictures
cost only their own blocks, and a chunk that was lost is made again.
"""

import hashlib
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import zarr

from ecb_dask.blocks import Executor, Lazy, Rows, share, task
from ecb_dask.encoders.encoder import BLOCK_ROWS, Encoder, as_cells, model_name
from ecb_dask.encoders.pictures import place_of, version_at
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.columns import BATCH_ROWS, Column
from ecb_dask.io.data.zarr_arrays import zarr_rows
from ecb_dask.io.locations import digest, listing
from ecb_dask.io.stores import ALL_CHUNKS, zarr_store
from ecb_dask.kernels.arrays import Array

FORMAT, FORMAT_VERSION = "ecb-dask embeddings", 1
NAMED_ROWS = 5


@dataclass(frozen=True)
class Embedded:
    rows: Rows  # a row that could not be embedded is all NaN
    encoder: Encoder
    n_skipped: int
    reused: bool  # whether every block was there already


class Skipped(NamedTuple):
    """How many rows of a block got no vector, and the first few of them with their cells."""

    n_rows: int
    first: list[tuple[int, str]]

    @classmethod
    def among(cls, vectors: Array, cells: Sequence[str], first_row: int) -> "Skipped":
        rows = np.flatnonzero(np.isnan(vectors[:, 0])).tolist()
        return cls(len(rows), [(first_row + row, cells[row]) for row in rows[:NAMED_ROWS]])


def embed_column(
    column: Column,
    folder: str,
    executor: Executor,
    model: Encoder | str | os.PathLike[str] | None = None,
    root: str = "",
    ids: Column | None = None,
) -> Embedded:
    """Bring the store at `folder` up to date with `column`, and warn of the rows that get no vector.

    `model` is a name, a folder, or the `Encoder` of an earlier store. Without one, the store keeps the model
    that it has, and a new store gets the default. Paths of pictures start from `root`, and `ids` name the
    rows in the warning. The caller sees to it that nothing else writes to `folder`.
    """
    if not column.n_rows:
        raise InputError(f"The column {column.name} has no rows to embed.")
    encoder = stored_encoder(folder)
    if isinstance(model, Encoder):
        encoder = model
    elif encoder is None or model_name(model) not in (None, encoder.model):
        encoder = Encoder.choose(first_cells(column), model)
    step = BLOCK_ROWS[encoder.kind]
    group = _prepare(folder, encoder, column.n_rows, step)
    arrays = share([group[name].with_config(ALL_CHUNKS) for name in ("X", "checksums")], "embed")
    source, blocks = share(column, "source"), list[Lazy]()
    for start in range(0, column.n_rows, BATCH_ROWS):
        stop = min(start + BATCH_ROWS, column.n_rows)
        cells = task("read", _read, source, start, stop)
        for first in range(start, stop, step):
            own = task("read", _part, cells, first - start, step)
            blocks.append(task("embed", _update_block, own, first, encoder, root, arrays))
    checksums, skipped, reused = zip(*executor.compute(blocks, watch=blocks), strict=True)
    n_skipped = report_skipped(skipped, column.n_rows, encoder, ids)
    group.attrs["complete"] = True
    # It is of the vectors themselves, so a copy of the folder, or of the pictures, has the same one.
    rows = replace(
        zarr_rows(zarr.open_array(zarr_store(f"{folder}/X"), mode="r")), fingerprint=digest(checksums)
    )
    return Embedded(rows, encoder, n_skipped, all(reused))


def stored_rows(folder: str) -> Rows | None:
    """The vectors of a whole store, with the fingerprint that `embed_column` gave them. It writes nothing."""
    if stored_encoder(folder) is None:
        return None
    group: Any = zarr.open_group(zarr_store(folder), mode="r")
    if not group.attrs["complete"]:
        return None
    checksums = tuple(line[len(line) // 2 :].tobytes() for line in group["checksums"][:])
    return replace(zarr_rows(group["X"]), fingerprint=digest(checksums))


def stored_encoder(folder: str) -> Encoder | None:
    """The model of the store at `folder`, or None if nothing is there."""
    found: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        found = dict(zarr.open_group(zarr_store(folder), mode="r").attrs)
    if found.get("format") != FORMAT:
        if listing(f"{folder}/") or os.path.isfile(folder):
            raise InputError(
                f"{folder} holds something other than embeddings; move it, or choose another --out."
            )
        return None
    if found["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a newer ecb-dask; upgrade this one.")
    return Encoder(**found["encoder"] | {"signature": tuple(found["encoder"]["signature"])})


def first_cells(column: Column, count: int = 1000) -> list[str]:
    """Some of the first cells that hold anything, which show whether they are texts or paths."""
    for values in column.batches(0, column.n_rows):
        if cells := [cell for cell in as_cells(values) if cell]:
            return cells[:count]
    raise InputError(f"The column {column.name} is empty; name one with texts, or with paths of pictures.")


def report_skipped(
    blocks: Sequence[Skipped], n_rows: int, encoder: Encoder, ids: Column | None = None
) -> int:
    """Warn of the rows that got no vector, and count them. If no row got one, refuse."""
    count = sum(block.n_rows for block in blocks)
    if not count:
        return 0
    rows, cells = zip(*[pair for block in blocks for pair in block.first][:NAMED_ROWS], strict=True)
    names = (
        [f"row {row}" for row in rows]
        if ids is None
        else [f"{ids.name} {own}" for own in ids.take(np.array(rows))]
    )
    named = ", ".join(
        f"{name} ({cell[:200]!r})" if cell else name for name, cell in zip(names, cells, strict=True)
    )
    named += ", ..." * (count > len(rows))
    fault = "text is empty" if encoder.kind == "text" else "picture is absent or damaged"
    if count == n_rows:
        raise InputError(f"Nothing could be embedded, as every {fault}: {named}. Check the column.")
    message = f"{count:,} of {n_rows:,} rows get no answer, as their {fault}: {named}."
    warnings.warn(message, InputWarning, stacklevel=3)
    return count


def _prepare(folder: str, encoder: Encoder, n_rows: int, step: int) -> Any:
    facts: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "encoder": asdict(encoder),
        "complete": False,
    }
    group: Any = zarr.open_group(zarr_store(folder), mode="a", attributes=facts)
    group.attrs.update(facts)
    for name, shape, chunks, dtype, fill in [
        ("X", (n_rows, encoder.n_features), (step, encoder.n_features), "float32", np.nan),
        ("checksums", (-(-n_rows // step), 64), (1, 64), "uint8", 0),
    ]:
        if name not in group or group[name].chunks != chunks:
            group.create_array(name, shape=shape, chunks=chunks, dtype=dtype, fill_value=fill, overwrite=True)
        elif group[name].shape != shape:
            group[name].resize(shape)
    return group


def _read(column: Column, start: int, stop: int) -> list[str]:
    return as_cells(column.read(start, stop))


def _part(cells: list[str], start: int, count: int) -> list[str]:
    return cells[start : start + count]


def _update_block(
    cells: list[str], first_row: int, encoder: Encoder, root: str, arrays: list[Any]
) -> tuple[bytes, Skipped, bool]:
    """Return the checksum of the block's vectors, its skipped rows, and whether it was there already."""
    X, checksums = arrays
    rows, line = slice(first_row, first_row + len(cells)), first_row // X.chunks[0]
    versions = [version_at(place_of(cell, root)) for cell in cells if cell] if encoder.kind == "image" else []
    of_input = hashlib.sha256(repr((encoder, cells, versions)).encode()).digest()
    reused = False
    with suppress(RuntimeError, ValueError):  # a damaged chunk cannot be decoded
        if (kept := checksums[line].tobytes()).startswith(of_input):
            vectors = X[rows]
            reused = kept.endswith(of_vectors := hashlib.sha256(vectors.tobytes()).digest())
    if not reused:
        vectors = encoder.encode(cells, root)
        of_vectors = hashlib.sha256(vectors.tobytes()).digest()
        X[rows] = vectors
        checksums[line] = np.frombuffer(of_input + of_vectors, np.uint8)
    return of_vectors, Skipped.among(vectors, cells, first_row), reused
