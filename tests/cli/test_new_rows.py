"""The loop on new rows: predict, review, label, and refit on the old and new files together."""

import json
import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import rasterio
import scipy.sparse as sp
from rasterio.transform import from_origin

from ecb_dask.cli import main

NAMES = np.array(["ash", "birch", "cedar", "elm"])
QUICK = "--set n_landmarks=80 --set n_estimators=2"


def trees(n, seed, n_classes):
    rng = np.random.default_rng(seed)
    kind = rng.integers(n_classes, size=n)
    table = pd.DataFrame(8 * np.eye(5)[kind] + rng.normal(size=(n, 5)), columns=list("abcde"))
    return table.round(3), NAMES[kind]


OLD, OLD_TRUTH = trees(400, 0, 3)
NEW, NEW_TRUTH = trees(300, 1, 4)
LABELS = pd.DataFrame({"row": range(30), "label": OLD_TRUTH[:30]})


def words(line):
    return [*line.split(), *([] if line.startswith(("export", "evaluate")) else ["--workers", "0"])]


@pytest.fixture(scope="module")
def predicted(tmp_path_factory):
    """The rows have no ids, and the new file comes first by name."""
    folder = tmp_path_factory.mktemp("days")
    (folder / "days").mkdir()
    OLD.to_csv(folder / "days/old.csv", index=False)
    NEW.assign(note=[f"tree {i}" for i in range(len(NEW))]).to_csv(folder / "noted.csv", index=False)
    NEW.to_csv(folder / "new.csv", index=False)
    LABELS.to_csv(folder / "labels.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(words(f"fit days/old.csv --labels labels.csv --out run {QUICK}")) == 0
        assert main(words("predict run new.csv --out out")) == 0
    return folder


@pytest.fixture
def ecb(predicted, tmp_path, monkeypatch, command):
    monkeypatch.chdir(shutil.copytree(predicted, tmp_path / "copy"))

    def run(line, code=0):
        ended = command(*words(line))
        assert ended.code == code, ended.err
        return ended.out + ended.err

    return run


def test_predict_tells_of_the_new_class(ecb):
    said = ecb("predict run noted.csv --out noted")
    assert "warning: These rows differ" in said
    assert "moved columns    d: +" in said
    summary = json.loads(ecb("evaluate noted --json"))
    [group], share = summary["drift"]["groups"], np.mean(NEW_TRUTH == "elm")
    assert NEW_TRUTH[int(group["typical"].removeprefix("row "))] == "elm"
    assert group["n_rows"] == pytest.approx(300 * share, rel=0.1)
    assert summary["estimated_error"] == pytest.approx(share, abs=0.1)
    assert summary["error_interval"] is None

    ecb("export noted --show note --min-confidence 0.8 --out sure.csv")
    sure = pd.read_csv("sure.csv")
    assert sure["note"][7] == "tree 7"
    assert sure["label"][NEW_TRUTH == "elm"].isna().all()
    assert np.mean((sure["label"] == NEW_TRUTH)[NEW_TRUTH != "elm"]) > 0.9


def test_usual_rows_get_an_interval_and_may_go_to_a_table(ecb):
    usual, truth = trees(300, 2, 3)
    usual.to_csv("usual.csv", index=False)
    said = ecb("predict run usual.csv --out found.csv")
    assert [text in said for text in ("none was found", "90% interval", "warning")] == [True, True, False]
    assert np.mean(pd.read_csv("found.csv")["label"] == truth) > 0.99
    assert "one of the inputs" in ecb("predict run usual.csv --out usual.csv", 2)
    assert "other than an export" in ecb("predict run usual.csv --out new.csv", 2)
    assert "no image" in ecb("predict run usual.csv --out map.tif", 2)


def test_an_audit_measures_the_new_rows_even_once_the_run_is_gone(ecb):
    shutil.rmtree("run")
    ecb("suggest out --audit -n 300 --out audit.csv")
    audit = pd.read_csv("audit.csv")
    audit.assign(label=NEW_TRUTH[audit["row"]]).to_csv("audit.csv", index=False)
    scores = json.loads(ecb("evaluate out --truth audit.csv --json"))
    assert (scores["n_scored"], scores["error"]) == (
        300,
        pytest.approx(np.mean(NEW_TRUTH == "elm"), abs=0.01),
    )
    ecb("export out --max-error 0.05 --truth audit.csv --out proven.csv")
    assert pd.read_csv("proven.csv")["label"][NEW_TRUTH == "elm"].isna().mean() > 0.8


@pytest.mark.parametrize("data", ["new.csv", "part-*.csv"])
def test_the_output_finds_its_own_audit_and_keeps_it_when_predicted_again(ecb, data):
    NEW[:100].to_csv("part-1.csv", index=False)
    NEW[100:].to_csv("part-2.csv", index=False)
    ecb(f"predict run {data} --out out")
    ecb("suggest out --audit -n 100 --out audit.csv")
    audit = pd.read_csv("audit.csv")
    rows = audit["row"] + 100 * (audit["file"] == "part-2.csv")
    audit.assign(label=NEW_TRUTH[rows]).to_csv("audit.csv", index=False)
    scores = json.loads(ecb("evaluate out --json"))
    assert (scores["n_scored"], scores["audit"]["level"]) == (100, 0.9)
    assert scores["audit"]["error"]["low"] < np.mean(NEW_TRUTH == "elm") < scores["audit"]["error"]["high"]
    Path("audit.csv").unlink()
    ecb(f"predict run {data} --out out")
    assert json.loads(ecb("evaluate out --json")) == scores
    ecb("export out --max-error 0.2 --out proven.csv")
    assert main(["labels", "out", "--rename", "ash", "yew"]) == 2


@pytest.mark.slow
def test_the_report_is_about_the_new_rows(ecb):
    page = Path(ecb("report out").strip()).read_text()
    assert "differ from the fitted ones" in page
    assert "No label reaches 1 region" in page
    assert "Labels to check" not in page


def test_bare_predictions_are_not_taken_for_data(ecb):
    assert "only `ecb export` reads bare predictions" in ecb("suggest run/predictions.zarr", 2)


def test_changed_rows_are_refused(ecb):
    NEW[::-1].to_csv("new.csv", index=False)
    summary = json.loads(Path("out/label/summary.json").read_text())
    summary["inputs"]["data"] = "new.csv"  # in the copy
    Path("out/label/summary.json").write_text(json.dumps(summary))
    assert "has changed since it was predicted" in ecb("suggest out", 2)


def test_labels_on_new_rows_go_into_a_refit_on_both_files(ecb):
    ecb("suggest out -n 8 --out next.csv")
    asked = pd.read_csv("next.csv")
    assert NEW_TRUTH[asked["row"][0]] == "elm"
    asked.assign(label=NEW_TRUTH[asked["row"]]).to_csv("next.csv", index=False)
    shutil.copy("new.csv", "days")
    for name, truth in ("old.csv", [*NEW_TRUTH, *OLD_TRUTH]), ("a.csv", [*OLD_TRUTH, *NEW_TRUTH]):
        shutil.move("days/old.csv", f"days/{name}")
        ecb(f"fit days --labels next.csv --out run {QUICK}")
        ecb("export run --out all.csv")
        assert np.mean(pd.read_csv("all.csv")["label"] == truth) > 0.99


def test_the_batch_column_is_used_or_asked_for(ecb):
    shifts, site = 6 * np.array([[0, 0, 0, 0, 0], [-1, 1, 0, 0, 0]]), np.arange(400) % 2
    (OLD + shifts[site]).assign(site=site).to_csv("sites.csv", index=False)
    ecb(f"fit sites.csv --labels labels.csv --batch site --out sited {QUICK}")
    usual, truth = trees(40, 2, 3)
    usual += shifts[site[:40]]
    for column, flag in ("site", ""), ("place", "--batch place"):
        usual.assign(**{column: site[:40]}).to_csv("usual.csv", index=False)
        assert "1: confidence" in ecb(f"predict sited usual.csv --out found.csv {flag}")
        assert np.mean(pd.read_csv("found.csv")["label"] == truth) > 0.97
    later, truth = trees(300, 3, 3)
    later = (later + 6 * np.array([1, 0, -1, 0, 1])).assign(site=2)
    later.to_csv("later.csv", index=False)
    later[:20].to_csv("few.csv", index=False)
    assert "too few to match" in ecb("predict sited few.csv --out found.csv", 2)
    ecb("predict sited later.csv --out later")
    ecb("predict later few.csv --out found.csv")
    assert (pd.read_csv("found.csv")["label"] == truth[:20]).all()
    assert "give each row's batch" in ecb("predict sited usual.csv --out other", 2)


def test_cells_on_other_gene_names_come_back_as_cells(ecb):
    var = pd.DataFrame({"symbol": list("edcba")}, [f"ENSG{i}" for i in range(5)])
    anndata.AnnData(OLD.to_numpy()[:50, ::-1].copy(), var=var).write_h5ad("query.h5ad")
    ecb("predict run query.h5ad --out typed.h5ad")
    assert (anndata.read_h5ad("typed.h5ad").obs["ecb_label"] == OLD_TRUTH[:50]).all()


def test_a_scene_goes_to_a_map_unless_its_pixels_have_another_size(ecb):
    cover = np.repeat(np.arange(3), 8)[None].repeat(20, axis=0)
    for seed, (name, size) in enumerate([("old", 10), ("new", 10), ("coarse", 30)]):
        bands = 5 * np.eye(3)[:, cover] + np.random.default_rng(seed).normal(size=(3, 20, 24))
        place = {"crs": "EPSG:32633", "transform": from_origin(4e5, 5e6, size, size)}
        with rasterio.open(f"{name}.tif", "w", "GTiff", 24, 20, 3, dtype="float32", **place) as raster:
            raster.write(bands.astype("f4"))
    pd.DataFrame({"row": range(0, 480, 19), "label": cover.ravel()[::19]}).to_csv("cover.csv", index=False)
    ecb(f"fit old.tif --labels cover.csv --out scene {QUICK}")
    ecb("predict scene new.tif --out map.tif")
    with rasterio.open("map.tif") as raster:
        assert np.mean(raster.read(1) == cover) > 0.97
    assert "30 wide" in ecb("predict scene coarse.tif --out map.tif", 2)


@pytest.mark.parametrize("kind", ["npy", "h5ad"])
def test_arrays_and_cells_are_joined_by_a_pattern(ecb, kind):
    """The later cells have their genes in another order, no column of labels, and a dense matrix."""
    if kind == "npy":
        np.save("day-1.npy", OLD.to_numpy())
        np.save("day-2.npy", NEW.to_numpy())
    else:
        known = pd.DataFrame({"kind": LABELS["label"]}, range(400)).rename(index="old{}".format)
        var = pd.DataFrame(index=OLD.columns)
        anndata.AnnData(sp.csr_matrix(OLD), known, var).write_h5ad("day-1.h5ad")
        anndata.AnnData(NEW[list("edcba")].rename(index="new{}".format)).write_h5ad("day-2.h5ad")
    ecb(f"fit day-1.{kind} --labels {'labels.csv' if kind == 'npy' else 'kind'} --out joined {QUICK}")
    ecb(f"predict joined day-2.{kind} --out later")
    ecb("suggest later -n 8 --out next.csv")
    asked = pd.read_csv("next.csv")
    asked.assign(label=NEW_TRUTH[asked["row"]]).to_csv("next.csv", index=False)
    ecb(f"fit day-*.{kind} --labels {'kind' * (kind == 'h5ad')} next.csv --out joined {QUICK}")
    ecb("export joined --out all.h5ad")
    assert np.mean(anndata.read_h5ad("all.h5ad").obs["ecb_label"] == [*OLD_TRUTH, *NEW_TRUTH]) > 0.99


def test_arrays_of_other_widths_are_not_joined(ecb):
    np.save("x-1.npy", OLD.to_numpy())
    np.save("x-2.npy", NEW.to_numpy()[:, :3])
    assert "has 3 features" in ecb("fit x-*.npy --labels labels.csv --out joined", 2)
