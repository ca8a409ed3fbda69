"""`predictions.zarr`: a group that xarray opens, row for row with the data."""

import json
import math
import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from ecb_dask.blocks import Executor, Lazy, Rows, share, task, tree_reduce
from ecb_dask.blocks.batch import Batch
from ecb_dask.errors import InputError
from ecb_dask.inference.answers import AnsweredRows, Fitted, GraphAnswers
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.data.columns import even_bounds
from ecb_dask.io.data.readers.dataset import Dataset
from ecb_dask.io.locations import exists, locate, remove
from ecb_dask.io.results import checksums
from ecb_dask.io.stores import ALL_CHUNKS, create_column, seal, write_column, zarr_store
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.batches import BatchShifts
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import NO_ANSWER, NOVEL, Prediction, Predictor, best_codes

FORMAT_VERSION = 1
WAVE = 1024  # runs of chunks in one graph, so that the driver's memory does not grow with the data
ARRAYS = ("proba", "confidence", "novelty", "label")
ROW_CHUNK = re.compile(r"(label|proba|confidence|novelty|id)/c/")


class Tally(NamedTuple):
    """Counts of the answers for some rows. Rows with no batches are counted as one batch."""

    by_batch: Array  # the rows of each batch and class
    confidence: Array  # its sum in each batch
    unanswered: int
    novel: int
    reused: bool = False  # whether every chunk was there already

    @classmethod
    def of(
        cls,
        label: Array,
        confidence: Array,
        novelty: Array,
        n_classes: int,
        batches: Any = 0,
        n_batches: int = 1,
    ) -> "Tally":
        answered = label != NO_ANSWER
        batches = np.broadcast_to(batches, len(label))[answered].astype(np.intp)
        counts = np.bincount(batches * n_classes + label[answered], minlength=n_batches * n_classes)
        sums = np.bincount(batches, confidence[answered], n_batches)
        return cls(counts.reshape(n_batches, -1), sums, int(np.sum(~answered)), int(np.sum(novelty > NOVEL)))

    @property
    def counts(self) -> Array:
        """The rows of each class."""
        return self.by_batch.sum(axis=0)

    def summary(self, batch: Batch | None, shifts: BatchShifts | None) -> dict[str, Any]:
        """Return what every summary says of its answers, and of each of any batches."""
        summary = {
            "class_counts": self.counts.tolist(),
            "n_unanswered": self.unanswered,
            "n_novel": self.novel,
            "mean_confidence": float(self.confidence.sum() / max(self.counts.sum(), 1)),
        }
        if batch is not None and shifts is not None:
            support = dict(zip(shifts.names, shifts.support.tolist(), strict=True))
            answered = np.maximum(self.by_batch.sum(axis=1), 1)
            summary["batches"] = [
                {
                    "name": name,
                    "n_rows": int(batch.sizes[i]),
                    "mean_confidence": float(self.confidence[i] / answered[i]),
                    "class_shares": (self.by_batch[i] / answered[i]).tolist(),
                    "shift_support": support.get(name, 0.0),
                }
                for i, name in enumerate(batch.names)
            ]
        return summary


class Predictions:
    """Reads a result as flat rows, a cube's too. It holds no open file, so tasks can take it.

    Every read of a complete result gives the undamaged version that was opened, or raises `InputError`.
    """

    def __init__(self, path: str, complete: bool = True) -> None:
        self.path = locate(path)
        try:
            root = checksums.content_of(f"{self.path}/{checksums.ROOT}")
            self.attrs: dict[str, Any] = dict(json.loads(root or b"")["attributes"])
            version, self.classes = self.attrs["format_version"], list(self.attrs["classes"])
            if version != FORMAT_VERSION:
                raise InputError(f"{self.path} has format version {version}; upgrade ecb-dask to read it.")
            store = zarr_store(self.path)
            if complete:
                if not self.attrs.get("complete"):
                    raise InputError(f"{self.path} is not complete; run the same command again to finish it.")
                store = checksums.CheckedStore(self.path, root, "checksums" in self.attrs)
                store.check_files()
            self.arrays: dict[str, Any] = dict(zarr.open_group(store, mode="r", zarr_format=3).arrays())
            label = self.arrays["label"]
        except InputError:
            raise
        except (OSError, LookupError, ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self.path} holds no predictions, or is damaged; give the --out of a finished run."
            ) from error
        self.shape: tuple[int, ...] = label.shape
        self.n_rows, self.width = math.prod(self.shape), math.prod(self.shape[1:])
        self.bounds = even_bounds(self.n_rows, math.prod(label.chunks))

    def read(self, name: str, start: int, stop: int) -> Array:
        """Rows `start:stop` of label, proba, confidence, novelty or id."""
        line, skip = divmod(start, self.width)
        values = self.arrays[name][line : -(-stop // self.width)]
        return values.reshape(-1, *values.shape[len(self.shape) :])[skip : skip + stop - start]


def write_predictions(
    path: str,
    dataset: Dataset,
    predictor: Predictor | Fitted,
    classes: Sequence[Any] | Array,
    executor: Executor,
    given: Labels | None = None,
    key: str | None = None,
) -> Tally:
    """Predict every row into `path`, keeping the `given` labels.

    What is there is replaced, unless it was begun with the same `key`: then its sound chunks are kept.
    """
    path = locate(path)
    resumed = key is not None and _can_resume(path, key, executor)
    if not resumed:
        _create(path, dataset, np.asarray(classes), key)
    result = Predictions(path, complete=False)
    spans, tallies, sealed = list(pairwise(result.bounds.tolist())), list[Tally](), result.attrs["complete"]
    a_wave = WAVE * (dataset.rows.run_length if _writes_runs(dataset.rows) else 1)
    for first in range(0, len(spans), a_wave):
        wave = spans[first : first + a_wave]
        found: list[Tally | None] = [None] * len(wave)
        if resumed:
            target = share(result, "target")
            checks = [(*span, *_batches(dataset.rows, *span)) for span in wave]
            found = executor.compute([task("check", _check_chunk, target, *check) for check in checks])
        tallies += [tally for tally in found if tally is not None]
        if todo := [span for span, tally in zip(wave, found, strict=True) if tally is None]:
            if sealed:
                _unseal(path)
                sealed = False
            write = _run_tasks if _writes_runs(dataset.rows) else _chunk_tasks
            writes = write(result, todo, dataset.rows, predictor, given)
            of_wave = executor.part(first / len(spans), len(wave) / len(spans))
            tallies += of_wave.compute([tree_reduce("tally", _add, writes)], watch=writes)
    if not sealed:
        if dataset.ids is not None:
            executor.compute(write_column(f"{path}/id", dataset.ids))
        found_files = checksums.take_checksums(path, executor)
        seal(path, True)
        checksums.write_checksums(path, found_files)
    return _add(tallies)


def _writes_runs(rows: Rows) -> bool:
    return rows.fuses and rows.grid is None  # an image's chunks need the blocks around them


def _run_tasks(
    result: Predictions,
    spans: list[tuple[int, int]],
    rows: Rows,
    predictor: Predictor | Fitted,
    given: Labels | None,
) -> list[Lazy]:
    """Return tasks that each read, predict and write one run of blocks, which spares the scheduler."""
    model, answers = predictor if isinstance(predictor, Fitted) else Fitted(predictor)
    run_rows = rows.run_length * int(rows.bounds[1])
    runs = [list(run) for _, run in groupby(spans, lambda span: span[0] // run_rows)]
    covered = [(run, answers.covering(run[0][0], run[-1][1]) if answers else []) for run in runs]
    return rows.fused("predict", _write_run, covered, result, model, given)


def _write_run(
    rows: Rows,
    spans: list[tuple[int, int]],
    answers: list[AnsweredRows],
    result: Predictions,
    model: Predictor,
    given: Labels | None,
) -> Lazy:
    fitted = Fitted(model, GraphAnswers.of(answers, rows.n_rows))
    return tree_reduce("tally", _add, _chunk_tasks(result, spans, rows, fitted, given))


def _chunk_tasks(
    result: Predictions,
    spans: list[tuple[int, int]],
    rows: Rows,
    predictor: Predictor | Fitted,
    given: Labels | None,
) -> list[Lazy]:
    """Return a task for each chunk. An image's chunks are whole lines, so one may need several blocks."""
    bounds = rows.bounds
    needs = [range(np.searchsorted(bounds, a, "right") - 1, np.searchsorted(bounds, b)) for a, b in spans]
    numbers = sorted({number for need in needs for number in need})
    blocks = dict(zip(numbers, predict_blocks(rows, predictor, given, numbers), strict=True))
    target = share(result, "target")
    parts = [([blocks[i] for i in need], int(bounds[need[0]])) for need in needs]
    return [
        task("write", _write_chunk, target, *span, *part, *_batches(rows, *span))
        for span, part in zip(spans, parts, strict=True)
    ]


def _batches(rows: Rows, start: int, stop: int) -> list[Any]:
    """Return the last arguments of `Tally.of` for some rows."""
    return [rows.batch.codes(start, stop), len(rows.batch.names)] if rows.batch else []


def _can_resume(path: str, key: str, executor: Executor) -> bool:
    """Tell whether the result at `path` has this key, and can be finished or mended.

    A complete result loses its damaged chunks here, to be written again. Other damage spoils all of it.
    """
    try:
        attrs = Predictions(path, complete=False).attrs
        if attrs.get("key") != key or "checksums" not in attrs:
            return False
        recorded = checksums.read_checksums(path) if attrs["complete"] else {}
    except (InputError, KeyError):
        return False
    found = checksums.take_checksums(path, executor, recorded)
    damaged = [name for name in recorded if found[name] != recorded[name]]
    if not all(map(ROW_CHUNK.match, damaged)):
        return False
    if damaged:
        _unseal(path)
    for name in damaged:
        remove(f"{path}/{name}")
    return True


def _unseal(path: str) -> None:
    seal(path, False)
    remove(f"{path}/{checksums.CHECKSUMS}")


def _create(path: str, dataset: Dataset, classes: Array, key: str | None) -> None:
    remove(path)
    grid, step = dataset.grid, int(dataset.rows.bounds[1])
    dims, shape = (grid.dims, grid.shape) if grid else (("row",), (dataset.rows.n_rows,))
    chunks = (max(step // math.prod(shape[1:]), 1), *shape[1:])
    links = {}
    if grid:
        grid.coords.to_zarr(zarr_store(path), zarr_format=3, consolidated=False)
        if "spatial_ref" in grid.coords:
            links = {"coordinates": "spatial_ref", "grid_mapping": "spatial_ref"}
    group = zarr.open_group(zarr_store(path), mode="a", zarr_format=3)
    names = classes.tolist()
    for name in ARRAYS:
        extra = (len(names),) if name == "proba" else ()
        group.create_array(
            name,
            shape=shape + extra,
            chunks=chunks + extra,
            dtype="int32" if name == "label" else "float32",
            fill_value=NO_ANSWER if name == "label" else np.nan,
            dimension_names=(*dims, "class")[: len(shape + extra)],
            compressors=ZstdCodec(level=1, checksum=True),
            attributes=dict(links),
        )
    kind = classes.dtype if classes.dtype.kind in "biuf" else str
    axis = group.create_array("class", shape=len(names), dtype=kind, dimension_names=["class"])
    axis[:] = classes.astype(kind)
    facts = {"format_version": FORMAT_VERSION, "classes": names, "complete": False, "checksums": True}
    if dataset.ids is not None:
        create_column(group, "id", dataset.ids, step)
        facts["id_name"] = dataset.ids.name
    group.attrs.update(facts | ({} if key is None else {"key": key}))


def _write_chunk(
    result: Predictions, start: int, stop: int, parts: list[Prediction], first_row: int, *batches: Any
) -> Tally:
    proba, novelty = (
        np.concatenate(part)[start - first_row : stop - first_row] for part in zip(*parts, strict=True)
    )
    label = best_codes(proba)
    confidence = proba[np.arange(len(proba)), label]  # `max` is slow along a short axis
    for name, values in zip(ARRAYS, (proba, confidence, novelty, label), strict=True):
        array = zarr.open_array(zarr_store(f"{result.path}/{name}"), mode="r+", zarr_format=3)
        lines = values.reshape(-1, *array.shape[1:])
        array.with_config(ALL_CHUNKS)[start // result.width : stop // result.width] = lines
    return Tally.of(label, confidence, novelty, len(result.classes), *batches)


def _check_chunk(result: Predictions, start: int, stop: int, *batches: Any) -> Tally | None:
    """Return the tally of a finished chunk, or None if any part of it is absent or damaged."""
    number = start // int(result.bounds[1])
    files = (f"{name}/c/{number}" + "/0" * (result.arrays[name].ndim - 1) for name in ARRAYS)
    if not all(exists(f"{result.path}/{file}") for file in files):
        return None
    try:
        _, confidence, novelty, label = (result.read(name, start, stop) for name in ARRAYS)
    except (RuntimeError, ValueError):
        return None
    return Tally.of(label, confidence, novelty, len(result.classes), *batches)._replace(reused=True)


def _add(parts: list[Tally]) -> Tally:
    *counts, reused = zip(*parts, strict=True)
    return Tally._make([*map(sum, counts), all(reused)])
