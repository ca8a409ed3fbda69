import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import zarr

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.ingest import ingest
from ecb_dask.io.data.readers import open_data
from ecb_dask.kernels.arrays import dense
from ecb_dask.workflow.ingest import claim
from tests.io.reading import read_labels


def opened(sample, **options):
    return open_data(sample.data, sample.features, labels=[sample.labels], **options)


def assert_holds(dataset, sample, matrix):
    X = matrix(dataset)
    assert sp.issparse(X) == sp.issparse(sample.X)
    np.testing.assert_array_equal(dense(X), dense(sample.X))
    labels, _ = read_labels([sample.labels], dataset)
    assert labels.classes.dtype.kind in "iu"
    np.testing.assert_array_equal(labels.rows, np.flatnonzero(sample.y >= 0))
    np.testing.assert_array_equal(labels.classes[labels.codes], sample.y[labels.rows])
    assert sample.ids == (dataset.ids and dataset.ids.read(0, len(sample.y)).tolist())


def test_numbers_labels_and_ids_are_those_written(sample, matrix):
    assert_holds(opened(sample), sample, matrix)


def test_a_long_stretch_is_decoded_once_and_reads_the_same(sample, matrix, unpack_everything, tmp_path):
    dataset = opened(sample, scratch=str(tmp_path))
    assert not list(tmp_path.iterdir())
    assert_holds(dataset, sample, matrix)
    if hasattr(dataset.rows.source, "stream"):
        dataset.rows.source.stream = None
        assert_holds(dataset, sample, matrix)


def test_ingested_data_reads_the_same(sample, matrix, tmp_path):
    source, out = opened(sample), str(tmp_path / "data.zarr")
    with claim(out, source):
        ingest(source, out, Executor())
    dataset = open_data(out, labels=[sample.labels])
    assert_holds(dataset, sample, matrix)
    assert dataset.rows.feature_names == source.rows.feature_names
    assert (dataset.grid and dataset.grid.crs) == (source.grid and source.grid.crs)
    np.testing.assert_array_equal(dense(matrix(open_data(out, like=source.encoding))), dense(sample.X))


def test_the_fingerprint_follows_the_files(sample):
    before = opened(sample).rows.fingerprint
    assert before == opened(sample).rows.fingerprint
    for file in [*Path(sample.data).rglob("*"), Path(sample.data)]:
        os.utime(file, (1, 1))
    assert before != opened(sample).rows.fingerprint


def test_a_file_cut_short_is_bad_input(sample, tmp_path):
    whole = Path(sample.data)
    if whole.suffix in (".npy", ".h5ad", ".parquet", ".gz"):
        (tmp_path / whole.name).write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    else:
        (tmp_path / whole.name).write_bytes(b"\0\1\2")
    with pytest.raises(InputError, match=whole.name):
        open_data(tmp_path / whole.name)


def test_missing_chunks_are_counted(tmp_path):
    zarr.create_array(tmp_path / "X.zarr", data=np.ones((40, 2)), chunks=(10, 2), fill_value=7)
    shutil.rmtree(tmp_path / "X.zarr/c/2")
    with pytest.warns(InputWarning, match=r"1 of .* 4 chunks .* fill value 7"):
        open_data(tmp_path / "X.zarr")


def test_a_relative_path_survives_a_change_of_folder(tmp_path, monkeypatch, matrix):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", np.eye(3))
    dataset = open_data("X.npy")
    monkeypatch.chdir("/")
    np.testing.assert_array_equal(matrix(dataset), np.eye(3))


def test_what_is_not_there_or_not_data(tmp_path):
    with pytest.raises(InputError, match="There is no file at"):
        open_data(tmp_path / "absent.csv")
    (tmp_path / "notes.docx").write_text("x")
    with pytest.raises(InputError, match="no known format"):
        open_data(tmp_path / "notes.docx")
    np.save(tmp_path / "objects.npy", np.array([[None]]))
    with pytest.raises(InputError, match="pickled"):
        open_data(tmp_path / "objects.npy")


@pytest.mark.parametrize(
    "url", ["s3://key:hush@bucket/X.zarr", "s3://key:hu/sh@b/X", "s3://b/X.npy?Signature=hush"]
)
def test_a_url_with_credentials_is_refused_without_repeating_them(url):
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID") as refusal:
        open_data(url)
    assert "hu" not in str(refusal.value)


def test_a_note_among_pictures_is_not_taken_for_the_data(tmp_path):
    for name in "a.png", "b.png", "notes.txt":
        (tmp_path / name).write_text("taken in May")
    with pytest.raises(InputError, match="give --embed path"):
        open_data(tmp_path)
