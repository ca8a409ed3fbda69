"""The page without a browser: its gate, its table, and the runs that it starts from."""

import base64
import errno
import http.client
import io
import os
import re
import threading
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ecb_dask import label
from ecb_dask.cli import main
from ecb_dask.errors import InputError
from ecb_dask.io.labels.tables import read_table
from ecb_dask.kernels.distances import nearest
from ecb_dask.labelling.tab import Tab
from ecb_dask.labelling.view import parts_of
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
def truth(make):
    return make("table")[1]


@pytest.fixture
def page(truth):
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
    Path("run/exports").mkdir(), Path("run/exports/labelled.csv").touch()
    assert get(page.url, f"{secret}exports/../labels.csv")[0] == 404
    routes = {"": {}, "static/js/bokeh.min.js": {}, "metadata": {}, "exports/labelled.csv": {}, "ws": socket}
    for route, usual in routes.items():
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


def give(tab, name):
    row = until(lambda: tab.card).row
    tab.act("choose", subject=f"row {row}", name=name, is_new=True)
    return row


def settled(tab):
    """Once the groups are saved."""
    until(lambda: tab.settle() or not tab._saving)
    return tab.session.labels


@pytest.fixture
def fitted(make):
    """A tab on the table, once its first 12 labels are fitted; and the truth."""
    truth = make("table")[1]
    with closing(label("table.csv", "run", show="text")) as page:
        page._session.sheet.update(dict(enumerate(truth[:12].tolist())))
        until(lambda: page._session.live and page._session.live.refit)
        yield Tab(page._session), truth


def test_a_key_answers_only_for_the_row_that_was_showing(page):
    tab = Tab(page._session)
    row = give(tab, "ash")
    tab.act("choose", subject=f"row {row}", name="birch")
    tab.act("skip", subject=f"row {row}")
    assert tab.warning.startswith(f"Not saved: that key was for row {row}")
    assert (tab.session.labels, tab.queue.skipped) == ({row: "ash"}, set())
    give(tab, "ash")
    assert "Not saved" in parts_of(tab)["status"]  # The next answer does not hide it.


def test_each_tab_keeps_its_own_row_and_undoes_its_own_steps(page):
    left, right = Tab(page._session), Tab(page._session)
    shared = until(lambda: left.card).row
    assert right.card.row == shared == give(left, "ash")
    assert give(right, "birch") == shared  # It did not move on under its reader.
    assert "Another tab had said ash" in right.message
    assert left.card.row != right.card.row
    first, second = give(left, "ash"), give(right, "birch")
    left.act("undo")
    assert (left.card.row, left.session.labels) == (first, {shared: "birch", second: "birch"})
    left.act("undo")
    assert left.warning.startswith("Not undone")
    for _ in range(3):
        right.act("undo")
    assert "nothing to undo" in right.warning
    assert Record("run").names() == {shared: "ash"}


def test_a_class_keeps_its_key_and_colour_and_every_class_is_shown(page):
    tab, names = Tab(page._session), ["yew", *(f"tree {i}" for i in range(30))]
    give(tab, "yew")
    colour = tab.session.colours["yew"]
    for name in names[1:]:
        tab.act("add_class", name=name)
    choices = parts_of(tab)["choices"]
    assert re.findall('data-name="(.*?)"', choices) == names
    assert re.search(r'data-name="yew"[^>]+data-digit="1"', choices)
    assert tab.session.colours["yew"] == colour
    row = give(tab, " YEW")
    assert tab.session.labels[row] == "yew"


def test_a_label_that_cannot_be_saved_keeps_its_row_showing(page, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    tab = Tab(page._session)
    until(lambda: tab.card)
    monkeypatch.setattr(os, "fsync", full)
    row = give(tab, "ash")
    assert tab.warning.startswith("Not saved")
    assert (tab.card.row, tab.session.labels, Record("run").names()) == (row, {}, {})


def test_a_stroke_is_one_group_and_undo_brings_back_what_it_covered(page):
    tab = Tab(page._session)
    tab.painting = True
    tab.paint([1, 2, 3])
    assert "choose the class" in tab.warning
    for name, rows in {"ash": [1, 2, 3], "birch": [3, 4]}.items():
        tab.act("choose", subject="brush", name=name, is_new=True)
        tab.paint(rows)
    assert settled(tab) == {1: "ash", 2: "ash", 3: "birch", 4: "birch"}
    assert Record("run").labels(400).groups.tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])
    tab.act("go", screen="labels")
    assert [line.rows for line in tab.listing.result().lines] == [[4, 3], [2, 1]]
    tab.erase([1, 4, 5])
    assert settled(tab) == {2: "ash", 3: "birch"}
    tab.act("undo"), tab.act("undo")
    assert Record("run").names() == dict.fromkeys([1, 2, 3], "ash")
    assert len({tab.session.groups[row] for row in (1, 2, 3)}) == 1


def test_erasing_and_undoing_lose_no_label_under_a_stroke(page):
    queue, sheet = page._session.queue, page._session.sheet
    steps = [queue.answer(dict.fromkeys([1, 2, 3], "ash"), "first"), queue.answer({1: None})]
    steps.append(queue.answer(dict.fromkeys([2, 3, 4], "birch"), "second"))
    sheet.rename("ash", "yew")
    steps += [queue.answer({2: None}), queue.answer({3: "cedar"})]
    assert sheet.labels == Record("run").names() == {2: "yew", 3: "cedar", 4: "birch"}
    for labels in (
        {2: "yew", 3: "birch", 4: "birch"},
        dict.fromkeys([2, 3, 4], "birch"),
        dict.fromkeys([2, 3], "yew"),
        dict.fromkeys([1, 2, 3], "yew"),
        {},
    ):
        assert (queue.undo(steps.pop()), sheet.labels, Record("run").names()) == (0, labels, labels)


def test_a_lasso_is_labelled_only_while_it_is_showing(page):
    tab = Tab(page._session)
    tab.select([5, 6], "Two rows", {"<b>": [("<i>", "1", 0.5)]}, [5])
    earlier, _ = tab.subject, tab.selection.examples.result()
    assert not re.search("<b>|<script>", parts_of(tab)["card"])
    tab.select([7, 8], "Two others", {}, [])
    tab.act("choose", subject=earlier, name="ash", is_new=True)
    assert settled(tab) == {}
    tab.act("choose", subject=tab.subject, name="ash", is_new=True)
    assert (settled(tab), tab.selection) == ({7: "ash", 8: "ash"}, None)


def test_classes_are_renamed_recoloured_and_merged_only_when_confirmed(page):
    tab = Tab(page._session)
    rows = [give(tab, name) for name in ("ash", "brich", "oak")]
    tab.act("rename", old="brich", name="birch")
    tab.act("recolour", name="birch", colour="#123456")
    tab.act("rename", old="oak", name="Ash")
    assert (tab.question.text[:18], tab.session.labels[rows[2]]) == ("Merge oak into ash", "oak")
    tab.act(tab.question.action, **tab.question.arguments)
    assert Record("run").names() == dict(zip(rows, ["ash", "birch", "ash"], strict=True))
    assert Record("run").class_named("birch") == (2, "birch", "#123456")
    tab.act("undo"), tab.act("undo")
    assert (tab.session.labels, list(tab.session.colours)) == ({rows[0]: "ash"}, ["ash", "birch"])


def test_a_label_moves_the_guesses_while_a_refit_is_stuck(fitted, monkeypatch):
    tab, truth = fitted
    session, entered, released = tab.session, threading.Event(), threading.Event()
    quick_fit = session.project.quick_fit

    def stuck(executor):
        entered.set(), released.wait()
        return quick_fit(executor)

    monkeypatch.setattr(session.project, "quick_fit", stuck)
    try:
        give(tab, truth[until(lambda: tab.card).row])
        assert entered.wait(60)
        places = session.projection.points(range(400), session.executor)
        twin, other = nearest(places[100:101], places, 2)[0][0, 1], np.flatnonzero(truth != truth[100])[-1]
        session.cards([int(twin), int(other)])
        tab.open_row(100)
        give(tab, "yew")
        until(lambda: session.live.n_pending == 2)
        assert "provisional" in parts_of(tab)["progress"]
        assert session.probabilities(100)["yew"] > 0.99
        assert session.probabilities(twin)["yew"] > 0.5
        assert session.probabilities(other)["yew"] == 0
    finally:
        released.set()
    until(lambda: session.live.n_pending == 0)
    assert "yew" in session.refit.names


def test_a_grid_labels_the_ticked_rows_and_moves_on(fitted):
    tab, truth = fitted
    tab.act("review"), tab.act("choose", subject="review", name="ash")
    rows, shown = [tile.card.row for tile in tab.grid.page.result()], tab.grid.number
    assert (len(rows), set(rows) & set(range(12))) == (20, set())
    assert np.mean(truth[rows] == "ash") > 0.7
    for _ in range(2):  # The second is for rows that have gone.
        tab.act("accept", page=shown, ticked=rows[2:])
    assert "no longer showing" in tab.warning
    assert Record("run").names() == dict(enumerate(truth[:12])) | dict.fromkeys(rows[2:], "ash")
    assert not set(rows) & {tile.card.row for tile in tab.grid.page.result()}
    tab.act("undo")
    assert len(tab.session.labels) == 12


def test_rows_are_found_by_text_by_number_and_by_likeness(fitted):
    tab, truth = fitted

    def found(action, **arguments):
        tab.act(action, **arguments)
        return [tile.card.row for tile in tab.grid.page.result()]

    assert found("search", query="39")[:4] == [39, 139, 239, 339]
    assert found("search", query="no such words") == []
    assert found("search", query="ALERT 123") == [123]
    assert "<script>" not in "".join(parts_of(tab).values())
    X = pd.read_csv("table.csv")[list("abcd")].to_numpy()
    alike = found("like", row=50)
    assert 50 not in alike
    assert set(alike[:5]) <= set(np.argsort(((X - X[50]) ** 2).sum(axis=1))[:30])
    tab.act("choose", subject=tab.subject, name=truth[50], ticked=alike[:2])
    assert list(tab.session.labels)[12:] == alike[:2]


def test_one_class_is_enough_to_find_more_of_it(truth, page):
    tab = Tab(page._session)
    tab.session.sheet.update(dict.fromkeys(np.flatnonzero(truth == "ash")[:4].tolist(), "ash"))
    tab.act("review"), tab.act("choose", subject="review", name="ash")
    assert np.mean([truth[tile.card.row] == "ash" for tile in tab.grid.page.result()]) >= 0.9


def test_the_list_has_content_after_a_restart_and_is_searched_filtered_and_paged(make):
    truth = make("table")[1].tolist()
    truth[7] = next(name for name in truth if name != truth[7])
    with closing(label("table.csv", "run", show="text")) as page:  # The text is no feature.
        page._session.sheet.update(dict(enumerate(truth[:40])))
    with closing(label("table.csv", "run")) as page:
        tab = Tab(page._session)

        def listed(**wanted):
            tab.act("list", **wanted)
            return {line.card.row: line.card.summary for line in tab.listing.result().lines}

        pages = [listed(page=page) for page in range(3)]
        assert [row for page in pages for row in page] == list(range(39, -1, -1))
        assert pages[2][3].endswith("$$x$$ 3")
        assert list(listed(query="alert 17")) == [17]
        assert set(listed(query="", name="ash")) == {row for row in range(40) if truth[row] == "ash"}
        until(lambda: tab.session.refit)
        assert next(iter(listed(name="", doubted=True))) == 7
        assert tab.session.project.dataset.rows.n_features == 4


def test_a_label_from_a_file_can_be_removed_and_brought_back(make):
    truth = make("table")[1]
    pd.DataFrame({"row": range(12), "label": truth[:12]}).to_csv("given.csv", index=False)
    assert main(["fit", "table.csv", "--features", *"abcd", "--labels", "given.csv", "--out", "run"]) == 0
    with closing(label("table.csv", "run")) as page:
        tab = Tab(page._session)
        tab.act("go", screen="labels"), tab.listing.result(), tab.act("remove", row=3)
        assert 3 not in settled(tab) | Record("run").names()
        tab.act("undo")
        assert Record("run").names() == dict(enumerate(truth[:12]))


def test_a_picture_shows_in_place_of_its_path(make):
    make("table")
    Image.new("RGB", (900, 600), "red").save("red.png")
    paths = ["red.png", "gone.png", "https://example.org/a.png", *["red.png"] * 397]
    pd.read_csv("table.csv").assign(text=paths).to_csv("photos.csv", index=False)
    with closing(label("photos.csv", "run", features=list("abcd"), show="text")) as page:
        red, *others = page._session.cards([0, 1, 2])
    shown = Image.open(io.BytesIO(base64.b64decode(red.pictures[0].url.partition(",")[2])))
    assert (shown.size, shown.getpixel((9, 9))[0] > 250) == ((360, 240), True)
    assert [(card.pictures, card.summary) for card in others] == [([], paths[1]), ([], paths[2])]


def test_a_pixel_looks_the_same_whichever_others_are_read_with_it(make):
    make("cube")
    with closing(label("cube.nc", "run")) as page:
        [alone], [together, _] = page._session.cards([0]), page._session.cards([0, 479])
    assert alone.pictures == together.pictures
    assert alone.pictures[0].caption.startswith("True colour")


def test_a_cell_shows_its_genes_with_their_values(make):
    truth = make("cells")[1]
    with closing(label("cells.h5ad", "run", features="obsm/X_pca")) as page:
        [card] = page._session.cards([5])
    gene, value, _ = card.facts["top genes"][0]
    counts = pytest.importorskip("anndata").read_h5ad("cells.h5ad").to_df()
    assert (f"{gene}+", float(value)) == (truth[5], counts[gene].iloc[5])


def test_a_download_is_the_export_of_the_latest_labels(fitted):
    tab, _ = fitted
    tab.open_row(99), give(tab, "yew"), tab.act("export", suffix="csv")
    file = tab.download.result()
    assert main(["export", "run", "--show", "text", "--out", "out.csv"]) == 0
    assert file.read_bytes() == Path("out.csv").read_bytes()
    assert pd.read_csv(file)["label"][99] == "yew"


def test_a_browser_never_gets_an_earlier_download(page):
    Path("run/exports").mkdir(), Path("run/exports/labelled.csv").write_text("new")
    cached = {"If-Modified-Since": "Fri, 01 Jan 2100 00:00:00 GMT"}
    assert get(page.url, f"{urlsplit(page.url).path}exports/labelled.csv", **cached) == (200, "new")


def test_one_page_holds_a_folder(page, capsys):
    def is_refused():
        return main(["label", "table.csv", "--out", "run"]) == 2 and "another run" in capsys.readouterr().err

    assert is_refused()
    with closing(label("table.csv", "run", features=list("abcd"))):  # as when a cell is run again
        assert page._session._closed.is_set()
        assert is_refused()


def test_labels_never_meet_other_data(page, make):
    page._session.sheet.update({0: "ash"})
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
        assert session.sheet.labels == dict(enumerate(truth[:12]))
        row = until(lambda: session.queue.first).row
        session.queue.answer({row: truth[row]})
        session.ask_to_finish()
        until(lambda: session.is_finished or session.failure)
        assert session.failure == ""
    summary = Run("run").summary
    assert (summary["seed"], summary["inputs"]["n_labels"], summary["inputs"]["n_features"]) == (3, 13, 4)
    assert summary["parameters"]["pool_size"] is None


def test_an_audit_with_batches_goes_on_in_the_next_session(make):
    truth = make("table")[1]
    pd.read_csv("table.csv").drop(columns="text").assign(site=[1, 2] * 200).to_csv("sites.csv", index=False)
    with pytest.raises(InputError, match="for --batch, choose from"):
        label("sites.csv", "run", batch="day")

    def audit(page, n_answers):
        session, tab = page._session, Tab(page._session)
        tab.act("audit")
        until(lambda: tab.card or session.failure)
        waiting = [card.row for card in tab.queue.cards]
        for _ in range(n_answers):
            row = tab.card.row
            assert (tab.probabilities, "%" in parts_of(tab)["choices"]) == ({}, False)
            tab.act("choose", subject=f"row {row}", name=truth[row])
        return session, waiting

    with closing(label("sites.csv", "run", batch="site", audit_rows=6)) as page:
        page._session.sheet.update(dict(enumerate(truth[:12])))
        until(lambda: page._session.refit)
        drawn = audit(page, 2)[1]
    with closing(label("sites.csv", "run")) as page:
        reloaded = Tab(page._session)
        assert (reloaded.screen, until(lambda: reloaded.card).row) == ("audit", drawn[2])
        reloaded.act("back")
        reloaded.open_row(drawn[3])
        assert (until(lambda: reloaded.card).row, reloaded.probabilities) == (drawn[3], {})
        give(reloaded, "ash")
        assert "ends the audit" in reloaded.question.text
        session, waiting = audit(page, 4)
        assert waiting == drawn[2:]
        verdict = until(lambda: session.verdict)
        assert "90% confidence" in verdict.basis
    assert pd.read_csv("run/audit.csv")["label"].tolist() == truth[drawn].tolist()
    assert main(["report", "run"]) == 0
    report = Path("run/report.html").read_text()
    assert (verdict.headline in report, "Wrong, by the audit" in report) == (True, True)
    inputs = Run("run").summary["inputs"]
    assert (inputs["batch"], inputs["n_features"], inputs["n_labels"]) == ("site", 4, 12)


def test_a_class_comes_back_as_it_was_given(page):
    labels = dict(enumerate(["=1+1", 'a, "b"', "a;b", "007", "é", "+", "<script>"]))
    page._session.close(wait=True)
    for row, name in labels.items():
        page._session.sheet.update({row: name})
    assert Record("run").names() == dict(enumerate(read_table("run/labels.csv", 9).values)) == labels


def test_a_class_that_would_read_as_no_label_is_refused(page):
    for name in ("-1", "#N/A"):
        with pytest.raises(InputError, match="means no label"):
            page._session.sheet.as_read_back(name)
