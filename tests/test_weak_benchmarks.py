"""The benchmarks of weak labels and of embedding run at a tiny size."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from benchmarks.__main__ import main
from benchmarks.labels import weak_labels
from benchmarks.timing import embedding

pytestmark = pytest.mark.slow


def test_wrong_labels_are_ranked_beside_a_peer(tmp_path, monkeypatch, capsys):
    X, y = make_blobs(300, centers=12 * np.eye(3), random_state=0)
    np.savez(tmp_path / "made.npz", X=X, y=y, weak=((y + (np.arange(300) % 5 == 0)) % 3)[:, None])
    monkeypatch.setattr(weak_labels, "cleanlab_scores", lambda _, given: np.zeros(len(given)))
    main(["weak-labels", "issues", "--data", str(tmp_path), "--draws", "1"])
    ours, by_chance = map(float, capsys.readouterr().out.partition("| mean |")[2].split("|")[:2])
    assert ours > 95
    assert by_chance == pytest.approx(20, abs=5)


def test_two_sources_are_timed_from_zarr_to_zarr(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(weak_labels, "in_new_process", lambda function, *arguments: function(*arguments))
    main(["weak-labels", "scale", "--rows", "2000", "--work", str(tmp_path)])
    error = capsys.readouterr().out.partition("| two sources |")[2].split("|")[3]
    assert float(error) < 10  # that of the better source


def test_embedding_is_timed_on_threads_and_on_workers(tmp_path, client):
    kind, n_rows, *figures = embedding.compare(embedding.texts(16), tmp_path, client)
    assert (kind, n_rows, len(figures)) == ("text", 16, 5)
    assert all(figure > 0 for figure in figures)
