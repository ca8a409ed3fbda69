"""The maps together with embeddings, weak labels, batches, a cluster, and scenes that lie south-up."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ecb_dask.cli import main
from ecb_dask.labelling import project
from ecb_dask.labelling.maps import data_panel, scene_panel
from ecb_dask.labelling.view import parts_of
from ecb_dask.plot import maps


def pictures_in(html):
    """Give the mean colour of each JPEG in the page."""
    found = map(base64.b64decode, re.findall('src="data:image/jpeg;base64,(.*?)"', html))
    return [np.mean(Image.open(io.BytesIO(file)), axis=(0, 1)) for file in found]


def lassoed(driver, inside):
    """Select these rows as a lasso would, and give the card that describes them."""
    driver.panel.inside = inside
    driver.until(lambda: driver.tab.selection).examples.result()
    return parts_of(driver.tab)["card"]


@pytest.mark.slow
def test_weak_labels_and_batches_on_a_cluster(make, drive, client, monkeypatch):
    monkeypatch.setattr(data_panel, "MAP_ROWS", 150)
    truth = make("table")[1]
    table, site = pd.read_csv("table.csv"), np.arange(400) % 2
    table[list("abcd")] += 3 * site[:, None]
    rule = np.where(np.arange(400) % 40 == 39, np.where(truth == "ash", "birch", "ash"), truth)
    table.assign(rule=rule, site=site).to_csv("ruled.csv", index=False)
    driver = drive("ruled.csv", show="text", weak="rule", batch="site")
    session, tab, sample = driver.session, driver.tab, driver.panel.shared.sample.rows
    assert session.executor.client is client
    assert session.executor.priority > session.fit_executor.priority
    driver.until_refitted()  # with no label of the person's
    assert (driver.shown_classes == truth[sample]).mean() > 0.95

    tab.act("doubts")
    rows = [tile.card.row for tile in tab.grid.page.result()]
    assert len(rows) >= 8
    assert "rule said" in parts_of(tab)["main"]
    tab.act("accept", page=tab.grid.number, ticked=[row for row in rows if row % 40 == 39])
    assert session.labels == {row: truth[row] for row in rows if row % 40 == 39}
    driver.until_refitted()
    assert (driver.shown_classes == truth[sample]).mean() > 0.95

    tab.act("back")
    driver.panel.shown.value = "column/site"
    driver.until(lambda: "entry" in driver.panel.frame.caption.text)
    assert "The column site" in lassoed(driver, site[sample] == 1)


def test_an_old_map_as_weak_labels_of_a_scene(scene, drive, monkeypatch):
    monkeypatch.setattr(scene_panel, "GUESSED_PIXELS", 1200)
    rows = np.flatnonzero(scene != "")[::3]
    pd.DataFrame({"row": rows, "label": scene.flat[rows]}).to_csv("old.csv", index=False)
    driver = drive("scene.tif", weak="old.csv")
    driver.until_refitted()
    assert (driver.shown_classes == scene.flat[driver.panel.answers.subset.rows]).mean() > 0.9
    driver.panel.frame.plot.x_range.update(start=0, end=8)
    driver.panel.frame.plot.y_range.update(start=48, end=40)
    driver.until(lambda: driver.panel.answers.subset.step == 1)
    assert (driver.shown_classes == scene.flat[driver.panel.answers.subset.rows]).mean() > 0.9
    driver.tab.open_row(5)
    probabilities = driver.until(lambda: driver.tab.probabilities)
    assert max(probabilities, key=probabilities.get) == "forest"


def test_a_large_scene_s_refit_leaves_out_the_surroundings_but_holds_out_whole_patches(
    scene, drive, monkeypatch
):
    monkeypatch.setattr(project, "SMOOTHED_PIXELS", 1000)
    driver = drive("scene.tif")
    rows = [line * 40 + column for line in (2, 20, 26, 32, 38, 44) for column in range(3, 9)]
    driver.session.sheet.update({row: str(scene.flat[row]) for row in rows})
    driver.until_refitted()
    refit = driver.session.refit
    assert refit.fitted.model.surroundings is None
    assert np.bincount(refit.labels.groups).min() > 1
    assert (driver.shown_classes == scene.ravel()).mean() > 0.9


@pytest.mark.parametrize(
    ("y", "is_south_up"),
    [(np.arange(24.0), False), (4e6 + 10 * np.arange(24), True), (-np.arange(24), False)],
)
def test_north_is_at_the_top(y, is_south_up, make, drive, monkeypatch):
    truth = make("cube")[1]  # Its first 8 lines are red, and the next green.
    pytest.importorskip("xarray").load_dataset("cube.nc").assign_coords(y=y).to_netcdf("placed.nc")
    driver = drive("placed.nc")
    assert driver.panel.frame.plot.y_range.flipped != is_south_up
    [card] = driver.session.cards([7 * 20 + 10])
    picture = np.array(Image.open(io.BytesIO(base64.b64decode(card.pictures[0].url.partition(",")[2]))))
    assert picture[[16, 24], 20].argmax(axis=1).tolist() == ([1, 0] if is_south_up else [0, 1])
    if is_south_up:
        driver.session.sheet.update({row: str(truth[row]) for row in range(0, 480, 37)})
        driver.page.close()
        drawn, draw = [], maps.draw_image
        monkeypatch.setattr(maps, "draw_image", lambda *arguments: drawn.append(draw(*arguments)))
        assert main(["report", "run"]) == 0
        assert not drawn[0].yaxis_inverted()


@pytest.mark.slow
def test_embedded_texts(drive):
    things = {"pets": ("cat", "dog", "rabbit", "parrot"), "money": ("card", "loan", "invoice", "payment")}
    starts = "I lost my", "Where is my", "Help with my", "About my", "I love my"
    lines = [(f"{start} {thing}", name) for start in starts for name in things for thing in things[name]]
    texts, truth = np.transpose(lines)
    pd.DataFrame({"text": texts}).to_csv("messages.csv", index=False)
    driver = drive("messages.csv", embed="text")
    driver.session.sheet.update(dict(enumerate(truth[:8].tolist())))
    driver.until_refitted()
    assert (driver.shown_classes == truth).mean() > 0.9
    assert "t-SNE map of all 40 rows" in driver.panel.frame.caption.text
    card = lassoed(driver, truth == "pets")
    assert [any(f"my {thing}" in card for thing in things[name]) for name in things] == [True, False]
    driver.session.sheet.update({8: "money"})  # a slip
    driver.page.close()
    assert main(["report", "run"]) == 0
    assert texts[8] in Path("run/report.html").read_text().partition('id="suspects"')[2]


@pytest.mark.slow
def test_a_folder_of_pictures_shows_them_on_the_page_and_in_the_report(drive):
    Path("photos").mkdir()
    truth = np.array(["red", "blue"] * 8)
    for row, name in enumerate(truth):
        Image.new("RGB", (40, 30), {"red": (150 + 5 * row, 0, 0), "blue": (0, 0, 150 + 5 * row)}[name]).save(
            f"photos/{row:02}.png"
        )
    driver = drive("photos", embed="path")
    tab = driver.tab
    driver.session.sheet.update(dict(enumerate(truth[:10].tolist())) | {10: "blue"})  # The last is a slip.
    driver.until_refitted()
    assert (driver.shown_classes == truth)[11:].all()
    assert len(driver.until(lambda: pictures_in(parts_of(tab)["card"]))) == 1
    assert {colour.argmax() for colour in pictures_in(lassoed(driver, truth == "blue"))} == {2}
    tab.act("go", screen="labels"), tab.listing.result()
    assert len(pictures_in(parts_of(tab)["main"])) == 11
    driver.page.close()
    assert main(["report", "run"]) == 0
    assert pictures_in(Path("run/report.html").read_text().partition('id="suspects"')[2])[0].argmax() == 0
