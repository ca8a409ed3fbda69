import json
from collections import Counter

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import ecb_dask
from ecb_dask import ECBClassifier
from ecb_dask.cli import main
from ecb_dask.errors import InputError

SMALL = {"random_state": 0, "n_landmarks": 60, "n_estimators": 2}
CENTRES = 8 * np.eye(10)[:6]
EFFECT = 9 * np.array([-1, 1, 0, 0, 0, 0, 1, 0, 0, 0.0])  # moves class 0 towards class 1


def made(*batches, n=100):
    """Each batch is its classes and its shift."""
    truth = np.concatenate([np.repeat(classes, n) for classes, _ in batches])
    batch = np.repeat(np.arange(len(batches)), [n * len(classes) for classes, _ in batches])
    shifts = np.array([np.broadcast_to(shift, 10) for _, shift in batches])
    return (
        CENTRES[truth] + shifts[batch] + np.random.default_rng(0).normal(size=(len(truth), 10)),
        truth,
        batch,
    )


def few(truth, where=True):
    return np.where((np.arange(len(truth)) % 10 == 0) & where, truth, -1)


def fit(X, y, batch):
    return ECBClassifier(**SMALL).fit(X, y, batch=batch)


def test_labels_of_one_batch_reach_another_and_a_new_one(tmp_path):
    X, truth, batch = made(([0, 1, 2, 3], 0), ([0, 1, 2], EFFECT), ([0, 1, 3], -EFFECT))
    old, y = batch < 2, few(truth, batch == 0)
    model = fit(X[old], y[old], batch[old])
    assert np.mean(model.transduction_ == truth[old]) > 0.99
    assert np.mean(fit(X[old], y[old], None).transduction_ == truth[old]) < 0.9
    ecb_dask.save(model, tmp_path / "model")
    assert ecb_dask.load(tmp_path / "model").score(X[~old], truth[~old]) > 0.99
    assert model.predict(X[:1]).shape == (1,)
    audit = model.audit(X[old], 100)
    assert (
        model.evaluate(X[old], audit.assign(label=truth[audit["row"]]))["audit"]["error"]["estimate"] < 0.03
    )


def test_a_class_that_one_batch_has_stays_apart():
    X, truth, batch = made(([0, 1, 2, 3], 0), ([0, 1, 4], EFFECT))
    model = fit(X, few(truth, batch == 0), batch)
    assert np.mean((model.transduction_ == truth)[truth != 4]) > 0.99
    assert 4 in truth[model.suggest(X, 2)]
    np.testing.assert_allclose(-np.diff(model.batch_shifts_.shifts, axis=0)[0], EFFECT, atol=0.6)


@pytest.mark.parametrize("second", [[4], [4, 5], [0, 1, 2], [2, 4]])
def test_nothing_moves_without_an_effect_that_two_populations_share(second):
    X, truth, batch = made(([0, 1, 2, 3], 0), (second, 0))
    assert np.abs(fit(X, few(truth), batch).batch_shifts_.shifts).max() < 0.2


def test_labels_refuse_a_shift_that_merges_their_classes():
    X, truth, batch = made(([0, 1], 0), ([0, 1], EFFECT))
    model = fit(X, few(truth + 2 * batch), batch)
    assert not model.batch_shifts_.shifts.any()
    assert np.mean(model.transduction_ == truth + 2 * batch) > 0.99


def test_sparse_counts_are_scaled_gene_by_gene():
    rng, truth, batch = np.random.default_rng(0), np.arange(1200) % 3, np.arange(1200) // 600
    factors = np.exp(rng.normal(0, 0.7, 200))
    X = sp.csr_array(rng.poisson(rng.gamma(1, 1, (3, 200))[truth] * factors ** batch[:, None]))
    model = fit(X, few(truth, batch == 0), batch)
    assert np.corrcoef(-np.diff(model.batch_shifts_.shifts, axis=0)[0], np.log(factors))[0, 1] > 0.9
    assert np.mean(model.transduction_ == truth) > 0.99


@pytest.mark.slow
def test_lazy_batches_give_the_same_result_and_cost_one_pass():
    X, truth, batch = made(([0, 1, 2], 0), ([0, 1, 2], EFFECT), n=1500)
    y, reads = np.where(np.arange(len(X)) % 300 == 0, truth, -1), Counter()

    def proba(name, batch):
        counted = da.from_array(X, 2500).map_blocks(lambda own: reads.update([name]) or own, meta=X[:0])
        return fit(counted, y, batch).label_distributions_.compute()

    np.testing.assert_array_equal(
        proba("with", da.from_array(batch, 700)), fit(X, y, batch).label_distributions_
    )
    proba("without", None)
    assert 0 < reads["with"] <= reads["without"] + len(range(0, len(X), 2500))


@pytest.mark.parametrize(("batch", "message"), [(np.zeros(5), "5 entries"), (np.arange(1200), "not its id")])
def test_bad_batches_are_refused(batch, message):
    X, truth, _ = made(([0, 1], 0), n=600)
    with pytest.raises(InputError, match=message):
        fit(X, few(truth), batch)


@pytest.mark.slow
def test_the_commands(client, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, truth, batch = made(([0, 1, 2, 3], 0), ([0, 1, 2], EFFECT))
    table = pd.DataFrame(X).add_prefix("x").assign(site=np.array(["Oslo", "<b>"])[batch])
    table.assign(label=few(truth, batch == 0)).to_csv("data.csv", index=False)
    table[batch == 1].drop(columns="site").to_csv("new.csv", index=False)

    def ecb(line):
        return main([*line.split(), "--scheduler", client.scheduler.address])

    assert ecb("fit data.csv --labels label --batch town --out run") != 0
    assert "choose from" in capsys.readouterr().err
    assert ecb("fit data.csv --labels label --batch site --out run") == 0
    assert "Oslo: confidence" in capsys.readouterr().out
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["inputs"]["n_features"] == 10
    shares = {own["name"]: own["class_shares"] for own in summary["batches"]}
    assert shares["<b>"] == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0], abs=0.01)

    assert (
        ecb("predict run new.csv --out new.zarr") == main(["export", "new.zarr", "--out", "found.csv"]) == 0
    )
    assert np.mean(pd.read_csv("found.csv")["label"] == truth[batch == 1]) > 0.99
    assert ecb("suggest run --out next.csv") == 0

    table.assign(label=np.roll(few(truth, batch == 0), 1)).to_csv(
        "more.csv", columns=["label"], index_label="row"
    )
    assert ecb("fit data.csv --labels label more.csv --batch site --out run") == 0
    assert json.loads((tmp_path / "run/summary.json").read_text())["stages"]["sample"]["reused"]
