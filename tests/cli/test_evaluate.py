import json

import numpy as np
import pytest


@pytest.mark.parametrize("form", ["array", "table"])
def test_fitted_rows_are_left_out_and_counted(blobs, tmp_path, command, form):
    truth = blobs.write_labels(tmp_path / "truth.csv", range(len(blobs.y)))
    if form == "array":
        np.save(truth := tmp_path / "truth.npy", np.array(list("abc"))[blobs.y])
    wrong = np.delete(blobs.read(blobs.run, "label") != blobs.y, blobs.rows)

    scores = json.loads(command("evaluate", blobs.run, "--truth", truth, "--json").out)
    assert (scores["n_scored"], scores["n_fitted"], scores["error"]) == (8990, 10, wrong.mean())
    assert scores["classes"]["c"] == {"rows": 3000, "error": 1, "fitted": False}
    assert "10 rows whose labels were fitted" in command("evaluate", blobs.run, "--truth", truth).out


def test_a_small_audit_may_hold_one_class(blobs, tmp_path, command):
    truth = blobs.write_labels(tmp_path / "truth.csv", np.flatnonzero(blobs.y == 1)[-4:])
    scores = json.loads(command("evaluate", blobs.run, "--truth", truth, "--json").out)
    assert (scores["n_scored"], scores["error"]) == (4, 0)


def test_without_truth_it_prints_the_estimate(blobs, command):
    assert (
        f"{blobs.summary(blobs.run)['estimated_error']:.1%} (90% interval"
        in command("evaluate", blobs.run).out
    )


def test_truth_that_cannot_score_is_refused(blobs, tmp_path, refused):
    assert "not fitted" in refused("evaluate", blobs.run, "--truth", blobs.labels)
    np.save(tmp_path / "codes.npy", blobs.y)
    assert "spell them alike" in refused("evaluate", blobs.run, "--truth", tmp_path / "codes.npy")
    np.save(tmp_path / "short.npy", blobs.y[1:])
    assert "9,000 rows" in refused("evaluate", blobs.run, "--truth", tmp_path / "short.npy")
