import io
import json
import shutil
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rasterio
from sklearn.base import clone
from sklearn.datasets import make_blobs

import ecb_dask
from ecb_dask.cli import main

HERE = "--workers", 0
QUICK = "--set", "n_landmarks=40", "--set", "n_estimators=0", "--quiet", *HERE
NAMES = np.array(["cat", "<b>dog", "\x9b31mowl"])


def ecb(*words):
    assert main(list(map(str, words))) == 0


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """Classes that overlap, so that the fit makes mistakes; and a filled-in audit of it."""
    folder = tmp_path_factory.mktemp("pets")
    X, y = make_blobs([3000, 1800, 200], centers=[[0, 0], [2.5, 0], [0, 4]], random_state=0)
    X[-50:] = np.nan
    data = pd.DataFrame({"id": [f"{row:05}" for row in range(5000)], "a": X[:, 0], "b": X[:, 1]})
    data.to_parquet(folder / "data.parquet")
    pd.DataFrame({"row": range(120), "label": NAMES[y[:120]]}).to_csv(folder / "labels.csv", index=False)
    fit = "fit", folder / "data.parquet", *QUICK, "--set", "missing=skip", "--labels", folder / "labels.csv"
    ecb(*fit, "--out", folder / "run")
    ecb("export", folder / "run", "--out", folder / "all.parquet")
    ecb("suggest", folder / "run", "--audit", "--out", folder / "blank.csv", *HERE)
    blank = pd.read_csv(folder / "blank.csv", dtype={"id": str})
    audit = blank.assign(label=NAMES[y[blank["row"]]])
    audit.to_csv(folder / "audit.csv", index=False)
    answers = pd.read_parquet(folder / "all.parquet").assign(truth=NAMES[y])[120:-50]
    return SimpleNamespace(
        folder=folder, run=folder / "run", data=data, truth=NAMES[y], fit=fit, audit=audit, answers=answers
    )


@pytest.fixture
def scored(pets, command, tmp_path):
    def run(table, folder=pets.run):
        table.to_csv(tmp_path / "truth.csv", index=False)
        code, out, err = command("evaluate", folder, "--truth", tmp_path / "truth.csv", "--json")
        assert code == 0, err
        return json.loads(out), err

    return run


def test_an_audit_tells_the_error_and_the_true_totals(pets, scored, command):
    assert len(pets.audit) == 300
    assert pets.audit["row"].between(120, 4949).all()
    assert not any(name in (pets.folder / "blank.csv").read_text() for name in ("cat", "dog", "owl"))
    scores, said = scored(pets.audit)
    audit, error = scores["audit"], np.mean(pets.answers["label"] != pets.answers["truth"])
    assert (audit["design"], audit["level"], audit["n_answered"], audit["n_unanswered"]) == (
        "stratified",
        0.9,
        4830,
        50,
    )
    assert (said, scores["error"]) == ("", pytest.approx(audit["error"]["estimate"]))
    assert audit["error"]["estimate"] == pytest.approx(error, abs=0.05)
    assert 0.03 < audit["error"]["high"] - audit["error"]["low"] < 0.08
    totals = {own["name"]: own["total"]["estimate"] for own in audit["classes"]}
    assert totals == pytest.approx(pd.Series(pets.truth[:-50]).value_counts().to_dict(), abs=250)
    assert sum(totals.values()) == pytest.approx(4950)
    worst = [min(own["precision"]["estimate"], own["recall"]["estimate"]) for own in audit["classes"]]
    assert worst == sorted(worst)

    text = command("evaluate", pets.run, "--truth", pets.folder / "audit.csv").out
    assert f"({audit['error']['low']:.2%} to {audit['error']['high']:.2%})" in text
    assert "50 rows, in none of these figures" in text
    assert "\x9b" not in text


def test_the_design_survives_a_spreadsheet(pets, scored, command, tmp_path):
    expected = scored(pets.audit)[0]
    saved = pets.audit.assign(id=pets.audit["id"].str.strip('="')).sort_values("label").iloc[:, ::-1]
    saved.to_excel(tmp_path / "sorted.xlsx", index=False)
    saved.to_csv(tmp_path / "sorted.csv", index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n")
    for name in ("sorted.xlsx", "sorted.csv"):
        assert json.loads(command("evaluate", pets.run, "--truth", tmp_path / name, "--json").out) == expected


def test_blank_and_deleted_lines_widen_the_intervals_and_added_ones_are_left_out(pets, scored):
    whole = scored(pets.audit)[0]["audit"]
    blank, said = scored(pets.audit.assign(label=pets.audit["label"][30:]))
    assert "no label: 30 of 300" in said
    assert blank == scored(pets.audit[30:])[0]
    assert blank["audit"]["error"]["low"] <= whole["error"]["low"]
    assert blank["audit"]["error"]["high"] > whole["error"]["high"] + 0.05

    own = pets.answers.drop(pets.audit["row"])[:40].assign(label="cat")[["id", "label"]]
    more, said = scored(pd.concat([pets.audit, own]))
    assert "did not draw are left out: 40" in said
    assert more["audit"]["error"] == whole["error"]


def test_a_spoilt_design_is_refused(pets, command, refused, tmp_path):
    other = pd.read_csv(
        io.StringIO(command("suggest", pets.run, "--audit", "--seed", 1, *HERE).out), dtype={"id": str}
    )
    other = other[~other["row"].isin(pets.audit["row"])].assign(label="cat")
    tables = {
        "sorted without the others": pets.audit.assign(id=sorted(pets.audit["id"])),
        "mixes several audits": pd.concat([pets.audit, other]),
    }
    for message, table in tables.items():
        table.to_csv(tmp_path / "spoilt.csv", index=False)
        assert message in refused("evaluate", pets.run, "--truth", tmp_path / "spoilt.csv")


def test_other_truth_gets_no_guarantee_unless_it_covers_every_answer(pets, scored, refused, tmp_path):
    chosen = pets.audit[["id", "label"]].assign(audit="yes")
    audit = scored(chosen)[0]["audit"]
    assert (audit["design"], audit["level"], audit["error"]["high"]) == (None, None, None)
    assert {own["total"]["estimate"] for own in audit["classes"]} == {None}
    export = "export", pets.run, "--out", tmp_path / "sure.csv", "--max-error", 0.05, "--truth"
    assert "can guarantee no error" in refused(*export, tmp_path / "truth.csv")

    scores = scored(pd.DataFrame({"row": range(5000), "label": pets.truth}))[0]
    wrong = np.sum(pets.answers["label"] != pets.answers["truth"])
    assert (scores["error"], scores["n_unanswered"]) == ((wrong + 50) / 4880, 50)
    assert list(scores["audit"]["error"].values()) == pytest.approx([wrong / 4830] * 3)
    cells = {(own["answer"], own["truth"]): own["rows"]["low"] for own in scores["audit"]["confusion"]}
    assert cells == pets.answers.value_counts(["label", "truth"]).to_dict()


def test_after_a_refit_an_audit_gives_only_estimates(pets, scored, refused, tmp_path):
    run = shutil.copytree(pets.run, tmp_path / "run")
    pets.answers.drop(pets.audit["row"])[:20].assign(label=lambda own: own["truth"])[["id", "label"]].to_csv(
        tmp_path / "more.csv", index=False
    )
    ecb(*pets.fit, tmp_path / "more.csv", "--out", run)
    scores, said = scored(pets.audit, run)
    assert "have changed since this audit was drawn" in said
    assert (scores["n_fitted"], scores["n_scored"], scores["audit"]["level"]) == (0, 300, None)
    # The rare class is a larger part of the audit than of the data, which the weights undo.
    weighed = sum(own["rows"]["estimate"] for own in scores["audit"]["confusion"])
    assert weighed == pytest.approx(4830, rel=0.001)
    export = "export", run, "--out", tmp_path / "sure.csv", "--max-error", 0.05, "--truth"
    assert "drawn for other answers" in refused(*export, tmp_path / "truth.csv")


def test_export_keeps_what_the_audit_vouches_for(pets, command, refused, tmp_path):
    # So large an audit that hardly any draw keeps all the answers or none.
    command("suggest", pets.run, "--audit", "-n", 2500, "--out", large := tmp_path / "large.csv", *HERE)
    audit = pd.read_csv(large, dtype={"id": str})
    audit.assign(label=pets.truth[audit["row"]]).to_csv(large, index=False)
    export = "export", pets.run, "--out", tmp_path / "sure.parquet", "--truth", large
    said = command(*export, "--max-error", 0.06).out
    sure = pd.read_parquet(tmp_path / "sure.parquet")[120:-50]
    kept = sure["label"].notna()
    assert f"{kept.sum():,} of the 4,830 answers are kept" in said
    assert 0.5 < kept.mean() < 1
    assert np.mean((sure["label"] != pets.answers["truth"])[kept]) < 0.07
    assert sure["confidence"][kept].min() > sure["confidence"][~kept].max()

    assert "None of the answers is kept" in command(*export, "--max-error", 0.001).out
    assert pd.read_parquet(tmp_path / "sure.parquet")["label"].dropna().tolist() == list(pets.truth[:120])
    assert "go together" in refused(*export)
    assert "such as 0.05" in refused(*export, "--max-error", 5)
    assert "drop --min-confidence" in refused(*export, "--max-error", 0.1, "--min-confidence", 0.5)
    assert "no answers to audit" in refused("suggest", pets.folder / "data.parquet", "--audit")


def test_python_gives_the_same(pets, scored, command, tmp_path):
    X, y = pets.data[["a", "b"]], np.where(np.arange(5000) < 120, pets.truth, "")
    model = clone(ecb_dask.load(pets.run / "model.zarr")).fit(
        X, y
    )  # A saved model lacks the graph's answers.
    audit = model.audit(X)
    assert audit[["row", "audit"]].equals(pets.audit[["row", "audit"]])
    audit["label"] = pets.truth[audit["row"]]
    assert model.evaluate(X, audit).items() <= scored(pets.audit)[0].items()
    assert model.evaluate(X, pets.truth)["audit"]["design"] == "complete"
    assert (
        model.evaluate(X, model.audit(X, 50, stratified=False).assign(label="cat"))["audit"]["design"]
        == "random"
    )
    export = "export", pets.run, "--out", tmp_path / "sure.csv", "--truth", pets.folder / "audit.csv"
    assert f"{model.confidence_threshold(X, audit, 0.1):.7g} up" in command(*export, "--max-error", 0.1).out
    assert model.evaluate(X, audit.replace({"label": {"cat": "Cat"}})) == model.evaluate(X, audit)
    with pytest.raises(ecb_dask.errors.InputError, match="each once"):
        model.evaluate(X, pd.concat([audit, audit]))


@pytest.mark.slow
def test_a_cluster_draws_and_scores_alike(pets, client, command):
    out = command("suggest", pets.run, "--audit", "--scheduler", client.scheduler.address).out
    assert pd.read_csv(io.StringIO(out))["audit"].equals(pets.audit["audit"])
    model, X = ecb_dask.load(pets.run / "model.zarr"), pets.data[["a", "b"]]
    assert model.evaluate(dd.from_pandas(X, npartitions=3), pets.audit) == model.evaluate(X, pets.audit)


def test_the_report_leads_with_the_audit(pets, scored, tmp_path):
    error = scored(pets.audit)[0]["audit"]["error"]
    ecb("report", pets.run, "--truth", pets.folder / "audit.csv", "--out", tmp_path / "page.html", *HERE)
    page = (tmp_path / "page.html").read_text()
    headline = page.partition("<h2>")[2].partition("</h2>")[0]
    assert headline == "The audit finds {estimate:.1%} of the answers wrong ({low:.1%} to {high:.1%})".format(
        **error
    )
    assert "<td>&lt;b&gt;dog</td>" in page.partition('id="audited-classes"')[2].partition("</table>")[0]


@pytest.mark.parametrize(
    ("crs", "transform", "hectares"),
    [
        (32617, (30, 0, 5e5, 0, -30, 4e6), 0.09),
        (32617, (24, 18, 5e5, 18, -24, 4e6), 0.09),
        (2264, (100, 0, 2e6, 0, -100, 7e5), 0.0929034),
        (3857, (30, 0, 5e5, 0, -30, 8e6), None),
        (4326, (0.001, 0, 5, 0, -0.001, 50), None),
    ],
    ids=["metres", "rotated", "feet", "web mercator", "degrees"],
)
def test_a_projected_scene_has_its_totals_in_hectares(crs, transform, hectares, command, tmp_path):
    truth = np.arange(900).reshape(30, 30) // 300
    bands = (truth + np.random.default_rng(0).normal(0, 0.1, (2, 30, 30))).astype("f4")
    place = {"crs": f"EPSG:{crs}", "transform": rasterio.Affine(*transform), "dtype": "float32"}
    with rasterio.open(tmp_path / "scene.tif", "w", "GTiff", 30, 30, 2, **place) as scene:
        scene.write(bands)
    np.save(tmp_path / "labels.npy", np.where(np.arange(900) % 50 == 0, truth.ravel(), -1))
    run = tmp_path / "run"
    ecb(
        "fit",
        tmp_path / "scene.tif",
        "--labels",
        tmp_path / "labels.npy",
        "--out",
        run,
        *QUICK,
        "--set",
        "structure=lsc",
    )
    audit = pd.read_csv(io.StringIO(command("suggest", run, "--audit", "-n", 60, *HERE).out))
    audit.assign(label=truth.ravel()[audit["row"]]).to_csv(tmp_path / "audit.csv", index=False)
    _, out, err = command("evaluate", run, "--truth", tmp_path / "audit.csv", "--json")
    assert ("distorts areas" in err) == (crs == 3857)
    for own in json.loads(out)["audit"]["classes"]:
        assert own["hectares"] == (
            hectares and pytest.approx({k: hectares * n for k, n in own["total"].items()}, 1e-5)
        )
