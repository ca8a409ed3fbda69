"""What a release stored opens whole, and gives that release's answers. Never rewrite an archive."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from scipy.sparse import issparse

import ecb_dask
from ecb_dask.blocks import Executor
from ecb_dask.cli import main
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import open_data
from ecb_dask.workflow.checkpoints import CheckpointFolder
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.summary import summary_checksum

SOURCES = {"dense": "dense.npy", "table": "table.csv", "sparse": "sparse.svm", "cube": "cube.tif"}
each_kind = pytest.mark.parametrize("name", SOURCES)
each_release = pytest.mark.parametrize("release", ["0.1.0", "0.2.0-stores"])
without_checksums = pytest.mark.parametrize("release", ["0.1.0"])


@pytest.fixture(autouse=True)
def stored(release, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name(f"{release}.zip"), tmp_path)
    for file in tmp_path.glob("*/summary.json"):
        summary = json.loads(file.read_text().replace("FOLDER", str(tmp_path)))
        if "checksum" in summary:  # It covers the paths.
            summary["checksum"] = summary_checksum(summary)
        file.write_text(json.dumps(summary))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def printed(capsys):
    def run(*words):
        assert main(words) == 0
        out, err = capsys.readouterr()
        assert "warning" not in err
        return out

    return run


def numbers(dataset):
    (X,) = Executor().compute([dataset.rows.take("read", np.arange(120))])
    return X.toarray() if issparse(X) else X


@each_release
@each_kind
def test_an_ingested_store_holds_its_source(name):
    ingested, source = open_data(f"{name}.zarr"), open_data(SOURCES[name])
    np.testing.assert_allclose(numbers(ingested), numbers(source), rtol=1e-6)
    assert (ingested.rows.sparse, ingested.rows.feature_names) == (
        name == "sparse",
        source.rows.feature_names,
    )
    if name == "table":
        assert ingested.ids.read(0, 120).tolist() == [f"s{row:03}" for row in range(120)]
    if name == "cube":
        assert (ingested.grid.shape, "32633" in ingested.grid.crs) == ((10, 12), True)


@each_release
@each_kind
def test_export_and_evaluate(name, printed):
    expected = pd.read_csv(f"{name}-export.csv")
    printed("export", f"{name}-run", "--out", "now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv")[expected.columns], expected)
    printed("export", f"{name}-predict.zarr", "--out", "now.csv")
    assert pd.read_csv("now.csv")["label"].equals(expected["label"])

    then = json.loads(Path(f"{name}-evaluate.json").read_text())
    now = json.loads(printed("evaluate", f"{name}-run", "--truth", "truth.csv", "--json"))
    for label, scores in then.pop("classes").items():
        assert scores.items() <= now["classes"][label].items()
    assert {key: now[key] for key in then} == then


@each_release
@each_kind
def test_suggest(name, printed):
    def suggested(*flags):
        return pd.read_csv(
            io.StringIO(printed("suggest", f"{name}-run", "-n", "5", "--workers", "0", *flags))
        )

    # Which rows are drawn is no stored thing, but how each is named is.
    columns, exported = list(pd.read_csv(f"{name}-suggest.csv")), pd.read_csv(f"{name}-export.csv")
    columns = [column for column in columns if column != "audit"]  # which only a random draw has
    for table in (suggested("--random"), suggested()):
        assert list(table)[: len(columns)] == columns
        assert len(set(table["row"]) & set(range(15, 120))) == 5
        for now, then in {"table": [("id", "id")], "cube": [("pixel y", "y"), ("pixel x", "x")]}.get(
            name, []
        ):
            assert table[now].tolist() == exported[then][table["row"]].tolist()


@each_release
@each_kind
def test_report(name, printed):
    printed("report", f"{name}-run", "--workers", "0")
    estimate = json.loads(Path(f"{name}-evaluate.json").read_text())["estimated_error"]
    page = Path(f"{name}-run/report.html").read_text()
    assert all(text in page for text in (f"{estimate:.1%}", "3 classes from 15 labels", "Map of the data"))


@each_release
@each_kind
def test_predict(name, printed):
    printed("predict", f"{name}-run", f"{name}.zarr", "--out", "now.zarr", "--workers", "0")
    now, then = zarr.open_group("now.zarr", mode="r"), zarr.open_group(f"{name}-predict.zarr", mode="r")
    for array in ("label", "proba", "novelty"):
        np.testing.assert_allclose(now[array][...], then[array][...], atol=2e-3)


@each_release
@each_kind
def test_a_refit(name, printed):
    printed("fit", f"{name}.zarr", "--labels", "labels.csv", "--out", f"{name}-run", "--workers", "0")
    stages = json.loads(Path(f"{name}-run/summary.json").read_text())["stages"]
    assert not any(stage["reused"] for stage in stages.values())
    printed("export", f"{name}-run", "--out", "now.csv")
    assert pd.read_csv("now.csv")["label"].equals(pd.read_csv(f"{name}-export.csv")["label"])


@without_checksums
def test_checkpoints_count_as_absent():
    folder = Path("table-run/checkpoints").absolute()
    assert {CheckpointFolder(str(folder)).has(file.name) for file in folder.iterdir()} == {False}


@each_release
def test_a_clustering():
    clusters = ecb_dask.load("clustering.zarr").predict(np.load("dense.npy"))
    np.testing.assert_array_equal(clusters, np.load("clusters.npy"))


@pytest.mark.parametrize("name", ["dense", "table", "cube"])
@without_checksums
def test_other_data_is_noticed_without_a_checksum(name, capsys):
    X = zarr.open_array(f"{name}.zarr/X", mode="r+")
    X[...] = X[...][::-1]
    assert main(["evaluate", f"{name}-run", "--truth", "truth.csv"]) == 2
    assert "has changed" in capsys.readouterr().err


@pytest.mark.parametrize("chunk", ["label/c/0", "id/c/0", "novelty/c/0"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-5])])
@without_checksums
def test_a_lost_or_torn_chunk_is_noticed_without_a_checksum(chunk, damage, capsys):
    damage(Path("table-run/predictions.zarr", chunk))
    assert main(["export", "table-run", "--out", "now.csv"]) == 2
    assert f"{chunk} is lost or damaged" in capsys.readouterr().err


@without_checksums
def test_a_refit_is_noticed_without_a_checksum(printed):
    predictions = Run("dense-run").predictions
    printed("fit", "dense.zarr", "--labels", "labels.csv", "--out", "dense-run", "--workers", "0")
    with pytest.raises(InputError, match="replaced while"):
        predictions.read("label", 0, 120)
