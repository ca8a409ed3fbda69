"""Whatever happens to one file of the input, reading it gives the values that were written, or one line."""

import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.io.data.ingest import ingest
from ecb_dask.io.data.readers import open_data
from ecb_dask.kernels.arrays import dense
from ecb_dask.workflow.ingest import claim
from tests.io.reading import read_labels

SEEDED = settings(
    derandomize=True, database=None, deadline=None, max_examples=10, suppress_health_check=list(HealthCheck)
)
WRITTEN = {}  # the contents of each sample, by its path
MOST_SPOILED_ROWS = 32  # that 16 bytes can hold a value of
HARM = {"harm": st.sampled_from(["damage", "truncate", "remove"]), "seed": st.integers(0, 2**32)}


def spoil(folder, harm, seed):
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    # These draws spare the length of an HDF5 attribute, which is refused too, at a cost: see docs/data.md.
    rng = np.random.default_rng([len(files), seed])
    file = files[rng.integers(len(files))]
    content = file.read_bytes()
    place = rng.integers(max(len(content), 1))
    if harm == "remove":
        file.unlink()
    else:
        file.write_bytes(content[:place] + (rng.bytes(16) + content[place + 16 :]) * (harm == "damage"))
    return file


def contents(dataset, labels, matrix):
    """A line for each row, with its features, its label and its id."""
    frame, (given, _) = pd.DataFrame(dense(matrix(dataset))), read_labels([labels], dataset)
    assert frame.shape == (dataset.rows.n_rows, dataset.rows.n_features)
    frame["label"] = pd.Series(given.classes[given.codes], given.rows)
    return frame.assign(id=dataset.ids.read(0, len(frame)) if dataset.ids else None)


def check(original, data, labels, features, harm, seed, matrix):
    """The file is spoiled before the data is opened for even seeds, and after it for odd ones."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        if data not in WRITTEN:
            WRITTEN[data] = contents(open_data(data, features, labels=[labels]), labels, matrix)
        shutil.copytree(original, folder, dirs_exist_ok=True)
        written, (data, labels) = (
            WRITTEN[data],
            (own.replace(str(original), folder) for own in (data, labels)),
        )
        dataset = open_data(data, features, labels=[labels]) if seed % 2 else None
        file = spoil(Path(folder), harm, seed)
        if harm == "remove" and ".zarr" in str(file):  # a fit finds this by listing the files again
            dataset = None
        try:
            found = contents(dataset or open_data(data, features, labels=[labels]), labels, matrix)
        except InputError as error:
            assert "\n" not in str(error)  # noqa: PT017
        else:
            compare(found, written, file, harm)


def compare(found, written, file, harm):
    """Only what a format has no means to show may differ. A row with no features gets no answer."""
    if harm == "damage" and "cells.zarr" in file.parts:  # Blosc has no checksum
        return
    if harm == "truncate" and file.suffix in (".csv", ".svm"):  # the last line may be any part of one
        found = found[:-1]
        written = written.loc[found.index, found.columns]
    same = found.eq(written) | found.isna() & written.isna()
    wrong = ~same.all(axis=1) & found.drop(columns=["label", "id"]).notna().any(axis=1)
    has_no_checksum = file.suffix in (".npy", ".parquet", ".h5ad", ".tif", ".csv", ".svm")
    assert wrong.sum() <= (MOST_SPOILED_ROWS if harm == "damage" and has_no_checksum else 0), (file, harm)


@SEEDED
@given(**HARM)
def test_a_spoiled_file_is_read_rightly_or_refused(sample, matrix, harm, seed):
    check(Path(sample.data).parent, sample.data, sample.labels, sample.features, harm, seed, matrix)


@pytest.fixture(scope="module", params=["xlsx", "dense store", "sparse store"])
def other(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    if request.param == "xlsx":
        pd.DataFrame({"id": list("pqrs"), "a": range(4)}).to_excel(folder / "data.xlsx", index=False)
        pd.DataFrame({"id": list("pq"), "label": list("ab")}).to_excel(folder / "labels.xlsx", index=False)
        return folder, f"{folder}/data.xlsx", f"{folder}/labels.xlsx"
    name, text = ("a.csv", "a,label\n1,x\n2,y\n") if "dense" in request.param else ("a.svm", "0 1:2\n1 2:3\n")
    (folder / name).write_text(text)
    source = open_data(folder / name)
    with claim(store := f"{folder}/data.zarr", source):
        ingest(source, store, Executor())
    return folder, store, "label"


@SEEDED
@given(**HARM)
def test_so_is_a_spoiled_workbook_or_ingested_store(other, matrix, harm, seed):
    check(*other, [], harm, seed, matrix)


def test_a_file_that_vanishes_or_shrinks_is_named(tmp_path, matrix):
    (path := tmp_path / "a.csv").write_text("a,b\n1,2\n3,4\n")
    dataset = open_data(path)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=r"a\.csv .*fewer rows"):
        matrix(dataset)
    path.unlink()
    with pytest.raises(InputError, match=r"a\.csv .*No such file"):
        matrix(dataset)


@pytest.mark.parametrize("index", [2**31 - 2, 4_000_000_000, 10**30])
def test_a_huge_svmlight_index_is_refused(tmp_path, index):
    (tmp_path / "a.svm").write_text(f"0 1:1\n1 {index}:1\n")
    with pytest.raises(InputError, match=r"a\.svm"):
        open_data(tmp_path / "a.svm")
