"""Writes predictions as CSV, Parquet, AnnData or GeoTIFF, with the user's own ids and classes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from os.path import realpath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import Column, recut
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import exists, open_file, remove, require
from ecb_dask.io.results import h5ad
from ecb_dask.io.results.predictions import NO_ANSWER, Predictions
from ecb_dask.io.results.replacing import replacing
from ecb_dask.io.stores import dimensions
from ecb_dask.kernels.arrays import Array

SOFTWARE = "ecb-dask"
ANSWERS = ["label", "confidence", "novelty"]
SUFFIXES = {
    "text": (".csv", ".tsv", ".csv.gz", ".tsv.gz"),
    "parquet": (".parquet", ".pq"),
    "map": (".tif", ".tiff"),
    "h5ad": (".h5ad",),
}
FORMULA = re.compile(r"(?![+-]?\d+\.?\d*$)\s*[=+\-@]|[\t\r]")


@dataclass
class Export:
    """A result and the options for writing it, which is done a chunk at a time.

    A row below `min_confidence` is written with no label, unless it is among the labelled rows, `given`.
    `shown` has more columns to write.
    """

    predictions: Predictions
    min_confidence: float = 0.0
    given: Array | Sequence[int] = ()
    shown: Mapping[str, Column] = field(default_factory=dict)
    band: str = "label"  # the array that a map shows
    palette: bool = False
    legend: Sequence[tuple[int, str]] | None = None  # each class's value and colour in a map
    data: Dataset | None = None  # that an .h5ad is a copy of
    summary: Mapping[str, Any] = field(default_factory=dict)
    n_labelled: int = 0  # counted as they pass

    def write(self, location: str) -> None:
        """Write the format that the suffix names. Only an unedited export is ever replaced."""
        writers = {"text": self._write_text, "parquet": self._write_parquet, "map": self._write_geotiff}
        if (kind := _kind(location)) is None:
            raise InputError(
                f"{location} has no known suffix; end it in .csv, .tsv, .parquet, .h5ad or .tif."
            )
        if (self.palette or self.band != "label") and kind != "map":
            raise InputError(f"--palette and --band are for a map, which {location} is not; end it in .tif.")
        check_vacant(location)
        with replacing(location) as path:
            writers.get(kind, self._write_h5ad)(path)
            has_side_file = exists(f"{path}.aux.xml")
        if kind == "map" and not has_side_file:  # the names and statistics of the map that was replaced
            remove(f"{location}.aux.xml")

    def _codes(self, start: int, stop: int) -> Array:
        label, confidence = (self.predictions.read(name, start, stop) for name in ANSWERS[:2])
        kept = (confidence >= self.min_confidence) | np.isin(np.arange(start, stop), self.given)
        codes = np.where(kept, label, NO_ANSWER)
        self.n_labelled += int((codes != NO_ANSWER).sum())
        return codes

    def _frames(self, classes: list[Any]) -> Iterator[pd.DataFrame]:
        result = self.predictions
        mixed = any(isinstance(name, str) for name in classes)
        names = pd.array([str(name) for name in classes] if mixed else classes)
        dims = dimensions(result.arrays["label"]) if len(result.shape) > 1 else ()
        axes = [result.arrays[dim][:] if dim in result.arrays else None for dim in dims]
        sizes = np.diff(result.bounds).tolist()
        shown = {name: recut(column.batches(0, column.n_rows), sizes) for name, column in self.shown.items()}
        for start, stop in pairwise(result.bounds.tolist()):
            rows = np.arange(start, stop)
            columns = {"id": result.read("id", start, stop)} if "id" in result.arrays else {"row": rows}
            for dim, axis, places in zip(dims, axes, np.divmod(rows, result.width), strict=False):
                columns[dim] = places if axis is None else axis[places]
            columns = {
                name: values.astype(object) if values.dtype.kind == "T" else values
                for name, values in columns.items()
            }
            columns |= {name: _nullable(np.ma.concatenate(next(pieces))) for name, pieces in shown.items()}
            columns["label"] = names.take(self._codes(start, stop), allow_fill=True)
            yield pd.DataFrame(columns | {name: result.read(name, start, stop) for name in ANSWERS[1:]})

    def _write_text(self, path: str) -> None:
        classes = [as_cell(name) for name in self.predictions.classes]
        # Without a byte-order mark Excel garbles other letters, and with one some programs garble the header.
        encoding = "utf-8" if str(classes).isascii() and not self.shown else "utf-8-sig"
        separator = "\t" if ".tsv" in Path(path.lower()).suffixes else ","
        with open_file(path, "wt", compression="infer", encoding=encoding, newline="") as file:
            for i, frame in enumerate(self._frames(classes)):
                for name in {"id", *self.shown}.intersection(frame.select_dtypes(exclude=["number", "bool"])):
                    frame[name] = frame[name].map(as_cell)
                header = i == 0 and list(map(as_cell, frame))
                frame.to_csv(file, sep=separator, header=header, index=False, lineterminator="\r\n")

    def _write_parquet(self, path: str) -> None:
        pa, pq = require("pyarrow"), require("pyarrow.parquet")
        tables = (
            pa.Table.from_pandas(frame, preserve_index=False)
            for frame in self._frames(self.predictions.classes)
        )
        first = next(tables)
        with pq.ParquetWriter(
            path, first.schema.with_metadata(first.schema.metadata | {SOFTWARE: "1"})
        ) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)

    def _write_h5ad(self, path: str) -> None:
        result, inputs = self.predictions, self.summary.get("inputs", {})
        if self.shown:
            raise InputError("An .h5ad keeps all the columns of the cells; drop --show.")
        if taken := set(h5ad.obs_keys(h5ad.KEY)) & {
            spec.removeprefix("obs/") for spec in inputs.get("labels", ())
        }:
            raise InputError(f"The result would overwrite the given labels, {min(taken)!r}; export .csv.")
        params = {name: inputs.get(name) for name in ("features", "batch")}
        uns = h5ad.uns_entry(
            {**self.summary, "classes": result.classes}, **params, min_confidence=self.min_confidence
        )
        h5ad.write_h5ad(path, result, self._codes(0, result.n_rows), self.data, uns)

    def _write_geotiff(self, path: str) -> None:
        from ecb_dask.io.results.maps import write_map

        if self.shown:
            raise InputError("A GeoTIFF has no place for --show's columns; export .csv or .parquet.")
        write_map(path, self.predictions, self._codes, self.band, self.palette, SOFTWARE, self.legend)


def check_vacant(location: str, inputs: Iterable[str] = ()) -> None:
    """Refuse to export over one of a run's `inputs`, or over anything else but an earlier export."""
    if realpath(location) in map(realpath, inputs):
        raise InputError(f"{location} is one of the inputs; choose another --out.")
    if exists(location) and not is_export(location):
        raise InputError(f"{location} holds something other than an export; choose another --out.")


def as_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Label tables drop it again."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def _nullable(values: Array) -> Any:
    """Return values in a type that is the same for every chunk, whether or not it has empty cells."""
    cells = pd.array(np.ma.getdata(values), None if values.dtype.kind in "biuf" else "string")
    cells[np.ma.getmaskarray(values)] = None
    return cells


def is_export(location: str) -> bool:
    """Tell whether a file began as an export. It may have been edited since."""
    tests = {
        "text": _is_our_text,
        "parquet": _is_our_parquet,
        "map": _is_our_geotiff,
        "h5ad": h5ad.is_our_h5ad,
    }
    with suppress(OSError, ValueError):
        return (kind := _kind(location)) is not None and tests[kind](location)
    return False


def _kind(location: str) -> str | None:
    return next((kind for kind, suffixes in SUFFIXES.items() if location.lower().endswith(suffixes)), None)


def _is_our_text(location: str) -> bool:
    with open_file(location, "rt", compression="infer", encoding="utf-8-sig") as file:
        return re.split("[,\t]", file.readline(1000).strip())[-3:] == ANSWERS


def _is_our_parquet(location: str) -> bool:
    with open_file(location) as file:
        return SOFTWARE.encode() in (require("pyarrow.parquet").read_schema(file).metadata or {})


def _is_our_geotiff(location: str) -> bool:
    from ecb_dask.io.data.readers.raster import is_our_map

    return is_our_map(location)
