"""The maps' tools in real Chromium: what the mouse draws reaches the rows that lie under it."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow

ON_SCREEN = """(places) => {
    const plot = [...Bokeh.index.query((view) => view.model.type === "Figure")][0]
    const {left, top} = plot.canvas_view.el.getBoundingClientRect(), {x_scale, y_scale} = plot.frame
    return places.map(([x, y]) => [left + x_scale.compute(x), top + y_scale.compute(y)])
}"""


def drag(page, places):
    first, *others = page.evaluate(ON_SCREEN, places)
    page.mouse.move(*first)
    page.mouse.down()
    for place in others:
        page.mouse.move(*place, steps=3)
    page.mouse.up()


def name_class(page, name):
    page.click("#add")
    page.keyboard.insert_text(name)
    page.click("#new")


def test_the_brush_paints_the_pixels_under_it_and_the_eraser_takes_them_back(scene, drive, browser):
    driver = drive("scene.tif")
    page, session = browser.tab(driver.page.url), driver.session
    page.get_by_role("button", name="Brush").click()
    page.locator("#picker").get_by_text("Paint with").wait_for()
    name_class(page, "water")
    page.locator("#picker [data-name='water']").wait_for()
    drag(page, [[5.5, 30.5], [25.5, 30.5]])
    driver.until(lambda: session.labels)
    lines, columns = np.divmod(list(session.labels), 40)
    assert (lines.min(), lines.max(), columns.max()) == (28, 32, 27)

    page.get_by_role("button", name="Eraser").click()
    page.get_by_text("Click a stroke to erase").wait_for()
    page.mouse.click(*page.evaluate(ON_SCREEN, [[15, 30]])[0])
    driver.until(lambda: not session.labels)


def test_a_lasso_shows_its_marker_gene_and_labels_its_cells(blood, drive, browser):
    driver = drive("cells.h5ad", features="obsm/X_pca")
    page, own = browser.tab(driver.page.url, width=720, height=1100), blood == "LYZ+"
    places = driver.until(driver.panel.shared.layout).places[own]
    (left, bottom), (right, top) = np.percentile(places, [10, 90], axis=0).tolist()
    page.get_by_role("button", name="Lasso").click()
    page.get_by_text("Draw around some dots").wait_for()
    drag(page, [[left, bottom], [right, bottom], [right, top], [left, top]])
    page.get_by_text("Marker genes").wait_for()
    assert "LYZ" in page.locator("#card").inner_text()
    name_class(page, "monocyte")
    assert own[list(driver.until(lambda: driver.session.labels))].all()
