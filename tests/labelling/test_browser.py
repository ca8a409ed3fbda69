"""The page in real Chromium, by keyboard."""

import signal

import numpy as np
import pandas as pd
import pytest

from ecb_dask.cli import main
from ecb_dask.workflow.run import Run

pytestmark = pytest.mark.slow


def shown_row(page):
    return int(page.locator("[data-row]").get_attribute("data-row"))


def press(page, key, row):
    page.keyboard.press(key)
    page.locator(f"[data-row='{row}']").wait_for(state="detached")


def give(page, truth):
    """By its digit, or as a new class."""
    row = shown_row(page)
    offered = page.locator("[data-class]").evaluate_all(
        "all => Object.fromEntries(all.map(own => [own.dataset.class, own.querySelector('kbd').innerText]))"
    )
    if truth[row] in offered:
        press(page, offered[truth[row]], row)
    else:
        page.keyboard.press("n")
        page.keyboard.insert_text(truth[row])
        press(page, "Enter", row)
    return row


def saved(name="labels"):
    return pd.read_csv(f"run/{name}.csv").set_index("row")["label"].to_dict()


@pytest.mark.parametrize("kind", ["table", "cube", "cells"])
def test_from_no_label_to_an_audited_result(kind, make, serve, browser):
    data, truth = make(kind)
    flags = [*data, "--audit-rows", "5", *(["--show", "text"] if kind == "table" else [])]
    server, url = serve(*flags)
    page = browser.tab(url)
    given = [give(page, truth) for _ in range(6)]
    while len(set(truth[given[:-1]])) < 2:  # Which rows come up depends on when the refits end.
        given.append(give(page, truth))
    assert saved() == {row: truth[row] for row in given}

    press(page, "u", shown_row(page))
    assert shown_row(page) == given.pop()
    assert list(saved()) == given
    row = shown_row(page)
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert shown_row(page) == row

    if kind == "table":
        assert page.locator("#card .content").inner_text().startswith("<script>alert(1)</script><img")
        other = browser.tab(url)
        given.append(give(other, truth))
        other.close()
        assert give(page, truth) == row  # The other tab's answer did not move this one on.
        for name in ("CD14 mono", "request_refund", "unknown 1"):
            page.keyboard.type(name, delay=30)
            page.get_by_text(f"New class: {name}").wait_for()
            page.keyboard.press("Escape")
        row = shown_row(page)
        page.locator("[data-class]").first.dblclick(delay=60)
        page.get_by_text("double click").wait_for()
        assert list(saved()) == [*given, row]
        press(page, "u", shown_row(page))
        given.append(give(page, truth))
        server.kill()
        page.get_by_text("The server has stopped").wait_for()
        assert list(saved()) == given
        server, url = serve(*flags)
        page = browser.tab(url)
        assert page.locator("#count").inner_text() == str(len(given))

    page.locator("#error").wait_for()
    row = shown_row(page)
    press(page, "s", row)
    given += [give(page, truth) for _ in range(3)]
    if kind == "cells":
        assert page.locator("#card .content").inner_text().startswith(truth[shown_row(page)][:-1])
    assert page.locator("#card img").count() in {"table": [0], "cube": [1, 2], "cells": [1]}[kind]

    page.keyboard.press("l")
    page.keyboard.press("Enter")
    page.get_by_text("Its label is").wait_for()
    row = shown_row(page)
    page.keyboard.type("na slip")
    press(page, "Enter", row)
    assert saved()[row] == "a slip"
    page.keyboard.press("u")
    page.get_by_text("Undone").wait_for()
    page.keyboard.press("f")
    page.locator("#result").wait_for()
    assert saved() == {row: truth[row] for row in given}

    page.keyboard.press("a")
    page.get_by_text("drawn for the audit").wait_for()
    assert page.locator("[data-class] small, #error, img[alt='The present map']").count() == 0
    audited = [give(page, truth)]
    page.reload()
    page.get_by_text("drawn for the audit").wait_for()
    page.wait_for_selector("body[data-ready]")
    audited += [give(page, truth) for _ in range(4)]
    assert "90% confidence" in page.locator("#verdict").inner_text()
    assert saved("audit") == {row: truth[row] for row in audited}
    server.send_signal(signal.SIGINT)
    assert server.wait(30) == 0

    assert main(["fit", *data, "--labels", "run/labels.csv", "--out", "again", "--quiet"]) == 0
    ours, again = Run("run"), Run("again")
    assert ours.model.labels_.rows.tolist() == sorted(given)
    for name in ("label", "confidence"):
        np.testing.assert_array_equal(*(run.predictions.read(name, 0, len(truth)) for run in (ours, again)))
    assert browser.faults == []
    assert all(request.startswith(("http://127.0.0.1:", "data:", "blob:")) for request in browser.requests)
