import numpy as np
import pandas as pd
import shapely

from ecb_dask.cli import main
from ecb_dask.labelling.maps import data_panel, layout
from ecb_dask.labelling.maps.colouring import of_cells
from ecb_dask.labelling.maps.dots import MAX_SHAPES, draw_dots
from ecb_dask.labelling.maps.lasso import MAX_LABELS


def lasso(driver, inside):
    """Around the dots of the rows that are `inside`, which lie apart from the others."""
    shared = driver.panel.shared
    places = shared.layout().places[inside[shared.sample.rows]]
    driver.panel.catch(np.array(shapely.MultiPoint(places).convex_hull.buffer(1e-3).exterior.coords))
    return driver.until(lambda: driver.tab.selection)


def colours_by_row(panel):
    return pd.Series(panel.dots.data["colour"], panel.shared.sample.rows[panel.shared.order]).sort_index()


def test_three_lassos_name_the_cells(blood, drive):
    truth = blood
    driver = drive("cells.h5ad", features="obsm/X_pca")
    panel, session = driver.panel, driver.session
    driver.until(lambda: "UMAP of all 400 cells" in panel.frame.caption.text and panel.search.visible)

    panel.search.value = "no such gene"
    assert "no gene called" in driver.tab.message
    panel.search.value = "lyz"
    driver.until(lambda: "scale" in panel.frame.caption.text)
    green = colours_by_row(panel).to_numpy() >> 16 & 255  # High values are dark.
    assert green[truth == "LYZ+"].max() < green[truth != "LYZ+"].min()

    for name in np.unique(truth).tolist():
        offered = lasso(driver, truth == name)
        assert next(iter(offered.facts.values()))[0][0] == name.removesuffix("+")
        driver.choose(name)
        driver.until(lambda name=name: name in session.labels.values() and panel.inside is None)
    assert len(session.labels) <= 3 * MAX_LABELS
    assert len(set(session.groups.values())) == 3

    panel.shown.value = "class"
    driver.until_refitted()
    assert (driver.shown_classes == truth).all()
    assert colours_by_row(panel).tolist() == [int(session.colours[name][1:] + "ff", 16) for name in truth]
    driver.page.close()
    assert main(["export", "run", "--out", "cells.csv"]) == 0
    assert (pd.read_csv("cells.csv")["label"] == truth).all()


def test_a_sample_of_a_table_has_our_own_map(make, drive, monkeypatch):
    monkeypatch.setattr(data_panel, "MAP_ROWS", 150)
    monkeypatch.setattr(layout, "ANCHORS", 60)
    truth = make("table")[1]
    driver = drive("table.csv", features=list("abcd"), show="text")
    panel, sample = driver.panel, driver.panel.shared.sample.rows
    labelled = np.setdiff1d(np.arange(400), sample)[:12].tolist()
    driver.session.sheet.update({row: str(truth[row]) for row in labelled})
    driver.until_refitted()
    assert "a random 150 of 400 rows" in panel.frame.caption.text
    assert (driver.shown_classes == truth[sample]).mean() > 0.95

    marks = driver.until(lambda: len(panel.labels.data["row"]) == 12 and panel.labels.data)
    for row, x, y in [
        (labelled[3], marks["x"][3], marks["y"][3]),
        (sample[77], *panel.shared.layout().places[77]),
    ]:
        panel.frame.plot.x_range.update(start=x - 0.01, end=x + 0.01)
        panel.frame.plot.y_range.update(start=y - 0.01, end=y + 0.01)
        panel.click(x, y)
        driver.until(lambda row=row: driver.tab.card and driver.tab.card.row == row)

    panel.shown.value = "column/text"
    driver.until(lambda: "&lt;script&gt;" in panel.frame.caption.text)
    assert "<script>" not in panel.frame.caption.text
    offered = lasso(driver, truth == "ash")
    assert offered.facts["The model's guesses"][0][0] == "ash"
    assert {truth[card.row] for card in offered.examples.result()} == {"ash"}


def test_many_dots_are_an_image_until_few_are_in_view():
    places = np.random.default_rng(0).uniform([0, 0], [10, 5], (2 * MAX_SHAPES, 2))
    order, colouring = np.arange(len(places)), of_cells((places[:, 0] > 7) & (places[:, 1] > 4))
    shapes, drawn = draw_dots(places, order, colouring, None, (0, 10, 0, 5), 500)
    [image], [x], [y], [width] = (drawn[name] for name in ("image", "x", "y", "dw"))
    rare = colouring.rgba[colouring.codes == 1].view(np.uint32)[0, 0]
    found = np.argwhere(image == rare)[:, ::-1] * width / image.shape[1] + [x, y]
    np.testing.assert_allclose([found.min(axis=0), found.max(axis=0)], [[7, 4], [10, 5]], atol=0.15)
    assert not len(shapes["x"])

    shapes, drawn = draw_dots(places, order, colouring, None, (0, 1, 0, 1), 500)
    assert set(places[(places < 1).all(axis=1), 0]) <= set(shapes["x"])
    assert not drawn["image"]
