"""`--weak` and `--classes`: the sources of imperfect labels, and the classes' names."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ecb_dask.algorithms.stages import Stages, checkpoint_key
from ecb_dask.blocks import Executor, Rows
from ecb_dask.blocks.weak import WeakLabels
from ecb_dask.encoders.encoder import Encoder, model_name
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import BATCH_ROWS, Column
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.io.data.readers.formats import ZARR_MARKS, reader_for
from ecb_dask.io.labels.classes import UNLABELLED
from ecb_dask.io.labels.sources import label_column, table_rows
from ecb_dask.io.labels.weak import read_weak, read_weak_like, with_prototypes
from ecb_dask.io.labels.weak_classes import word_key
from ecb_dask.io.locations import exists, locate, open_file, reading
from ecb_dask.io.values import as_text, some, spelling_key
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.labels import Labels
from ecb_dask.workflow.record.positions import PositionalSource
from ecb_dask.workflow.record.record import Record


class Hints(NamedTuple):
    """What a fit is told besides its trusted labels."""

    weak: WeakLabels | None = None
    texts: dict[Any, str] = {}  # noqa: RUF012  What is embedded for each class of --classes.
    positional: dict[str, PositionalSource] = {}  # noqa: RUF012  By their lasting specs.


class ListedColumn(Column):
    """A table's or a layer's labels, on the rows that it names."""

    def __init__(self, name: str, n_rows: int, rows: Array, values: Array) -> None:
        order = np.argsort(rows, kind="stable")
        self.name, self.n_rows, self.rows, self.values = name, n_rows, rows[order], values[order]

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        for first in range(start, stop, BATCH_ROWS):
            cells = np.full(min(BATCH_ROWS, stop - first), None, object)
            inside = slice(*np.searchsorted(self.rows, [first, first + len(cells)]))
            cells[self.rows[inside] - first] = self.values[inside]
            yield cells


def read_hints(
    record: Record, dataset: Dataset, specs: Sequence[str], classes: str | None, encoding: str | None
) -> tuple[Labels, Hints]:
    """The labels that stand in `record`, with the classes that the sources and the file `classes` add."""
    if not (specs or classes):
        return record.labels(dataset.rows.n_rows), Hints()
    executor, (numbers, values, groups, markers) = Executor.choose(in_memory=False), record.given()

    # A source may spell a class's earlier name in its own way.
    earlier = {word_key(name): name for name, key in record.keys.items() if key in record.classes}

    def renamed(name: Any) -> Any:
        known = as_text(name) if as_text(name) in record.keys else earlier.get(word_key(name))
        return name if known is None else record.class_named(known).name

    listed = read_classes(classes, encoding) if classes else {}
    texts = dict(zip(map(renamed, record.as_classes(listed)), listed.values(), strict=True))
    sources, positional = open_sources(specs, dataset, record.markers, encoding, executor)
    rows, labels = read_weak(
        sources or None,
        list(texts),
        dataset.rows,
        (numbers, values, groups),
        executor,
        markers,
        renamed=renamed,
    )
    record.keys_for(labels.classes.tolist())  # so that a class with no label keeps its colour
    return labels, Hints(rows.weak, texts, positional)


def with_hints(rows: Rows, labels: Labels, hints: Hints, model: Encoder | str | None, stages: Stages) -> Rows:
    """The rows to fit. `model` embedded them, or is the name of the one that did."""
    rows, texts = replace(rows, weak=hints.weak), list(hints.texts.values())
    if not texts:
        return rows

    def encode() -> Array:
        encoder = model if isinstance(model, Encoder) else Encoder.choose(texts, model)
        return encoder.for_texts().encode(texts)

    identity = repr(model if isinstance(model, Encoder) else model_name(model))
    vectors = stages.run("class names", checkpoint_key("class-names", texts, identity), encode)
    if vectors.shape[1] != rows.n_features:
        raise InputError(
            f"--embed-model gives {vectors.shape[1]:,} numbers, but the data's rows have "
            f"{rows.n_features:,}; name the model that embedded the data"
        )
    return with_prototypes(rows, labels, dict(zip(hints.texts, vectors, strict=True)))


def with_sources(
    rows: Rows,
    dataset: Dataset,
    specs: Sequence[str],
    estimator: Any,
    encoding: str | None,
    executor: Executor,
) -> Rows:
    """Rows that a fitted model is to answer, with what some of its sources say of them."""
    if not specs:
        return rows
    if not (names := getattr(getattr(estimator.model_, "sources", None), "names", ())):
        raise InputError("the run was fitted with no --weak; drop it here, or fit with it")
    sources: Any = open_sources(specs, dataset, estimator.unlabelled, encoding, executor)[0]
    if len(sources) == len(names) and sources.keys().isdisjoint(names):  # New rows' files have other names.
        sources = dict(zip(names, sources.values(), strict=True))
    return read_weak_like(sources, rows, estimator.model_.sources, executor, estimator.unlabelled)


def open_sources(
    specs: Sequence[str], dataset: Dataset, markers: Any, encoding: str | None, executor: Executor
) -> tuple[dict[str, Any], dict[str, PositionalSource]]:
    """Each of `--weak` by its name, as `io.labels.weak` takes it, and those that are matched by position."""
    files = [posixpath.basename(spec) for spec in specs]
    short = [
        spec if spec in dataset.columns or files.count(file) > 1 else file
        for spec, file in zip(specs, files, strict=True)
    ]
    how = markers or UNLABELLED, encoding, executor
    opened = {spec: _open_source(spec, dataset, *how) for spec in specs}
    positional = {spec: found for spec, found in opened.items() if isinstance(found, PositionalSource)}
    opened |= {spec: found.values for spec, found in positional.items()}
    return {name: opened[spec] for name, spec in zip(short, specs, strict=True)}, positional


def lasting_spec(spec: str, dataset: Dataset) -> str:
    """The same source from any working folder."""
    return spec if columns_of(spec, dataset) else locate(spec)


def is_among(spec: str, column: str | None, specs: Sequence[str], dataset: Dataset) -> bool:
    """Whether some labels, in the `column` of a table, are one of the sources."""
    name = lasting_spec(spec, dataset)
    sources = {found for source in specs for found in columns_of(source, dataset) or [source]}
    return f"{name}:{column or 'label'}" in sources or (name in sources and column in (None, "label"))


def columns_of(spec: str, dataset: Dataset) -> list[str]:
    """The data's columns that a name or a pattern stands for."""
    return [spec] if spec in dataset.columns else fnmatch.filter(dataset.column_names, spec)


def read_classes(path: str, encoding: str | None) -> dict[str, str]:
    """Each line's name, and the text that describes it: the name, with anything after a tab or a colon."""
    if not exists(place := locate(path)):
        raise InputError(f"there is no file at {place}; for --classes, write one class's name a line")
    with reading(place), open_file(place, "rt", encoding=encoding or "utf-8-sig") as file:
        lines = [line.strip() for line in file if line.strip()]
    parts = [line.partition("\t" if "\t" in line else ": ") for line in lines]
    keys = [word_key(name) for name, _, _ in parts]
    if twice := [name for key, (name, _, _) in zip(keys, parts, strict=True) if keys.count(key) > 1]:
        raise InputError(f"{path} has the class {some(twice, 1)} twice; give each one line")
    if not parts:
        raise InputError(f"{path} is empty; write one class's name a line")
    return {
        name.strip(): ": ".join(filter(None, [name.replace("_", " ").strip(), about.strip()]))
        for name, _, about in parts
    }


def _open_source(spec: str, dataset: Dataset, markers: Any, encoding: str | None, executor: Executor) -> Any:
    if len(names := columns_of(spec, dataset)) > 1:
        start = re.split(r"[*?[]", spec)[0]  # `p_*` stands for the columns p_cat and p_dog
        return {name.removeprefix(start): dataset.columns[name] for name in names}
    if names:
        return dataset.columns[names[0]]
    file, _, name = spec.rpartition(":")
    column = name if file and not exists(locate(spec)) and exists(locate(file)) else None
    path = locate(file if column else spec)
    if reader_for(path) == "npy" or any(exists(f"{path}/{mark}") for mark in ZARR_MARKS):
        with suppress(InputError):  # a vector, which is no data
            matrix = open_data(path).rows
            if matrix.n_rows == dataset.rows.n_rows and matrix.n_features > 1:
                return PositionalSource(path, matrix)
    if (found := label_column(path, dataset)) is not None:
        return found if found in dataset.columns.values() else PositionalSource(path, found)
    rows, table = table_rows(path, dataset, markers, encoding, executor, column)
    if column and spelling_key(table.label_column) != spelling_key(column):
        raise InputError(f"{path} has no column {column!r}; check --weak")
    listed = ListedColumn(spec, dataset.rows.n_rows, rows, table.values)
    return listed if table.by_id else PositionalSource(path, listed, listed.rows)
