"""Whole jobs on real data in Chromium, from no label to an export.

A scene, cells and texts are each labelled by keyboard in two tabs and after a kill, by mouse alone, and
inside JupyterLab.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from ecb_dask import label
from ecb_dask.cli import main
from ecb_dask.kernels.draws import generator
from ecb_dask.plot.maps import densest
from ecb_dask.workflow.run import Run

pytestmark = pytest.mark.slow

SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(2)>"
DIGITS = "all => Object.fromEntries(all.map(choice => [choice.dataset.name, choice.dataset.digit]))"
ON_SCREEN = """(places) => {
    const plot = [...Bokeh.index.query((view) => view.model.type === "Figure")][0]
    const {left, top} = plot.canvas_view.el.getBoundingClientRect(), {x_scale, y_scale} = plot.frame
    return places.map(([x, y]) => [left + x_scale.compute(x), top + y_scale.compute(y)])
}"""
DOTS = """() => {
    const {x, y} = Bokeh.documents[0].get_model_by_name("shapes").data
    return x.length && [[...x], [...y]]
}"""
FLAGS = {"pines": {}, "pbmc": {"features": "obsm/X_pca"}, "diagnoses": {"show": "text"}}


def shown_row(page):
    return int(page.locator("[data-row]").get_attribute("data-row"))


def moves_on(page, act):
    """Returns the row that was showing."""
    row = shown_row(page)
    act()
    page.locator(f"[data-row='{row}']").wait_for(state="detached")
    return row


def press(page, key):
    return moves_on(page, lambda: page.keyboard.press(key))


def give(page, truth):
    """Give the true class by its digit, or else by typing its name."""
    name = truth[shown_row(page)]
    digits = page.locator("[data-name]").evaluate_all(DIGITS)
    if digits.get(name):
        return press(page, digits[name])
    page.keyboard.type(f"+{name}")
    return press(page, "Enter")


def click_class(page, name):
    """Only a new class's name is typed."""
    if not (known := page.locator(f"[id^=class-][data-name='{name}']")).count():
        page.click("#add")
        page.keyboard.insert_text(name)
        return page.click("#new")
    return known.click()


def saved(name="labels"):
    return pd.read_csv(f"run/{name}.csv").set_index("row")["label"].to_dict()


def downloaded(page, act):
    with page.expect_download() as download:
        act()
    download.value.save_as(name := download.value.suggested_filename)
    return name


def drag(page, places):
    """Move the pressed mouse through places on the map, which are in the plot's units."""
    first, *others = page.evaluate(ON_SCREEN, places)
    page.mouse.move(*first)
    page.mouse.down()
    for place in others:
        page.mouse.move(*place, steps=3)
    page.mouse.up()


def give_several(page, truth, n, act=give):
    """Label `n` rows or more, since which rows come up depends on when the refits end."""
    rows = []
    while len(rows) < n or len(set(truth[rows])) < 3:
        rows.append(act(page, truth))
    return rows


def give_by_mouse(page, truth):
    return moves_on(page, lambda: click_class(page, truth[shown_row(page)]))


def check_export(kind, file, truth, labelled):
    """The file is of the first format that the page offers for this kind of data."""
    if kind == "pines":
        with pytest.importorskip("rasterio").open(file) as found:
            classes = np.array([found.tags(1)[f"CLASS_{value}"] for value in found.read(1).ravel()])
    elif kind == "pbmc":
        classes = pytest.importorskip("anndata").read_h5ad(file).obs["ecb_label"].to_numpy(str)
    else:
        classes = pd.read_csv(file)["label"].to_numpy(str)
    assert (classes == truth)[labelled].all()
    assert cohen_kappa_score(classes, truth) > 0.15  # Chance gives 0, and these few labels about 0.4.


@pytest.mark.parametrize("kind", ["pines", "pbmc"])
def test_by_keyboard_in_two_tabs_and_after_a_kill(kind, make, serve, browser):
    data, truth = make(kind)
    server, url = serve(*data)
    left, right = browser.tab(url), browser.tab(url)
    rows = [give(page, truth) for page in (left, right) * 4]
    assert len(set(rows)) >= 7  # Both tabs may open on the same row, and then keep off each other's.
    press(left, "Control+z")
    kept = {row: truth[row] for row in rows if row != rows[-2]}
    assert saved() == kept
    server.kill()
    for page in (left, right):
        page.locator("#stopped").wait_for()
        page.close()

    page = browser.tab(serve(data[0])[1])
    assert page.inner_text("#count") == str(len(kept))
    rows = [*kept, *give_several(page, truth, 12)]
    page.keyboard.press("Alt+x")
    page.locator("#finish").wait_for()
    check_export(kind, downloaded(page, lambda: page.keyboard.press("Enter")), truth, rows)


def test_texts_by_keyboard_in_two_tabs_and_after_a_kill(make, serve, browser):
    data, truth = make("diagnoses")
    texts = pd.read_csv(data[0])["text"]
    server, url = serve(*data, "--audit-rows", "5")
    page = browser.tab(url)
    labelled = [give(page, truth) for _ in range(6)]
    while len(set(truth[labelled[:-1]])) < 3:  # Which rows come up depends on when the refits end.
        labelled.append(give(page, truth))
    assert saved() == {row: truth[row] for row in labelled}

    press(page, "Control+z")
    assert shown_row(page) == (row := labelled.pop())
    page.reload()
    assert shown_row(page) == row
    other = browser.tab(url)
    labelled.append(give(other, truth))
    other.close()
    assert give(page, truth) == row  # The other tab's answer did not move this one on.
    server.kill()
    page.locator("#stopped").wait_for()
    page.close()

    server, url = serve(data[0], "--audit-rows", "5")  # The run remembers --show.
    page = browser.tab(url)
    assert page.inner_text("#count") == str(len(labelled))
    assert page.inner_text("#card .content") == texts[shown_row(page)]
    page.locator("#error").wait_for()
    skipped = press(page, "ArrowRight")
    labelled += [give(page, truth) for _ in range(12)]
    assert skipped not in labelled

    page.keyboard.type("/dental caries\n")
    page.locator(".tile").first.wait_for()
    for key in ("ArrowRight", "Space", "ArrowRight", "Space"):
        page.keyboard.press(key)
    found = page.locator(".tile :checked").evaluate_all("all => all.map(box => Number(box.value))")
    assert [("caries" in texts[row].lower()) for row in found] == [True, True]
    page.keyboard.type("tee\n")
    page.get_by_text("Saved: 2 rows").wait_for()
    labelled = sorted({*labelled, *found})

    page.keyboard.press("Alt+l")
    page.locator("#list").wait_for()
    page.keyboard.press("ArrowDown"), page.keyboard.press("Enter")
    page.get_by_text("Its label is").wait_for()
    page.keyboard.type(f"+{SCRIPT}")
    row = press(page, "Enter")
    assert saved()[row] == SCRIPT
    page.locator("#list").get_by_text(SCRIPT).wait_for()
    page.keyboard.press("Control+z")
    page.get_by_text("Undone").wait_for()
    assert saved() == {row: truth[row] for row in labelled}

    page.keyboard.press("Alt+a")
    page.locator("#start-audit").wait_for()
    page.keyboard.press("Enter")
    page.get_by_text("drawn for the audit").wait_for()
    assert page.locator("[data-probability], .marked, #error, #map:visible, #like").count() == 0
    audited = [give(page, truth)]
    page.reload()
    page.get_by_text("drawn for the audit").wait_for()
    audited += [give(page, truth) for _ in range(4)]
    assert "90% confidence" in page.inner_text("#verdict")
    assert saved("audit") == {row: truth[row] for row in audited}

    page.keyboard.press("Alt+x")
    page.locator("#export-csv").wait_for()
    table = pd.read_csv(downloaded(page, lambda: page.keyboard.press("Enter")))
    assert table["text"].equals(texts)
    assert (table["label"] == truth)[labelled].all()
    assert (table["label"] == truth).mean() > 0.8
    server.send_signal(signal.SIGINT)
    assert server.wait(30) == 0

    flags = "--features", "!text", "--labels", "run/labels.csv", "--out", "again", "--quiet"
    assert main(["fit", data[0], *flags]) == 0
    for name in ("label", "confidence"):
        ours, again = (Run(run).predictions.read(name, 0, len(truth)) for run in ("run", "again"))
        np.testing.assert_array_equal(ours, again)


def test_a_scene_by_mouse_alone(make, browser):
    rasterio = pytest.importorskip("rasterio")
    data, truth = make("pines")
    with closing(label(data[0], "run")) as served:
        page = browser.tab(served.url)
        page.get_by_role("button", name="Brush").click()
        page.get_by_text("Paint with").wait_for()
        click_class(page, "woods")
        page.locator(".choice.active").wait_for()
        drag(page, [[5.5, 30.5], [25.5, 30.5]])
        page.get_by_text("in one group").wait_for()
        lines, columns = np.divmod(list(saved()), 100)
        assert (lines.min(), lines.max(), columns.max()) == (28, 32, 27)
        page.get_by_role("button", name="Eraser").click()
        page.get_by_text("Click a stroke to erase").wait_for()
        page.mouse.click(*page.evaluate(ON_SCREEN, [[15, 30]])[0])
        page.get_by_text("Erased").wait_for()
        page.get_by_role("button", name="Move").click()

        labelled = []
        while len(labelled) < 16 or not {"crops", "woods"} <= set(truth[labelled]):
            labelled.append(give_by_mouse(page, truth))
        assert page.locator("#card img").count() == 1
        moves_on(page, lambda: page.click("#skip"))
        page.locator("#error").wait_for()

        page.click("#to-grid")
        page.get_by_text("Review a class").wait_for()
        click_class(page, "woods")
        page.locator(".tile img").first.wait_for()
        for box in page.locator(".tile input").all():
            if truth[row := int(box.get_attribute("value"))] == "woods":
                labelled.append(row)
            else:
                box.click()
        page.click("#accept")
        page.locator("#count", has_text=str(len(labelled))).wait_for()

        page.click("#to-labels")
        page.click("#next")
        page.get_by_text("Page 2 of").wait_for()
        line = page.locator("#list tr", has=page.locator("img")).first
        labelled.remove(int(line.get_by_text("Change").get_attribute("id").removeprefix("change-")))
        line.get_by_text("Remove").click()
        page.get_by_text("Removed: 1 row").wait_for()
        assert saved() == {row: truth[row] for row in labelled}

        page.click("#to-classes")
        page.locator("[data-class=crops] [type=color]").fill("#ffd700")
        page.locator("[data-class=crops] [type=color][value='#ffd700']").wait_for()
        page.locator("[data-class=woods] input[name=name]").fill("forest")
        page.locator("[data-class=woods]").get_by_text("Rename").click()
        page.locator("[data-class=forest]").wait_for()
        page.locator("#add-class input").fill("spare")
        page.get_by_text("Add", exact=True).click()
        page.select_option("#merge [name=old]", "spare"), page.select_option("#merge [name=name]", "forest")
        page.click("#merge button"), page.click("#question .primary")
        page.get_by_text("spare is now part of forest").wait_for()
        page.click("#to-export")
        file = downloaded(page, lambda: page.click("#export-tif"))
    with rasterio.open(file) as found:
        values, tags = found.read(1).ravel(), found.tags() | found.tags(1)
        assert found.colormap(1)[values[next(row for row in labelled if truth[row] == "crops")]][:3] == (
            255,
            215,
            0,
        )
    names = np.array([tags[f"CLASS_{value}"] for value in values])
    right = names == np.where(truth == "woods", "forest", truth)
    assert right[labelled].all()
    assert right[truth != "other"].mean() > 0.5


@pytest.mark.parametrize(("kind", "name"), [("pbmc", "CD19+ B"), ("diagnoses", "teeth")])
def test_by_mouse_alone_with_a_lasso(kind, name, make, browser):
    data, truth = make(kind)
    with closing(label(data[0], "run", **FLAGS[kind])) as served:
        page = browser.tab(served.url, width=720, height=1000)
        rows = give_several(page, truth, 12, give_by_mouse)

        places = np.transpose(page.wait_for_function(DOTS).json_value())
        places = places[np.argsort(generator(0, "dots").permutation(len(truth)))]  # by row
        centre = densest(places[truth == name])
        reach = np.sort(np.abs(places - centre).max(axis=1))[15]
        page.mouse.click(*page.evaluate(ON_SCREEN, [centre.tolist()])[0])
        page.locator("#skip", has_text="Back").wait_for()
        assert np.abs(places[shown_row(page)] - centre).max() <= reach

        page.get_by_role("button", name="Lasso").click()
        page.get_by_text("Draw around some dots").wait_for()
        drag(page, (centre + reach * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])).tolist())
        page.locator("#card .examples").wait_for()
        assert re.search(
            "CD79|MS4A1" if kind == "pbmc" else "(?i)tooth|teeth|dent|pulp|gingiv", page.inner_text("#card")
        )
        click_class(page, name)
        page.get_by_text("in one group").wait_for()
        lassoed = list(served._session.groups)
        assert 2 <= len(lassoed) <= 5

        page.click("#to-export")
        file = downloaded(page, lambda: page.click("#main .primary"))
    check_export(kind, file, truth, rows + lassoed)


@pytest.fixture
def jupyterlab(tmp_path):
    """Serve JupyterLab with an empty notebook, and yield that notebook's address."""
    nbformat, home = pytest.importorskip("nbformat"), tmp_path / "jupyter"
    pytest.importorskip("jupyterlab")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=kernel), tmp_path / "a.ipynb"
    )
    # Its news, its update check and its extension manager would each call on another host.
    server = {"ip": "127.0.0.1", "port": 0, "allow_root": True, "jpserver_extensions": {"jupyter_lsp": False}}
    lab = {"news_url": None, "extension_manager": "readonly", "open_browser": False}
    lab["check_for_updates_class"] = "jupyterlab.NeverCheckForUpdate"
    (home / "labconfig").mkdir(parents=True)
    (home / "jupyter_lab_config.json").write_text(json.dumps({"ServerApp": server, "LabApp": lab}))
    disabled = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
    (home / "labconfig/page_config.json").write_text(json.dumps(disabled))
    folders = {f"JUPYTER_{kind}_DIR": str(home) for kind in ("CONFIG", "DATA", "RUNTIME")}
    environment = os.environ | folders | {"IPYTHONDIR": str(home)}
    with subprocess.Popen([sys.executable, "-m", "jupyterlab"], cwd=tmp_path, env=environment) as process:
        try:
            while not (home / f"jpserver-{process.pid}-open.html").exists():
                assert process.poll() is None
                time.sleep(0.1)
            found = json.loads((home / f"jpserver-{process.pid}.json").read_text())
            yield f"{found['url']}doc/tree/a.ipynb?token={found['token']}"
        finally:
            process.terminate()


def test_inside_jupyterlab(make, jupyterlab, browser):
    lab = browser.tab(jupyterlab, 1200, 1100, ".jp-Notebook-ExecutionIndicator[data-status=idle]")
    # That indicator is idle before there is a kernel too, and a cell that is run then is dropped.
    lab.locator("#jp-main-statusbar").get_by_text("| Idle").wait_for()
    for kind, flags in FLAGS.items():
        data, truth = make(kind)
        lab.locator(".jp-Cell .cm-content").fill(
            f"import ecb_dask; ecb_dask.label({data[0]!r}, {kind!r}, **{flags})"
        )
        lab.keyboard.press("Control+Enter")
        lab.frame_locator(".jp-OutputArea iframe").locator("h1", has_text=data[0]).click()
        page = lab.locator(".jp-OutputArea iframe").element_handle().content_frame()
        page.keyboard = lab.keyboard
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        rows = give_several(page, truth, 15)
        page.keyboard.press("Alt+x")
        page.locator("#finish").wait_for()
        check_export(kind, downloaded(lab, lambda: lab.keyboard.press("Enter")), truth, rows)
    assert lab.locator(".jp-Cell").count() == 1  # No key reached the notebook.


def test_no_slip_of_the_hand_gives_a_label_or_a_class(make, browser):
    data, truth = make("table")
    with closing(label(data[0], "run", show="text")) as served:
        sheet = served._session.sheet
        sheet.update(first := dict(enumerate(truth[:12].tolist())))
        for i in range(30):
            sheet.add_class(f"tree {i}")
        page = browser.tab(served.url)
        page.locator("[data-guess]").first.wait_for()
        row = shown_row(page)
        assert page.inner_text("#card .content").startswith(SCRIPT)

        for word, delay in {
            "CD14 mono": 20,
            "request_refund": 20,
            "us": 700,
            "10x run": 20,
            "3D": 60,
        }.items():
            page.keyboard.type(word, delay=delay)
            page.get_by_text(f"New class: {word}").wait_for()
            page.keyboard.press("Escape")
        page.get_by_text("That digit began a word").wait_for()
        page.keyboard.type("brich\n")
        page.get_by_text("No class is called").wait_for()
        page.keyboard.press("Escape")
        page.focus("#to-classes"), page.keyboard.press("Enter")
        page.locator("#add-class").wait_for()
        page.keyboard.press("Escape")
        assert (shown_row(page), sheet.labels, len(sheet.classes)) == (row, first, 33)

        page.locator("[data-name='tree 29']").dblclick(delay=100)
        page.get_by_text("double click").wait_for()
        assert sheet.labels == first | {row: "tree 29"}
        press(page, "Control+z")

        page.keyboard.type("+tree")  # Enter gives the marked class, and not the typed one.
        page.keyboard.press("ArrowUp")
        press(page, "Enter")
        assert sheet.labels == first | {row: "tree 29"}
        press(page, "Control+z")
        page.locator("[data-pending='0']").wait_for()
        page.wait_for_timeout(1000)
        guess = page.get_attribute(".marked", "data-name")
        press(page, "Enter")
        assert sheet.labels == first | {row: guess}
