"""Whatever happens to one file of the input, reading it ends in numbers or in one line."""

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
from ecb_dask.io.data.ingest import claim, ingest
from ecb_dask.io.data.readers import open_data
from ecb_dask.io.labels.sources import read_labels

SEEDED = settings(
    derandomize=True, database=None, deadline=None, max_examples=10, suppress_health_check=list(HealthCheck)
)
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


def check(original, data, labels, features, harm, seed, matrix):
    """The file is spoiled before the data is opened for even seeds, and after it for odd ones."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        shutil.copytree(original, folder, dirs_exist_ok=True)
        data, labels = (own.replace(str(original), folder) for own in (data, labels))
        dataset = open_data(data, features, labels=[labels]) if seed % 2 else None
        spoil(Path(folder), harm, seed)
        try:
            dataset = dataset or open_data(data, features, labels=[labels])
            assert matrix(dataset).shape == (dataset.rows.n_rows, dataset.rows.n_features)
            read_labels([labels], dataset)
            if dataset.ids:
                assert len(dataset.ids.read(0, dataset.rows.n_rows)) == dataset.rows.n_rows
        except InputError as error:
            assert "\n" not in str(error)  # noqa: PT017


@SEEDED
@given(**HARM)
def test_a_spoiled_file_never_ends_in_a_traceback(sample, matrix, harm, seed):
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
    claim(store := f"{folder}/data.zarr", source)
    ingest(source, store, Executor())
    return folder, store, "label"


@SEEDED
@given(**HARM)
def test_nor_does_a_spoiled_workbook_or_ingested_store(other, matrix, harm, seed):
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
