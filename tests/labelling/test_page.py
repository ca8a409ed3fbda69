"""The page without a browser: its gate, its table, and the runs that it starts from."""

import errno
import http.client
import os
import re
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest

from ecb_dask import label
from ecb_dask.cli import main
from ecb_dask.errors import InputError
from ecb_dask.io.labels.tables import read_table
from ecb_dask.labelling.tab import Tab
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.run import Run

UPGRADE = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}


def until(condition):
    for _ in range(6000):
        if value := condition():
            return value
        time.sleep(0.02)
    raise TimeoutError


@pytest.fixture
def page(make):
    make("table")
    with closing(label("table.csv", "run", features=list("abcd"), show="text")) as opened:
        yield opened


def get(url, path, **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, "" if response.status == 101 else response.read().decode()


def test_every_route_needs_the_token_and_the_origin(page):
    secret = urlsplit(page.url).path
    status, text = get(page.url, secret)
    session = re.search(r'"token":\s*"([^"]+)"', text)[1]
    socket = UPGRADE | {"Sec-WebSocket-Key": "a" * 22 + "==", "Sec-WebSocket-Protocol": f"bokeh, {session}"}
    for route, usual in {"": {}, "static/js/bokeh.min.js": {}, "metadata": {}, "ws": socket}.items():
        assert get(page.url, secret + route, **usual)[0] == (101 if usual else 200)
        assert get(page.url, f"/{route}", **usual)[0] == 403
        assert get(page.url, f"/{'0' * 48}/{route}", **usual)[0] == 403
        for foreign in (
            {"Origin": "http://example.org"},
            {"Origin": "http://127.0.0.1:1"},
            {"Host": "example.org"},
        ):
            assert get(page.url, secret + route, **usual, **foreign)[0] == 403
    tunnel = {"Host": "localhost:9", "Origin": "http://localhost:9"}
    assert (status, get(page.url, f"{secret}ws", **socket, **tunnel)[0]) == (200, 101)
    assert f'<iframe src="{page.url}"' in page._repr_html_()


def test_a_key_answers_only_for_the_row_that_was_showing(page):
    tab = Tab(page._session)
    row = until(lambda: tab.card).row
    tab.search("ash")
    tab.press("new", row, [])
    tab.press("1", row, ["ash"])
    assert tab.message.startswith(f"Not saved: that key was for row {row}")
    tab.press("double", tab.card.row, ["ash"])
    assert tab.message.startswith("Not saved")
    assert tab.deck.sheet.labels == {row: "ash"}


def give(tab, name):
    row = until(lambda: tab.card).row
    tab.search(name)
    tab.press("new", row, [])
    return row


def test_each_tab_keeps_its_own_row_and_undoes_its_own_steps(page):
    left, right = Tab(page._session), Tab(page._session)
    shared = until(lambda: left.card).row
    assert right.card.row == shared == give(left, "ash")
    assert give(right, "birch") == shared  # It did not move on under its reader.
    assert "Another tab had said ash" in right.message
    assert left.card.row != right.card.row
    first, second = give(left, "ash"), give(right, "birch")
    left.press("u", None, [])
    assert (left.card.row, left.deck.sheet.labels) == (first, {shared: "birch", second: "birch"})
    left.press("u", None, [])
    assert left.message.startswith("Not undone")
    for _ in range(3):
        right.press("u", None, [])
    assert "nothing to undo" in right.message
    assert Record("run").names() == {shared: "ash"}


def test_a_digit_always_gives_the_same_class(page):
    tab = Tab(page._session)
    give(tab, "birch"), give(tab, "ash")
    tab.press("1", row := tab.card.row, ["ash", "birch"])
    assert tab.deck.sheet.labels[row] == "birch"


def test_a_label_that_cannot_be_saved_keeps_its_row_showing(page, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    tab = Tab(page._session)
    until(lambda: tab.card)
    monkeypatch.setattr(os, "fsync", full)
    row = give(tab, "ash")
    assert tab.message.startswith("Not saved")
    assert (tab.card.row, tab.deck.sheet.labels, Record("run").names()) == (row, {}, {})


def test_one_page_holds_a_folder(page, capsys):
    def is_refused():
        return main(["label", "table.csv", "--out", "run"]) == 2 and "another run" in capsys.readouterr().err

    assert is_refused()
    with closing(label("table.csv", "run", features=list("abcd"))):  # as when a cell is run again
        assert page._session._closed.is_set()
        assert is_refused()


def test_labels_never_meet_other_data(page, make):
    page._session.deck.sheet.update({0: "ash"})
    page.close()
    make("cells")
    with pytest.raises(InputError, match=r"are for .*table\.csv"):
        label("cells.h5ad", "run", features="X")
    assert Path("run/labels.csv").read_text("utf-8-sig") == "row,label\n0,ash\n"


def test_a_run_keeps_its_labels_its_settings_and_its_features(make):
    truth = make("table")[1]
    frame = pd.read_csv("table.csv").drop(columns="text")
    frame.assign(kind=pd.Series(truth[:12])).to_csv("known.csv", index=False)
    settings = "--set", "pool_size=None", "--quiet"
    assert main(["fit", "known.csv", "--labels", "kind", "--out", "run", "--seed", "3", *settings]) == 0
    with closing(label("known.csv", "run")) as page:
        session = page._session
        assert session.deck.sheet.labels == dict(enumerate(truth[:12]))
        session.deck.answer(card := until(lambda: session.deck.first), truth[card.row])
        session.ask_to_finish()
        until(lambda: session.is_finished or session.failure)
        assert session.failure == ""
    summary = Run("run").summary
    assert (summary["seed"], summary["inputs"]["n_labels"], summary["inputs"]["n_features"]) == (3, 13, 4)
    assert summary["parameters"]["pool_size"] is None


def test_an_audit_with_batches_goes_on_in_the_next_sitting(make):
    truth = make("table")[1]
    pd.read_csv("table.csv").drop(columns="text").assign(site=[1, 2] * 200).to_csv("sites.csv", index=False)
    with pytest.raises(InputError, match="for --batch, choose from"):
        label("sites.csv", "run", batch="day")

    def audit(page, n_answers):
        session, tab = page._session, Tab(page._session)
        tab.press("a", None, [])
        until(lambda: tab.card or session.failure)
        waiting = [card.row for card in tab.deck.cards]
        for row in waiting[:n_answers]:
            tab.press("choice 0", row, [truth[row]])
        return session, waiting

    with closing(label("sites.csv", "run", batch="site", audit_rows=6)) as page:
        page._session.deck.sheet.update(dict(enumerate(truth[:12])))
        until(lambda: page._session.findings)
        drawn = audit(page, 2)[1]
    with closing(label("sites.csv", "run")) as page:
        reloaded = Tab(page._session)
        assert (reloaded.screen, until(lambda: reloaded.card).row) == ("audit", drawn[2])
        reloaded.press("Escape", None, [])
        give(reloaded, "ash")
        assert "ends the audit" in reloaded.message
        session, waiting = audit(page, 4)
        assert waiting == drawn[2:]
        assert "90% confidence" in until(lambda: session.verdict).basis
    assert pd.read_csv("run/audit.csv")["label"].tolist() == truth[drawn].tolist()
    assert main(["report", "run"]) == 0
    assert "The audit finds" in Path("run/report.html").read_text()
    inputs = Run("run").summary["inputs"]
    assert (inputs["batch"], inputs["n_features"], inputs["n_labels"]) == ("site", 4, 12)


def test_a_class_comes_back_as_it_was_given(page):
    labels = dict(enumerate(["=1+1", 'a, "b"', "a;b", "007", "é", "+", "<script>"]))
    page._session.close(wait=True)
    for row, name in labels.items():
        page._session.deck.sheet.update({row: name})
    assert Record("run").names() == dict(enumerate(read_table("run/labels.csv", 9).values)) == labels


def test_a_class_that_would_read_as_no_label_is_refused(page):
    for name in ("-1", "#N/A"):
        with pytest.raises(InputError, match="means no label"):
            page._session.deck.sheet.as_read_back(name)
