"""Puts a result into an AnnData, in the same way for `annotate` and for `ecb export`."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import dask
import numpy as np
import pandas as pd

from ecb_dask.blocks import Executor
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import filesystem, require
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.kernels.arrays import Array

FORMAT_VERSION = 1
KEY, MARK = "ecb", "ecb-dask export"
FIGURES = ("class_counts", "label_counts", "mean_confidence", "n_novel", "estimated_error", "error_interval")


def obs_keys(key: str) -> list[str]:
    """Return the names of the result's columns in `obs`."""
    return [f"{key}_{name}" for name in ("label", "confidence", "novelty")]


def obs_columns(key: str, classes: Sequence[Any], codes: Array, confidence: Array, novelty: Array) -> dict:
    """Return the result's columns for `obs`, by their names."""
    labels = pd.Categorical.from_codes(codes, pd.Index(_storable(classes)))
    return dict(zip(obs_keys(key), (labels, confidence, novelty), strict=True))


def uns_entry(summary: Mapping[str, Any], **params: Any) -> dict[str, Any]:
    """Return the summary for `uns`.

    No class or batch is a key in it, as HDF5 would split a name such as CD4+/CD25+ at its slash.
    """
    entry = {name: summary.get(name) for name in (*FIGURES, "supervised_error", "view_weights")}
    entry = {
        name: np.array(value) if isinstance(value, list | tuple) else value for name, value in entry.items()
    }
    if batches := summary.get("batches"):
        entry["batches"] = {name: np.array([batch[name] for batch in batches]) for name in batches[0]}
    entry["params"] = {name: value for name, value in params.items() if value is not None}
    entry |= {"format_version": FORMAT_VERSION, "classes": _storable(summary["classes"])}
    return {name: value for name, value in entry.items() if value is not None}


def write_h5ad(
    path: str, result: Predictions, codes: Array, data: Dataset | None, uns: dict[str, Any]
) -> None:
    """Write a copy of the cells, with the result added. Of other data, only the ids are written."""
    write = require("anndata").io.write_elem
    with _new_file(path, data) as root:
        if "obs" not in root:
            _write_cells(root, result, data)
        obs, figures = (
            root["obs"],
            (result.read(name, 0, result.n_rows) for name in ("confidence", "novelty")),
        )
        columns = obs_columns(KEY, result.classes, codes, *figures)
        for name, values in columns.items():
            write(obs, name, values)
        obs.attrs["column-order"] = list(dict.fromkeys([*obs.attrs["column-order"], *columns]))
        for name in {"obsm", "uns"} - set(root):
            write(root, name, {})
        write(root["obsm"], f"{KEY}_proba", result.read("proba", 0, result.n_rows))
        write(root["uns"], KEY, uns)
        root["uns"].pop(f"{KEY}_label_colors", None)  # those of an earlier result's classes
        root.attrs[MARK] = FORMAT_VERSION


def is_our_h5ad(location: str) -> bool:
    """Tell whether a file is an export. anndata drops our mark, so one that a user saved again is theirs."""
    from ecb_dask.io.data.readers.anndata import opened

    with opened(location) as root:
        return MARK in root.attrs


class _DeferringFile(io.FileIO):
    """A file that raises a failed write only on closing, since HDF5 crashes the process after one."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        """Grow the file by writing, so that an error is deferred too. HDF5 ignores bytes past its end."""
        self.write(bytes(max((size or 0) - self.seek(0, io.SEEK_END), 0)))
        return size or 0

    def __exit__(self, *_: Any) -> None:
        self.close()
        if self.error:
            raise self.error


@contextmanager
def _new_file(path: str, data: Dataset | None) -> Iterator[Any]:
    """Yield an HDF5 file to write: a copy of the data if that is an .h5ad, and otherwise an empty one."""
    source = getattr(data and data.ids, "path", "")
    if is_copy := source.lower().endswith(".h5ad"):
        fs, key = filesystem(source)
        fs.get_file(key, path)
    with (
        _DeferringFile(path, "r+" if is_copy else "w+") as file,
        require("h5py").File(file, "r+" if is_copy else "w") as root,
        require("anndata").settings.override(allow_write_nullable_strings=True),
        dask.config.set(scheduler="synchronous"),
    ):
        yield root


def _write_cells(root: Any, result: Predictions, data: Dataset | None) -> None:
    from ecb_dask.io.data.readers.anndata import ObsColumn, anndata, opened

    if data is not None and isinstance(data.ids, ObsColumn) and data.ids.key.startswith("obs/"):
        with opened(data.ids.path) as source:
            return _copy(source, root, anndata)
    ids = result.read("id", 0, result.n_rows) if "id" in result.arrays else range(result.n_rows)
    genes = data.rows.feature_names if data is not None and data.cell_matrices else ()
    obs, var = (
        pd.DataFrame(index=pd.Index(list(map(str, names)), dtype=object)) for names in (ids, genes or ())
    )
    anndata.io.write_elem(root, "/", anndata.AnnData(obs=obs, var=var))
    for start, stop in pairwise([*data.rows.bounds[:-1:8].tolist(), result.n_rows] if data and genes else ()):
        [block] = Executor().compute([data.rows.take("read", np.arange(start, stop))])  # type: ignore[union-attr]
        if start:
            anndata.io.sparse_dataset(root["X"]).append(block)
        else:
            anndata.io.write_elem(root, "X", block, dataset_kwargs={"indptr_dtype": np.int64})


def _copy(source: Any, target: Any, anndata: Any) -> None:
    """Copy an AnnData from zarr to HDF5. Matrices are read lazily, so none is held whole."""
    target.attrs.update(source.attrs)
    for name, element in source.members():
        kind = element.attrs.get("encoding-type", "")
        if kind in ("dict", "raw"):
            _copy(element, target.create_group(name), anndata)
        else:
            is_matrix = kind.endswith("_matrix") or (kind == "array" and element.ndim == 2)
            read = anndata.experimental.read_elem_lazy if is_matrix else anndata.io.read_elem
            anndata.io.write_elem(target, name, read(element))


def _storable(classes: Sequence[Any]) -> Array:
    has_text = any(isinstance(name, str) for name in classes)
    return np.array([str(name) for name in classes], object) if has_text else np.array(classes)
