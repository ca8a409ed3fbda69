import re
import sys
import time

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from ecb_dask import ECBClassifier
from ecb_dask.algorithms.stages import Event
from ecb_dask.estimators import progress
from ecb_dask.estimators.progress import live_progress

EVENTS = [
    Event("sample", "started", 0),
    Event("sample", "reused", 1),
    Event("rounds", "started", 0),
    Event("rounds", "running", 0.1, "round [1]"),
    Event("rounds", "running", 0.9),
]


def stopped_run(client=None):
    with live_progress(True, client) as progress:
        for event in EVENTS:
            progress(event)


@pytest.mark.parametrize("verbose", [None, False, 0])
def test_outside_jupyter_nothing_is_shown_unless_asked_for(verbose):
    with live_progress(verbose, None) as progress:
        assert progress is None


def test_a_log_gets_few_plain_lines_with_the_time(capsys, client):
    stopped_run(client)
    out, err = capsys.readouterr()
    assert out == ""
    assert re.findall(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d (.*)", err, re.MULTILINE) == [
        f"dashboard: {client.dashboard_link}",
        "sample: started",
        "sample: reused",
        "rounds: started",
        "rounds: stopped (round [1])",
    ]


def test_a_terminal_gets_bars(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    stopped_run()
    assert re.search(r"sample.*━.*reused.*\n.*rounds.*━.*stopped.*round \[1\]", capsys.readouterr().err)


def test_a_fitted_model_s_view_says_what_it_found_and_keeps_names_as_text():
    X, truth = make_blobs(300, centers=[[0, 0], [9, 0], [90, 90]], random_state=0)
    y = np.array(["<script>x", "b", ""])[np.where(np.arange(len(X)) < 40, truth, 2)]
    y[wrong := np.argmax(truth == 0)] = "b"
    model = ECBClassifier(n_landmarks=30, random_state=0)
    assert "estimated error" not in model._repr_html_()
    view = model.fit(X, y)._repr_mimebundle_()["text/html"]
    assert f"{model.estimated_error_:.1%} (90% interval" in view
    assert "about 33.3% of the rows" in view
    assert re.search(rf"worth a check</th><td[^>]*>{wrong}\b", view)
    assert "&lt;script&gt;x" in view
    assert "<script>x" not in view


def test_a_log_is_not_silent_during_one_long_task(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    with progress.live_progress(True) as report:
        report(Event("evidence", "started", 0))
        log, deadline = "", time.monotonic() + 30
        while "evidence: 0%" not in log and time.monotonic() < deadline:
            time.sleep(0.1)
            log += capsys.readouterr().err
    assert "evidence: 0%" in log
