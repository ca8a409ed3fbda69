from pathlib import Path

import numpy as np
import pytest
import zarr

from ecb_dask.blocks import Executor
from ecb_dask.cli import main
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import open_data
from tests.io.reading import read_labels


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("key,size,colour,kind\n01,1,red,7\n02,2,blue,\n")
    Path("b.csv").write_text("kind,key,colour,size\n8,03,green,3\n")


def ingest(*arguments, out="data.zarr"):
    return main(["ingest", *arguments, "--id", "key", "--out", out, "--workers", "0", "--quiet"])


def values(dataset):
    return Executor().compute([dataset.rows.take("test", np.arange(dataset.rows.n_rows))])[0].tolist()


@pytest.mark.parametrize("flags", [[], ["--labels", "kind"]])
def test_shards_become_one_store_whose_labels_stay_out_of_the_features(flags):
    assert ingest("b.csv", "a.csv", *flags) == 0
    dataset = open_data("data.zarr", labels=["kind"])
    assert dataset.rows.feature_names == ("colour=blue", "colour=green", "colour=red", "size")
    assert values(dataset) == [[0, 1, 0, 3], [0, 0, 1, 1], [1, 0, 0, 2]]
    assert (dataset.id, dataset.ids.read(0, 3).tolist()) == ("key", ["03", "01", "02"])
    labels, _ = read_labels(["kind"], dataset)
    assert (labels.rows.tolist(), repr(labels.classes.tolist())) == ([0, 1], "[7, 8]")


def test_new_data_gets_the_fitted_categories_though_it_was_ingested_with_others():
    assert ingest("a.csv") == ingest("b.csv", "a.csv", out="new.zarr") == 0
    like = open_data("data.zarr", labels=["kind"]).encoding
    assert values(open_data("new.zarr", like=like)) == [[3, 0, 0], [1, 0, 1], [2, 1, 0]]


def test_only_an_unfinished_store_is_replaced():
    assert (ingest("a.csv"), ingest("a.csv"), ingest("b.csv"), ingest("a.csv", out="b.csv")) == (0, 0, 2, 2)
    zarr.open_group("data.zarr").attrs["complete"] = False
    with pytest.raises(InputError, match="not complete"):
        open_data("data.zarr")
    assert ingest("b.csv") == 0
    assert open_data("data.zarr").rows.n_rows == 1


def test_a_store_that_has_lost_a_chunk_of_its_ids_is_refused():
    assert ingest("a.csv") == 0
    Path("data.zarr/columns/0/c/0").unlink()
    with pytest.raises(InputError, match="chunk"):
        open_data("data.zarr")
