"""A column of texts or picture paths, embedded block by block into a zarr group.

`X` has the vectors, a block to a chunk. `checksums` has one line a block: of its input, and of its vectors.
A block is written only if they do not match, so a stopped run resumes and a lost chunk is made again. `keys`
has one number a row, by which a vector is found again after its row has moved.
"""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from operator import getitem
from typing import Any

import numpy as np
import zarr

from ecb_dask.blocks import Executor, Lazy, Rows, share, task, tree_reduce
from ecb_dask.encoders.block import ASIDE, NAMED_ROWS, Block, BlockStore, Skipped
from ecb_dask.encoders.encoder import DEFAULT_MODELS, Encoder, as_cells, model_name
from ecb_dask.encoders.moved import Moved
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.columns import BATCH_ROWS, Column
from ecb_dask.io.data.zarr_arrays import zarr_rows
from ecb_dask.io.locations import digest, listing
from ecb_dask.io.stores import zarr_store

FORMAT, FORMAT_VERSION = "ecb-dask embeddings", 1


@dataclass(frozen=True)
class Embedded:
    """A column's vectors, as they are stored."""

    rows: Rows  # a row that could not be embedded is all NaN
    encoder: Encoder
    n_skipped: int
    reused: bool  # whether every block was there already


def embed_column(
    column: Column,
    folder: str,
    executor: Executor,
    model: Encoder | str | os.PathLike[str] | None = None,
    root: str = "",
    ids: Column | None = None,
    with_texts: bool = False,
) -> Embedded:
    """Bring the store at `folder` up to date with `column`, and warn of the rows that get no vector.

    `model` is a name, a folder, or the `Encoder` of an earlier store. Without one, the store keeps the model
    that it has, and a new store gets the default. Paths of pictures start from `root`, and `ids` name the
    rows in the warning. `with_texts` is as for `Encoder.choose`. The caller sees to it that nothing else
    writes to `folder`.
    """
    if not column.n_rows:
        raise InputError(f"The column {column.name} has no rows to embed.")
    encoder = earlier = stored_encoder(folder)
    if isinstance(model, Encoder):
        encoder = model
    elif (
        encoder is None
        or model_name(model) not in (None, encoder.model)
        or (with_texts and encoder.model == DEFAULT_MODELS["image"])
    ):
        encoder = Encoder.choose(first_cells(column), model, with_texts)
    group = _prepare(folder, encoder, column.n_rows, anew=encoder != earlier)
    source, work = share(column, "source"), BlockStore.of(group, encoder, root)
    blocks: dict[int, Block | None] = dict.fromkeys(range(0, column.n_rows, work.step))
    moved = Moved()
    if encoder == earlier:
        starts = range(0, work.X.shape[0], work.step)
        checks = _block_tasks("compare", BlockStore.check, work, source, starts, column.n_rows)
        aside = tree_reduce("check", Moved.joined, [task("check", getitem, check, 1) for check in checks])
        moved, *kept = executor.compute([aside, *(task("check", getitem, check, 0) for check in checks)])
        blocks = dict(zip(blocks, kept, strict=False))
    stale = [start for start, block in blocks.items() if block is None]
    updates = _block_tasks("embed", BlockStore.update, work, source, stale, column.n_rows, share(moved))
    blocks |= zip(stale, executor.compute(updates, watch=updates), strict=True)
    del group[ASIDE]
    _resize(group, column.n_rows)

    checksums, skipped = zip(*filter(None, blocks.values()), strict=True)
    n_skipped = report_skipped(skipped, column.n_rows, encoder, ids)
    group.attrs["complete"] = True
    # It is of the vectors themselves, so a copy of the folder, or of the pictures, has the same one.
    rows = replace(
        zarr_rows(zarr.open_array(zarr_store(f"{folder}/X"), mode="r")), fingerprint=digest(checksums)
    )
    return Embedded(rows, encoder, n_skipped, not stale)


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
    return Encoder.from_dict(found["encoder"])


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
        else [f"{ids.name} {value}" for value in ids.take(np.array(rows))]
    )
    named = ", ".join(
        name if name.endswith(cell) else f"{name} ({cell[:200]!r})"
        for name, cell in zip(names, cells, strict=True)
    )
    named += ", ..." * (count > len(rows))
    fault = "text is empty" if encoder.kind == "text" else "picture is absent or damaged"
    if count == n_rows:
        raise InputError(f"Nothing could be embedded, as every {fault}: {named}. Check the column.")
    message = f"{count:,} of {n_rows:,} rows get no answer, as their {fault}: {named}."
    warnings.warn(message, InputWarning, stacklevel=3)
    return count


def _prepare(folder: str, encoder: Encoder, n_rows: int, anew: bool) -> Any:
    """The group, with room for `n_rows`. Unless it starts `anew`, it keeps its rows and their blocks."""
    facts: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "encoder": asdict(encoder),
        "complete": False,
    }
    group: Any = zarr.open_group(zarr_store(folder), mode="a", attributes=facts)
    group.attrs.update(facts)
    width = encoder.n_features
    step = encoder.block_rows(n_rows) if anew or "X" not in group else group["X"].chunks[0]
    for name, chunks, dtype, fill in [
        ("X", (step, width), "float32", np.nan),
        (ASIDE, (step, width), "float32", np.nan),
        ("keys", (step,), "uint64", 0),
        ("checksums", (1, 64), "uint8", 0),
    ]:
        if anew or name not in group or group[name].chunks != chunks:
            shape = (0, *chunks[1:])
            group.create_array(name, shape=shape, chunks=chunks, dtype=dtype, fill_value=fill, overwrite=True)
    _resize(group, max(n_rows, group["X"].shape[0]))
    return group


def _resize(group: Any, n_rows: int) -> None:
    n_blocks = -(-n_rows // group["X"].chunks[0])
    for name, array in group.arrays():
        if array.shape[0] != (length := n_blocks if name == "checksums" else n_rows):
            array.resize((length, *array.shape[1:]))


def _block_tasks(
    name: str,
    method: Callable[..., Any],
    work: BlockStore,
    source: Lazy,
    starts: Sequence[int],
    n_rows: int,
    *more: Lazy,
) -> list[Lazy]:
    """A task for the block at each start. Many share one read of the column, which may be slow to seek.

    Dask learns a duration for each `name`. If quick tasks shared it, one worker would get every block.
    """
    shared, span, tasks = share(work), BATCH_ROWS // work.step * work.step, []
    for first, sharing in groupby(starts, lambda start: start - start % span):
        cells = task("read", _read, source, first, min(first + span, n_rows))
        tasks += [task(name, _on_block, method, shared, cells, first, start, *more) for start in sharing]
    return tasks


def _read(column: Column, start: int, stop: int) -> list[str]:
    return as_cells(column.read(start, stop)) if start < stop else []


def _on_block(
    method: Callable[..., Any], work: BlockStore, cells: list[str], first: int, start: int, *more: Any
) -> Any:
    return method(work, cells[start - first : start - first + work.step], start, *more)
