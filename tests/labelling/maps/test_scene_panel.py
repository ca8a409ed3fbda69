import numpy as np
import pandas as pd
import rasterio

from ecb_dask.blocks import Executor
from ecb_dask.cli import main
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.labelling.maps import scene_panel
from ecb_dask.labelling.maps.scene_panel import TOOLS
from ecb_dask.labelling.view import parts_of
from ecb_dask.workflow.run import Run

CLEARING = np.s_[6:14, 20:34]


def exported_map(name):
    assert main(["export", "run", "--out", name]) == 0
    with rasterio.open(name) as file:
        return np.vectorize(lambda value: file.tags(1).get(f"CLASS_{value}", ""))(file.read(1))


def fit(truth):
    rows = [line * 40 + column for line in (2, 17, 21, 26, 30, 33, 38, 41, 44) for column in (3, 12, 30)]
    pd.DataFrame({"row": rows, "label": truth.ravel()[rows]}).to_csv("few.csv", index=False)
    assert main(["fit", "scene.tif", "--labels", "few.csv", "--out", "run"]) == 0


def stroke(driver, tool, *places):
    """As the browser reports one."""
    driver.panel.tool.active = TOOLS.index(tool)
    lines, columns = zip(*places, strict=True)
    driver.panel.stroke.data = {"xs": [list(columns)], "ys": [list(lines)]}


def test_one_stroke_mends_a_wrong_patch_in_the_exported_map(scene, drive):
    fit(scene)
    before = exported_map("before.tif")
    assert (before[CLEARING] == "forest").all()
    driver = drive("scene.tif")
    driver.until(lambda: driver.panel.answers and driver.panel.answers.is_finished)
    assert (driver.shown_classes.reshape(48, 40) == before).all()
    assert driver.session.estimate[0] == Run("run").summary["estimated_error"]
    assert "those of the export and the report" in parts_of(driver.tab)["progress"]

    driver.panel.tool.active, driver.panel.size.value = TOOLS.index("Brush"), 3
    driver.choose("soil")
    stroke(driver, "Brush", (9.5, 23), (9.5, 31))
    driver.until(lambda: driver.session.groups and not driver.panel.answers.is_finished)
    assert len(set(driver.session.groups.values())) == 1
    assert len(driver.session.groups) < scene[CLEARING].size / 3
    driver.until(lambda: (driver.shown_classes.reshape(48, 40)[CLEARING] == "soil").mean() > 0.9)

    driver.page.close()
    after = exported_map("after.tif")
    assert (after[CLEARING][1:-1, 1:-1] == "soil").all()  # Smoothing rounds its corners.
    assert (after == scene).mean() > 0.99


def test_strokes_and_polygons_are_groups_that_can_be_erased(scene, drive):
    driver = drive("scene.tif")
    panel, session = driver.panel, driver.session
    panel.size.value = 1
    stroke(driver, "Brush", (2.5, 1.5), (2.5, 9.5))
    assert "choose the class" in driver.tab.warning
    driver.choose("forest")
    stroke(driver, "Brush", (3.5, 1.5), (3.5, 9.5))
    panel.tool.active = TOOLS.index("Polygon")
    driver.choose("water")
    for corner in [(26, 2), (26, 6), (29, 6), (29, 2), (26.1, 2.1)]:
        panel.click(*corner)
    water = [line * 40 + column for line in (26, 27, 28) for column in (2, 3, 4, 5)]
    both = dict.fromkeys(range(121, 130), "forest") | dict.fromkeys(water, "water")
    driver.until(lambda: session.labels == both)
    assert len(set(session.groups.values())) == 2

    stroke(driver, "Eraser", (0, 9.5), (6, 9.5))
    panel.click(27.2, 3.3)
    driver.until(
        lambda: session.labels == dict.fromkeys(range(121, 129), "forest") and not driver.tab._saving
    )
    driver.until(lambda: np.count_nonzero(panel.sources["labels"].data["image"]) == 8)
    driver.tab.act("undo")
    assert len(session.labels) == 8 + 12

    driver.tab.act("back")
    driver.until(lambda: TOOLS[panel.tool.active] == "Move")
    panel.click(20.9, 7.1)
    driver.until(lambda: driver.tab.card and driver.tab.card.row == 20 * 40 + 7)


def test_erasing_a_stroke_brings_back_what_it_covered_unless_that_was_erased(scene, drive):
    driver = drive("scene.tif")
    panel, session = driver.panel, driver.session
    panel.size.value = 1

    def settled(labels):
        driver.until(lambda: session.labels == labels and not driver.tab._saving)

    def erase(line, column, left):
        panel.tool.active = TOOLS.index("Eraser")
        panel.click(line, column)
        settled(left)

    forest, water = dict.fromkeys(range(601, 630), "forest"), dict.fromkeys(range(55, 1176, 40), "water")
    for name, path in ("forest", [(15.5, 1.5), (15.5, 29.5)]), ("water", [(1.5, 15.5), (29.5, 15.5)]):
        panel.tool.active = TOOLS.index("Brush")
        driver.choose(name)
        stroke(driver, "Brush", *path)
    settled(forest | water)
    erase(1.5, 15.5, forest)
    assert len(set(session.groups.values())) == 1
    driver.tab.act("undo")
    settled(forest | water)
    erase(15.5, 1.5, water)
    erase(1.5, 15.5, {})


def test_a_zoom_brings_the_pixels_and_answers_that_the_whole_scene_has(scene, drive, monkeypatch):
    monkeypatch.setattr(scene_panel, "SHOWN_PIXELS", 1200)
    monkeypatch.setattr(scene_panel, "GUESSED_PIXELS", 1200)
    driver = drive("scene.tif")
    panel = driver.panel
    driver.session.sheet.update({row: str(scene.flat[row]) for row in range(5, 1800, 97)})
    driver.until_refitted()
    assert "True colour" in panel.frame.caption.text
    assert "rough" in panel.frame.caption.text
    assert driver.shown_classes[-1] == ""  # no-data

    panel.frame.plot.x_range.update(start=30, end=40)
    panel.frame.plot.y_range.update(start=48, end=36)
    panel.shown.value, panel.bands[0].value = "doubt", "2"
    driver.until(lambda: panel.answers.subset.step == 1 and panel.sources["detail"].data["dh"] == [32])
    driver.until_refitted()
    assert "False colour: blue, green, blue" in panel.frame.caption.text
    refit = driver.session.refit
    whole = np.vstack(
        [own.proba for own in Executor().compute(predict_blocks(refit.rows, refit.fitted, refit.labels))]
    )
    doubt = 1 - whole.max(axis=1).reshape(48, 40)
    np.testing.assert_allclose(panel.answers.doubt.reshape(32, 30)[-12:, -10:], doubt[-12:, -10:], atol=1e-4)
