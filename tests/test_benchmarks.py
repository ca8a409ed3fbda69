"""Each benchmark runs at a tiny size, on made data whose right figures are known roughly.

`chaos` is run by tests/cli/test_faults.py.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_moons

from benchmarks.__main__ import BENCHMARKS, listing, main
from benchmarks.common import measure, peers
from benchmarks.common.datasets import hide
from benchmarks.common.refits import Refits
from ecb_dask import ECBClassifier, nearest_neighbors

pytestmark = pytest.mark.slow

QUICK = "--set n_landmarks=50 --set n_estimators=1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds data/ and fields/, with easy sets under the names that the benchmarks ask for."""
    folder, rng = tmp_path_factory.mktemp("benchmarks"), np.random.default_rng(0)
    (folder / "data").mkdir()
    (folder / "fields").mkdir()

    def write(name, X, y, n_labels, **more):
        splits = {f"labelled_{n_labels}": np.arange(2 * n_labels).reshape(2, -1)}
        np.savez(folder / f"{name}.npz", X=X, y=y, **splits, **more)

    X, y = make_blobs(1100, 4, centers=8 * np.eye(4)[:3], random_state=0)
    write("data/fashion", X, y, 100)
    write("data/usps", X[:300], y[:300], 100)
    write("data/coil20", *make_moons(600, noise=0.05, random_state=0), 10)
    images = np.kron(np.eye(4)[y[:300]].reshape(-1, 2, 2), np.ones((14, 14))).reshape(-1, 784)
    write("data/mnist", np.uint8(150 * images + rng.integers(100, size=images.shape)), y[:300], 100)
    symbols = (7 * y[:, None] + rng.integers(7, size=(len(y), 15))).astype(np.uint8)
    write("data/secstr", [], y[:300], 100, symbols=symbols[:300], extra_symbols=symbols[300:])

    X, y = make_blobs(400, centers=12 * np.eye(6), random_state=0)
    write("fields/cells_made", X, y, 1)
    truth = np.arange(40).repeat(40).reshape(40, 40) // 20
    np.savez(
        folder / "fields/land_made.npz", cube=rng.normal(4 * truth[..., None], 1, (40, 40, 3)), truth=truth
    )
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    """Run a benchmark, and return the lines of its tables as dicts, with numbers as floats."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))

    def cell(text):
        try:
            return float(text.replace(",", ""))
        except ValueError:
            return text

    def run(command):
        main(command.split())
        found = []
        for table in capsys.readouterr().out.split("\n\n"):
            lines = [line[2:-2].split(" | ") for line in table.splitlines() if line.startswith("| ")]
            found += [dict(zip(lines[0], map(cell, line), strict=True)) for line in lines[1:]]
        return found

    return run


def test_the_list():
    assert all(f"  {name} " in listing() for name in BENCHMARKS)
    with pytest.raises(SystemExit, match="no benchmark sped"):
        main(["sped"])


def test_a_refit_equals_a_fresh_fit():
    X, truth = make_moons(300, noise=0.1, random_state=0)
    refits = Refits(X)
    for y in (hide(truth, np.arange(10)), hide(truth, np.arange(10, 20))):
        proba = refits.fit(y).label_distributions_
    assert refits.stages.records["neighbours"].reused
    assert np.array_equal(proba, ECBClassifier(random_state=0).fit(X, y).label_distributions_)


def test_errors_beside_the_recorded_peers(run, folder):
    suite = "--data data --suites graph --sets coil20 --splits 1"
    [peer] = run(f"record-peers {suite} --peers logreg")
    assert list(json.loads((folder / "data/peers.json").read_text())) == ["coil20/10"]
    ours, _ = run(f"errors {suite}")
    assert ours["error %"] < 1 < 5 < ours["best peer %"] == pytest.approx(peer["logreg"], abs=0.06)
    assert run(f"errors {suite} --unseen")[0]["unseen rows %"] < 2
    with pytest.raises(FileNotFoundError):  # and not a mean of the sets that are there
        run("errors --data data --suites book100")


def test_ablation(run):
    whole, *others = run("ablation --data data --suites graph --sets coil20 --splits 1")
    assert whole["graph"] < 1
    assert {"linear", "manifold", "mixture"} < {line["view left out"] for line in others}


def test_sensitivity(run):
    lines = run("sensitivity --data data --fields fields --suites cells --splits 1 --numbers trees")
    assert [line["number changed"] for line in lines[1:]] == ["trees × 0.5", "trees × 2"]
    assert lines[0]["cells"] < 1


def test_blocks(run):
    [line] = run("blocks --data data --sets coil20 --block-rows 300 --splits 1")
    assert line["blocks"] > 1
    assert line["several"] < 1


def test_fields(run):
    *lines, mean = run("fields usual --data fields --seeds 1")
    assert len(lines) == 5
    assert max(mean["error"], mean["peer"]) < 2
    assert run("fields chosen --data fields --seeds 1 --set n_landmarks=50")[0]["error"] < 2
    assert run("fields absent --data fields --seeds 1")[0]["auroc"] > 90


def test_rare_classes(run):
    [line] = run("rare-classes --data fields --sets cells --seeds 1 --labels equal5")
    assert line["fits"] == line["unknown"] == 1


def test_many_labels(run):
    [line] = run("many-labels --data data --sets usps --labels 60")
    assert max(line["error %"], line["best peer %"]) < 2


@pytest.mark.parametrize("name", ["mnist", "secstr"])
def test_more_rows(run, name):
    [line] = run(f"more-rows --data data --name {name} --copies 2 --splits 1 --unseen --workers 0 {QUICK}")
    assert line["rows"] == 2 * 280
    assert max(line["error %"], line["unseen rows %"]) < 2


def test_audits(run):
    lines = run("audits --data fields --sets cells_made --audits 3 -n 60")
    assert [(line["audit"], line["error"]) for line in lines] == [("stratified", 100), ("random", 100)]


def test_suggestions(run):
    curves, flipped, missing = run("suggestions --data data --sets usps --seeds 1 --batches 1")
    assert curves["by suggest"] < 2
    assert flipped["count"] >= 8
    assert "0" not in missing["count"].split(", ")


def test_speed(run, monkeypatch):
    monkeypatch.setattr(peers, "poisson_fast", peers.label_spreading)  # The tests do not install that peer.
    ours, peer, *_, stage = run("speed --data data --sets usps --splits 1")
    assert max(ours["error %"], peer["error %"]) < 2
    assert stage["seconds"] == "predict"


def test_neighbors(run, monkeypatch):
    monkeypatch.setattr(peers, "faiss_neighbors", lambda X, k, probes: nearest_neighbors(X, k))
    assert run("neighbors fashion --data data -k 5")[0]["recall"] > 0.9
    assert run("neighbors rings --rows 2000 -k 5")[0]["recall"] > 0.9


def test_label_record(run):
    lines = run("label-record --rows 500 --labels 100")
    assert [line["labels from"] for line in lines] == ["one file", "one by one"]


def test_rings_and_their_projection(run, monkeypatch):
    small, *_ = run(f"rings --rows 3000 {QUICK} --no-tls")
    large, *_ = run(f"rings --rows 6000 {QUICK} --workers 0")
    assert small["restarts"] == 0 < small["a worker's peak GB"] < small["peak GB"]
    assert large["novel %"] < 20
    monkeypatch.setattr("benchmarks.scale.billion.SMALL_ROWS", 6000)
    monkeypatch.setattr("benchmarks.scale.billion.TIMED_TASKS", 20)
    monkeypatch.setattr("ecb_dask.algorithms.settings.SAMPLED_POOL_ROWS", 3000)
    *stages, whole = run("billion --rows 1000000 --measured 3000 6000")
    assert stages[-1]["stage"] == "predict"
    assert whole["tasks"] > stages[-1]["tasks"] > 5


def test_growth(run):
    shape = "--rows 1000 --features 16 --classes 3 --labels 12"
    usual, larger = run(f"growth --grow labels {shape} --workers 0 {QUICK}")
    assert (usual["labels"], larger["labels"]) == (12, 120)
    assert larger["error %"] < 10


def test_images(run):
    plain, spatial = run(f"images --side 160 --workers 0 {QUICK}")
    assert spatial["error %"] < plain["error %"] < 30


def test_formats(run, monkeypatch):
    monkeypatch.setattr(measure, "in_new_process", lambda function, *inputs: function(*inputs))
    assert [line["rows"] for line in run("formats --rows 100 --pass-only")] == [100, 1000] * 3
