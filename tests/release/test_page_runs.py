"""Runs of release 5e66449, with the labels and audits of its page, open whole. Never rewrite the archive."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

from ecb_dask.cli import main
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.summary import summary_checksum


@pytest.fixture(autouse=True)
def truth(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("0.2.0.zip"), tmp_path)
    for file in tmp_path.glob("*/summary.json"):  # Its checksum covers the paths.
        summary = json.loads(file.read_text().replace("FOLDER", str(tmp_path)))
        file.write_text(json.dumps(summary | {"checksum": summary_checksum(summary)}))
    monkeypatch.chdir(tmp_path)
    return pd.read_csv("truth.csv")["label"]


@pytest.fixture
def printed(capsys):
    def run(*words):
        assert main(words) == 0
        return capsys.readouterr().out

    return run


def fitted(run):
    labels = Run(run).model.labels_
    return dict(zip(labels.rows.tolist(), labels.classes[labels.codes], strict=True))


def test_the_result_the_model_and_the_ingested_store_give_that_release_s_answers(printed):
    key, expected = Run("audited").summary["key"], Path("audited.csv").read_bytes()
    printed("export", "audited", "--out", "audited.csv")
    assert (Run("audited").summary["key"], Path("audited.csv").read_bytes()) == (key, expected)
    printed("predict", "audited", "table.zarr", "--out", "now.zarr", "--workers", "0")
    now, then = (zarr.open_group(name, mode="r") for name in ("now.zarr", "predicted.zarr"))
    np.testing.assert_array_equal(now["label"][:], then["label"][:])
    np.testing.assert_allclose(now["proba"][:], then["proba"][:], atol=2e-3)


def test_the_page_s_audits_are_kept_and_the_valid_one_is_used(printed):
    now, then = (
        json.loads(printed("evaluate", "audited", "--json")),
        json.loads(Path("audited.json").read_text()),
    )
    for name in ("error", "n_scored", "classes", "estimated_error"):
        assert now[name] == then[name]
    assert now["audit"]["level"] == 0.9
    history = pd.read_csv(io.StringIO(printed("labels", "audited", "--history")))
    assert history[history["action"] == "audited"].value_counts("source").tolist() == [12, 12]


def test_the_page_s_corrections_survive_the_first_fit_repeated(truth, printed):
    printed("fit", "table.zarr", "--labels", "labels.csv", "--out", "audited", "--quiet")
    assert fitted("audited") == dict(truth[:15]) | {20: truth[20], 0: "yew", 21: "yew"}


@pytest.mark.parametrize("is_sorted", [False, True])
def test_labels_that_a_later_fit_left_out_join_its_own(is_sorted, truth, printed):
    if is_sorted:
        pd.read_csv("table.csv")[::-1].to_csv("table.csv", index=False)
    printed("export", "behind", "--out", "now.csv")
    exported = pd.read_csv("now.csv").iloc[list(fitted("behind"))]
    expected = dict(truth[:15].drop(2)) | {3: "elm", 0: "yew", 21: "yew"}
    assert dict(exported[["id", "label"]].to_numpy()) == {
        f"s{row:03}": name for row, name in expected.items()
    }


def test_a_run_that_was_never_fitted(truth, printed):
    printed("export", "unfitted", "--out", "now.csv")
    assert fitted("unfitted") == dict(truth[:9])
