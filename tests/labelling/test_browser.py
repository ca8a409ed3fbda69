"""Whole jobs on real data in Chromium, from no label to an export."""

import signal
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ecb_dask import label
from ecb_dask.cli import main
from ecb_dask.workflow.run import Run

pytestmark = pytest.mark.slow

SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(2)>"
DIGITS = "all => Object.fromEntries(all.map(own => [own.dataset.name, own.dataset.digit]))"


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
    """By its digit, by its name, or as a new class."""
    name = truth[shown_row(page)]
    digits = page.locator("[data-name]").evaluate_all(DIGITS)
    if digits.get(name):
        return press(page, digits[name])
    page.keyboard.type(name if name in digits else f"+{name}")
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


def test_texts_by_keyboard_in_two_tabs_and_after_a_kill(make, serve, browser):
    data, truth = make("diagnoses")
    texts = pd.read_csv(data[0])["text"]
    server, url = serve(*data, "--audit-rows", "5")
    page = browser.tab(url)
    given = [give(page, truth) for _ in range(6)]
    while len(set(truth[given[:-1]])) < 3:  # Which rows come up depends on when the refits end.
        given.append(give(page, truth))
    assert saved() == {row: truth[row] for row in given}

    press(page, "Control+z")
    assert shown_row(page) == (row := given.pop())
    page.reload()
    assert shown_row(page) == row
    other = browser.tab(url)
    given.append(give(other, truth))
    other.close()
    assert give(page, truth) == row  # The other tab's answer did not move this one on.
    server.kill()
    page.locator("#stopped").wait_for()
    page.close()

    server, url = serve(data[0], "--audit-rows", "5")  # The run remembers --show.
    page = browser.tab(url)
    assert page.inner_text("#count") == str(len(given))
    assert page.inner_text("#card .content") == texts[shown_row(page)]
    page.locator("#error").wait_for()
    skipped = press(page, "ArrowRight")
    given += [give(page, truth) for _ in range(12)]
    assert skipped not in given

    page.keyboard.type("/dental caries\n")
    page.locator(".tile").first.wait_for()
    for key in ("ArrowRight", "Space", "ArrowRight", "Space"):
        page.keyboard.press(key)
    found = page.locator(".tile :checked").evaluate_all("all => all.map(box => Number(box.value))")
    assert [("caries" in texts[row].lower()) for row in found] == [True, True]
    page.keyboard.type("tee\n")
    page.get_by_text("Saved: 2 rows").wait_for()
    given = sorted({*given, *found})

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
    assert saved() == {row: truth[row] for row in given}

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
    assert (table["label"] == truth)[given].all()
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
        given = []
        while len(given) < 16 or not {"crops", "woods"} <= set(truth[given]):
            given.append(moves_on(page, lambda: click_class(page, truth[shown_row(page)])))
        assert page.locator("#card img").count() == 1
        moves_on(page, lambda: page.click("#skip"))
        page.locator("#error").wait_for()

        page.click("#to-grid")
        page.get_by_text("Review a class").wait_for()
        click_class(page, "woods")
        page.locator(".tile img").first.wait_for()
        for box in page.locator(".tile input").all():
            if truth[row := int(box.get_attribute("value"))] == "woods":
                given.append(row)
            else:
                box.click()
        page.click("#accept")
        page.locator("#count", has_text=str(len(given))).wait_for()

        page.click("#to-labels")
        page.click("#next")
        page.get_by_text("Page 2 of").wait_for()
        line = page.locator("#list tr", has=page.locator("img")).first
        given.remove(int(line.get_by_text("Change").get_attribute("id").removeprefix("change-")))
        line.get_by_text("Remove").click()
        page.get_by_text("Removed: 1 row").wait_for()
        assert saved() == {row: truth[row] for row in given}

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
        assert found.colormap(1)[values[next(row for row in given if truth[row] == "crops")]][:3] == (
            255,
            215,
            0,
        )
    names = np.array([tags[f"CLASS_{value}"] for value in values])
    right = names == np.where(truth == "woods", "forest", truth)
    assert right[given].all()
    assert right[truth != "other"].mean() > 0.5


def test_cells_inside_a_notebook(make, browser):
    """A real kernel serves the page, and its cell's output is shown from another origin, as Jupyter does."""
    anndata, manager = pytest.importorskip("anndata"), pytest.importorskip("jupyter_client.manager")
    _, truth = make("pbmc")
    host = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=Path.cwd()))
    threading.Thread(target=host.serve_forever, daemon=True).start()
    try:
        with manager.run_kernel() as kernel:
            outputs = []
            cell = "import ecb_dask\necb_dask.label('pbmc.h5ad', 'run', features='obsm/X_pca')"
            kernel.execute_interactive(cell, output_hook=lambda message: outputs.append(message["content"]))
            [html] = [own["data"]["text/html"] for own in outputs if "data" in own]
            Path("notebook.html").write_text(html)
            outer = browser.tab(f"http://127.0.0.1:{host.server_port}/notebook.html", 760, 860, "iframe")
            page = outer.locator("iframe").element_handle().content_frame()
            page.keyboard = outer.keyboard
            page.click("#card .bars")
            assert page.locator("#card").bounding_box()["width"] > 380
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            given = [give(page, truth) for _ in range(15)]
            page.click("#to-export")
            file = downloaded(outer, lambda: page.click("#export-h5ad"))
    finally:
        host.shutdown(), host.server_close()
    right = anndata.read_h5ad(file).obs["ecb_label"].to_numpy(str) == truth
    assert right[given].all()
    assert right.mean() > 0.4  # The commonest class has 0.34.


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
