import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from benchmarks.common.datasets import hide, load
from ecb_dask import ConsistencyClassifier, HarmonicClassifier, LDSClassifier
from pipelines.studies import fits
from pipelines.studies.__main__ import main
from pipelines.studies.tables import comparison
from pipelines.studies.tuning import label_folds, tuned


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two blobs that overlap a little, under the names of three of the papers' sets."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    X, y = make_blobs(200, centers=[(0, 0, 0), (3.5, 0, 0)], random_state=0)
    splits = {f"labelled_{n}": [rng.permutation(200)[:n] for _ in range(2)] for n in (10, 100)}
    for name in ("g50c", "g241c", "uci_wdbc"):
        np.savez(folder / name, X=X, y=y, **splits)
    return folder


@pytest.fixture
def study(folder, tmp_path):
    def run(name, *options):
        main([name, "--data", str(folder), "--out", str(tmp_path), *options])
        return pd.read_csv(tmp_path / f"{name}.csv"), (tmp_path / f"{name}.md").read_text(encoding="utf-8")

    return run


def test_the_graph_study_gives_what_the_estimators_give(study, folder):
    records, text = study("graph", "--sets", "g50c", "--splits", "1", "--methods", "CM", "GGRFM", "LDS")
    data, errors = load(folder, "g50c"), records.set_index(["method", "setting"]).error
    for key, estimator in {
        ("CM", "rho=0 n_neighbors=10 width=0.25"): ConsistencyClassifier(width=0.25),
        ("GGRFM", "rho=4 n_neighbors=10 width=2 normalize"): HarmonicClassifier(
            rho=4, width=2, normalize=True
        ),
        ("LDS", "rho=4 C=10"): LDSClassifier(),
    }.items():
        estimator.set_params(metric="euclidean").fit(data.X, hide(data.y, data.splits[100][0]))
        assert errors[key] == pytest.approx(np.sum(estimator.transduction_ != data.y) / 100)
    assert "| *published* | 5.6 | 5.6 |" in text


def test_a_study_resumes_with_only_the_missing_fits(study, tmp_path, monkeypatch):
    options = "--sets", "uci_wdbc", "--labels", "10", "--splits", "1", "--methods", "ClusterReg-RBF"
    first, _ = study("inductive", *options)
    next((tmp_path / "fits").iterdir()).unlink()
    fitted, fit = [], fits.Bench.fit
    monkeypatch.setattr(fits.Bench, "fit", lambda *arguments: fitted.append(1) or fit(*arguments))
    pd.testing.assert_frame_equal(study("inductive", *options)[0], first)
    assert len(fitted) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("name", "data"), [("transductive", "g241c"), ("inductive", "uci_wdbc")])
def test_the_thesis_tables(study, name, data):
    records, text = study(name, "--sets", data, "--labels", "10", "--splits", "1")
    assert records.groupby("method").error.min().max() < 0.2
    assert all(word in text for word in ("CBoost", "ECB default", "RegBoost", "hindsight", "*published*"))


@pytest.mark.slow
def test_a_cluster_gives_the_same_records(folder, tmp_path, client):
    common = ["graph", "--data", str(folder), "--sets", "g50c", "--splits", "1", "--methods", "GRFM"]
    main([*common, "--out", str(tmp_path / "here")])
    main([*common, "--out", str(tmp_path / "there"), "--scheduler", client.scheduler.address])
    assert (tmp_path / "there/graph.csv").read_text() == (tmp_path / "here/graph.csv").read_text()


@pytest.mark.slow
def test_scaling(study, tmp_path):
    records, _ = study("scaling", "--sets", "g50c")
    assert records[records.against == "rounds T"].value.tolist() == [0, 5, 20, 100]
    assert records.error.max() < 0.3
    assert (tmp_path / "scaling.png").stat().st_size > 10_000


@pytest.mark.slow
def test_toys(study, tmp_path):
    errors = study("toys")[0].set_index(["method", "data"]).error
    assert (errors["ClusterReg"] < errors["linear TSVM"] / 2).all()
    assert errors["semi-supervised learner"].item() < 0.02 < 0.25 < errors["supervised learner"].item()
    assert {path.name for path in tmp_path.glob("*.png")} == {"toys.png", "recovery.png"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["graph"], "has no coil20.npz"),
        (["graph", "--sets", "g50c", "--methods", "SVM"], "--methods takes any of: CM"),
        (["toys", "--splits", "2"], "--splits does not apply"),
        (["transductive", "--sets", "g241c", "--labels", "7"], "no splits with 7 labels"),
    ],
)
def test_bad_usage(study, capsys, options, message):
    with pytest.raises(SystemExit, match="2"):
        study(*options)
    assert message in capsys.readouterr().err


def test_tuning_by_labels_never_looks_at_the_error():
    rows = [("a", 0, 0.1, 3), ("b", 0, 0.4, 1), ("a", 1, 0.2, 2), ("b", 1, 0.1, 2)]
    records = pd.DataFrame(rows, columns=["setting", "split", "error", "mistakes"]).assign(
        data="d", method="m"
    )
    expected = {"labels": 27.5, "hindsight": 15, "hindsight in each fold": 10}
    assert tuned(records).loc["d", "m"].to_dict() == pytest.approx(expected)
    assert "|  | *published* | 12.0 | 12.0 |" in comparison(records, pd.DataFrame({"m": {"d": 12.0}}))


def test_folds_hold_out_each_label_once_and_keep_every_class():
    y, rows = np.array([0, 0, 0, 1, 1, 2, 0]), np.arange(6)
    folds = label_folds(rows, y, 3)
    assert sorted(np.concatenate([held for _, held in folds])) == [0, 1, 2, 3, 4]
    assert all(set(y[kept]) == {0, 1, 2} and not set(kept) & set(held) for kept, held in folds)


def test_inductive_folds_never_fit_a_tested_row(folder):
    splits = list(fits.ten_folds(load(folder, "uci_wdbc"), None, 10))
    assert sorted(np.concatenate([split.tested for split in splits])) == list(range(200))
    for split in splits:
        assert set(split.labelled) < set(split.fitted) - set(split.tested)
        assert len(split.labelled) == pytest.approx(18, abs=1)
