"""The predictions store, and what is exported from it."""

import csv
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

from ecb_dask.blocks import Executor
from ecb_dask.cli import main
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import open_data
from ecb_dask.io.results.predictions import Predictions, write_predictions
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import Prediction
from tests.io.reading import read_labels

N = 600
CLASSES = ["007", "<b>", "=1+1", "Größe", "NA"]
CODES, SURE = np.arange(N) % 5, np.linspace(0.3, 1, N, dtype="f4")


@dataclass
class Oracle:
    """Reads the class and its probability off a row; row 7 has no answer."""

    failing: int = -1
    asked: list = field(default_factory=list)

    def predict(self, block, first_row=0):
        if first_row == self.failing:
            raise KeyboardInterrupt
        self.asked.append(first_row)
        proba = np.where(block[:, :1] == np.arange(5), block[:, 1:], (1 - block[:, 1:]) / 4).astype("f4")
        proba[first_row + np.arange(len(block)) == 7] = np.nan
        return Prediction(proba, 1 - proba.max(axis=1))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr("ecb_dask.blocks.rows.MAX_BLOCK_ROWS", 128)
    monkeypatch.setattr("ecb_dask.io.stores.BATCH_ROWS", 50)
    monkeypatch.setattr("ecb_dask.io.results.predictions.WAVE", 2)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table():
    ids = ["@home", *(f"{i:04}" for i in range(1, N))]
    pd.DataFrame({"id": ids, "code": CODES, "sure": SURE}).to_parquet("data.parquet", row_group_size=70)
    return open_data("data.parquet")


def write(dataset, oracle=None, classes=CLASSES, **options):
    return write_predictions("out", dataset, oracle or Oracle(), classes, Executor(n_jobs=1), **options)


def test_every_row_has_its_answer_and_given_labels_are_kept(table):
    tally = write(table, given=Labels(np.array([7, 130]), np.array([0, 3]), np.array(CLASSES)))
    result, expected = xr.open_zarr("out"), CODES.copy()
    expected[[7, 130]] = -1, 3  # row 7 cannot be judged, so even its label gives it no class
    np.testing.assert_array_equal(result["label"], expected)
    assert result["label"].dtype == "int32"
    assert (result.attrs["classes"], result.attrs["complete"]) == (CLASSES, True)
    assert result["id"].values.tolist() == pd.read_parquet("data.parquet")["id"].tolist()
    assert result["proba"].sel({"class": "Größe"})[130] == result["confidence"][130] == 1
    assert (tally.counts.tolist(), tally.unanswered) == (np.bincount(expected + 1)[1:].tolist(), 1)
    assert write(table).unanswered == 1


def test_a_stopped_result_says_so_and_resumes(table):
    with pytest.raises(KeyboardInterrupt):
        write(table, Oracle(failing=256), key="a")
    with pytest.raises(InputError, match="not complete"):
        Predictions("out")
    assert not write(table, oracle := Oracle(), key="a").reused
    assert min(oracle.asked) == 256
    np.testing.assert_array_equal(Predictions("out").read("label", 8, N), CODES[8:])


def test_only_absent_and_damaged_chunks_are_redone(table, tmp_path):
    first = write(table, key="a")
    assert write(table, Oracle(failing=0), key="a").reused
    (tmp_path / "out/novelty/c/1").unlink()
    (tmp_path / "out/proba/c/3/0").write_bytes((tmp_path / "out/proba/c/3/0").read_bytes()[:-9])
    again = write(table, oracle := Oracle(), key="a")
    assert (sorted(oracle.asked), again.counts.tolist()) == ([128, 384], first.counts.tolist())
    write(table, oracle := Oracle(), key="b")
    assert len(oracle.asked) == 5


def test_a_spreadsheet_gets_text_and_it_reads_back_as_labels(table):
    write(table)
    assert main(["export", "out", "--out", "out.csv"]) == 0
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        lines = list(csv.reader(file))
    assert lines[0] == ["id", "label", "confidence", "novelty"]
    assert [line[1] for line in lines[1:6]] == ["007", "<b>", "'=1+1", "Größe", "NA"]
    assert (lines[1][0], lines[8], len(lines)) == ("'@home", ["0007", "", "", ""], N + 1)
    labels, _ = read_labels(["out.csv"], table, unlabelled=[""])
    assert labels.classes.tolist() == CLASSES
    np.testing.assert_array_equal(labels.codes, np.delete(CODES, 7))


@pytest.mark.parametrize("classes", [CLASSES, [-2, -1, 0, 1, 2**60 + 1]])
def test_parquet_has_no_label_below_the_confidence(table, classes):
    write(table, classes=classes)
    assert main(["export", "out", "--out", "out.parquet", "--min-confidence", "0.8"]) == 0
    labels = pd.read_parquet("out.parquet")["label"]
    np.testing.assert_array_equal(labels.isna(), SURE < 0.8)
    assert labels.dropna().tolist() == [classes[code] for code in CODES[SURE >= 0.8]]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.parquet"])
def test_an_export_replaces_only_an_export(table, tmp_path, name):
    write(table)
    assert main(["export", "out", "--out", name]) == main(["export", "out", "--out", name]) == 0
    (tmp_path / name).write_text("id,label\n")
    assert main(["export", "out", "--out", name]) == 2
    assert (tmp_path / name).read_text() == "id,label\n"


@pytest.mark.parametrize("flags", [["a.tif"], ["a.doc"], ["a.csv", "--min-confidence", "80"]])
def test_a_bad_export_leaves_nothing(table, tmp_path, flags):
    write(table)
    assert main(["export", "out", "--out", *flags]) == 2
    assert sorted(own.name for own in tmp_path.iterdir()) == ["data.parquet", "out"]


@pytest.mark.parametrize(
    ("classes", "pixels", "nodata"),
    [(CLASSES, range(5), -1), ([0, 10, 20, 30, 40_000],) * 2 + (-1,), ([-1, 0, 1, 2, 3],) * 2 + (-2,)],
)
def test_a_map_keeps_its_place_and_its_classes(classes, pixels, nodata):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 4e5, 0, -10, 5e6)}
    with rasterio.open("cube.tif", "w", "GTiff", 30, 20, 2, dtype="float32", **place) as raster:
        raster.write(np.stack([CODES, SURE]).reshape(2, 20, 30))
    write(open_data("cube.tif"), classes=classes)
    assert main(["export", "out", "--out", "map.tif"]) == main(["export", "out", "--out", "map.csv"]) == 0
    expected = np.array(pixels)[CODES]
    expected[7] = nodata
    with rasterio.open("map.tif") as raster:
        np.testing.assert_array_equal(raster.read(1), expected.reshape(20, 30))
        assert (raster.crs, raster.transform, raster.nodata) == (*place.values(), nodata)
        assert raster.tags(1)[f"CLASS_{pixels[3]}"] == str(classes[3])
    assert pd.read_csv("map.csv").loc[31, ["y", "x"]].tolist() == [5e6 - 15, 4e5 + 15]
    assert main(["export", "out", "--out", "cube.tif"]) == 2
