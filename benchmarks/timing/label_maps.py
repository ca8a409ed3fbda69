"""The labelling page's maps: how large data opens and pans, and how one stroke mends a scene.

    python -m benchmarks label-maps scene [--side 5000]
    python -m benchmarks label-maps cells [--cells 1000000]
    python -m benchmarks label-maps mend SCENE POLYGONS FIELD
    python -m benchmarks label-maps follow DATA TRUTH.npy [--features NAME ...]

`scene` and `cells` make the data and a finished run, start `ecb label` on it, and drive Chromium. The peer is
one plain read of what the overview shows. The run is a real fit on a small pool, but its stored answers are
the nearest labelled row's, since the model's own would take many minutes and read back no differently.

`mend` labels a scene from the first of each class's polygons. It draws one stroke through the other polygon
that is mapped worst, and compares the exported maps. `follow` times labels on their way to the map.
"""

import json
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import anndata
import numpy as np
import pandas as pd
import psutil
import rasterio
import scipy.sparse as sp
from playwright.sync_api import sync_playwright
from rasterio.features import rasterize

import ecb_dask
from benchmarks.common.measure import GB, Watch, in_new_process, table, timed
from ecb_dask.cli import main as ecb
from ecb_dask.io.results.predictions import write_predictions
from ecb_dask.kernels.distances import squared_distances
from ecb_dask.kernels.loss import softmax
from ecb_dask.labelling.maps import open_map
from ecb_dask.labelling.maps.scene_panel import TOOLS
from ecb_dask.labelling.tab import Tab
from ecb_dask.models.prediction import Prediction

N_CLASSES, N_LABELS = 6, 60
N_GENES, GENES_A_CELL = 2000, 50
SOURCE = "Bokeh.documents[0].get_model_by_name"
HAS = f"([name, column]) => window.Bokeh?.documents[0] && {SOURCE}(name)?.data[column].length > 0"
IS_COLOURED = f"() => new Set({SOURCE}('dots').data.image[0]).size > 2"  # more than clear and grey
COUNT_FRAMES = """() => {
    window.frames_at = []
    const note = (time) => { frames_at.push(time); requestAnimationFrame(note) }
    requestAnimationFrame(note)
}"""


@dataclass
class NearestLabel:
    """A predictor that costs next to nothing."""

    points: np.ndarray

    def predict(self, block, first_row=0):
        squared = squared_distances(block.astype(np.float32), self.points)
        proba = softmax(-squared / squared.min(axis=1, keepdims=True).clip(1e-6))
        return Prediction(proba, 1 - proba.max(axis=1))


def make_scene(folder: Path, side: int) -> tuple[list[str], np.ndarray]:
    """Fields of 6 kinds in 4 bands of 16 bits, tiled and deflated, with no overviews."""
    random, path = np.random.default_rng(0), folder / "scene.tif"
    fields = random.integers(N_CLASSES, size=(side // 125 + 1,) * 2, dtype=np.uint8)
    kinds = fields.repeat(125, 0).repeat(125, 1)[:side, :side]
    profile = {"count": 4, "dtype": "uint16", "tiled": True, "compress": "deflate", "zlevel": 1}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)}
    with rasterio.open(path, "w", "GTiff", side, side, **profile, **place) as file:
        means = random.integers(500, 3000, (4, N_CLASSES), dtype=np.uint16)
        file.write(means[:, kinds] + random.integers(400, size=(4, side, side), dtype=np.uint16))
        file.descriptions = "B2", "B3", "B4", "B8"
    return [str(path)], kinds.ravel()


def make_cells(folder: Path, n: int) -> tuple[list[str], np.ndarray]:
    """50 principal components, a UMAP, and sparse counts."""
    random, path = np.random.default_rng(0), folder / "cells.h5ad"
    kinds = random.integers(N_CLASSES, size=n)
    pca = random.standard_normal((n, 50), np.float32) + random.normal(size=(N_CLASSES, 50)).astype("f")[kinds]
    umap = pca[:, :2] + 6 * np.column_stack([np.cos(kinds), np.sin(kinds)]).astype("f")
    stretch = N_GENES // GENES_A_CELL
    genes = random.integers(stretch, size=(n, GENES_A_CELL), dtype=np.int32)
    genes += np.arange(0, N_GENES, stretch, dtype=np.int32)
    genes[:, 0] = kinds
    starts = np.arange(0, genes.size + 1, GENES_A_CELL, dtype=np.int32)
    counts = sp.csr_matrix((np.ones(genes.size, np.float32), genes.ravel(), starts), (n, N_GENES))
    var = pd.DataFrame(index=[f"G{i}" for i in range(N_GENES)])
    anndata.AnnData(counts, var=var, obsm={"X_pca": pca, "X_umap": umap}).write_h5ad(path)
    return [str(path), "--features", "obsm/X_pca"], kinds


def make_run(folder: Path, make: Callable, size: int) -> list[str]:
    data, kinds = make(folder, size)
    rows = np.sort(np.random.default_rng(1).choice(len(kinds), N_LABELS, replace=False))
    pd.DataFrame({"row": rows, "label": [f"kind {own}" for own in kinds[rows]]}).to_csv(
        folder / "labels.csv", index=False
    )

    def write_cheaply(path, dataset, fitted, classes, executor, given, key):
        firsts = given.rows[np.unique(given.codes, return_index=True)[1]]
        [points] = executor.compute([dataset.rows.take("labels", np.sort(firsts))])
        cheap = NearestLabel(points[np.argsort(np.argsort(firsts))].astype(np.float32))
        return write_predictions(path, dataset, cheap, classes, executor, given, key)

    with patch("ecb_dask.workflow.fit.write_predictions", write_cheaply):
        flags = ["--labels", f"{folder}/labels.csv", "--set", "pool_size=5000", "--set", "n_estimators=3"]
        assert ecb(["fit", *data, *flags, "--out", f"{folder}/run"]) == 0
    return data


def read_plainly(path: str) -> None:
    if path.endswith(".tif"):
        with rasterio.open(path) as file:
            file.read([3, 2, 1])
    else:
        anndata.read_h5ad(path, backed="r").file.close()


def open_large(make: Callable, size: int) -> Iterator[tuple[str, float]]:
    is_scene = make is make_scene
    with TemporaryDirectory() as name, sync_playwright() as driver:
        data = in_new_process(make_run, Path(name), make, size)
        yield "the peer: a plain read, s", timed(read_plainly, data[0]).seconds
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(300_000)
        command = [sys.executable, "-m", "ecb_dask", "label", *data, "--out", f"{name}/run"]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ended(server):
            process = psutil.Process(server.pid)
            with Watch(process) as watch:
                url = server.stdout.readline().split()[1]
                yield "from the command to its address, s", (ready := time.perf_counter()) - started
                page.goto(url)
                page.wait_for_function(
                    HAS, arg=["overview layer", "image"] if is_scene else ["dots", "image"], polling=50
                )
                yield "from there to the overview, s", time.perf_counter() - ready
                condition = (HAS, ["map layer", "image"]) if is_scene else (IS_COLOURED, None)
                page.wait_for_function(condition[0], arg=condition[1], polling=50)
                yield "and to the classes on it, s", time.perf_counter() - ready
                yield "the server's CPU time until then, s", sum(process.cpu_times()[:2])
                page.wait_for_selector("[data-row]")  # The first refit has ended.
                yield from (zoom_in if is_scene else show_gene)(page)
                yield from pan(page)
            yield "the server's peak memory, GB", watch.peak / GB
        browser.close()


@contextmanager
def ended(server: subprocess.Popen) -> Iterator[None]:
    try:
        yield
    finally:
        server.terminate()


def zoom_in(page) -> Iterator[tuple[str, float]]:
    for _ in range(4):
        page.get_by_role("button", name="+", exact=True).click()
    start = time.perf_counter()
    is_whole = f"() => (data => data.image[0]?.shape[0] === data.dh[0])({SOURCE}('detail layer').data)"
    page.wait_for_function(HAS, arg=["detail layer", "image"], polling=50)
    page.wait_for_function(is_whole, polling=50)
    yield "from a zoom to every pixel in view, s", time.perf_counter() - start


def show_gene(page) -> Iterator[tuple[str, float]]:
    page.get_by_placeholder("Colour by a gene").fill("G1")
    start = time.perf_counter()
    page.keyboard.press("Enter")
    page.locator("i.scale").wait_for()
    yield "the first gene's colours, s", time.perf_counter() - start


def pan(page) -> Iterator[tuple[str, float]]:
    box = page.locator("#map").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x - 150, y)
    page.mouse.down()
    page.evaluate(COUNT_FRAMES)
    page.mouse.move(x + 150, y + 60, steps=30)
    gaps = np.diff(page.evaluate("frames_at"))
    page.mouse.up()
    yield "a frame of a pan: median, ms", float(np.median(gaps))
    yield "a frame of a pan: 95th percentile, ms", float(np.percentile(gaps, 95))


@contextmanager
def panel_of(data: str, out: str, **flags) -> Iterator:
    """A tab's map with no browser."""
    with closing(ecb_dask.label(data, out, **flags)) as page, closing(open_map(page._session)) as shared:
        yield shared.panel(Tab(page._session))


def until(panel, condition: Callable[[], object]) -> float:
    """Refreshes the panel as often as the page does, and gives the seconds that it took."""
    start = time.perf_counter()
    while panel.tab.settle() or panel.refresh() or not condition():
        assert not (failure := panel.background.failure or panel.tab.session.failure), failure
        time.sleep(0.1)
    return time.perf_counter() - start


def is_settled(panel) -> bool:
    session, live = panel.tab.session, panel.tab.session.live
    is_fitted = live and live.labels is session.labels and live.findings and not live.n_pending
    return bool(is_fitted and panel.answers and not (session.doing or panel.background.doing))


def exported(folder: str, name: str) -> np.ndarray:
    """Each pixel's class."""
    assert ecb(["export", f"{folder}/run", "--out", f"{folder}/{name}.csv"]) == 0
    return pd.read_csv(f"{folder}/{name}.csv")["label"].to_numpy()


def mend(scene: str, polygons: str, field: str) -> Iterator[tuple[str, object]]:
    layer = json.loads(Path(polygons).read_text())
    names = np.array([own["properties"][field] for own in layer["features"]])
    with rasterio.open(scene) as file:
        shapes = [(own["geometry"], i) for i, own in enumerate(layer["features"])]
        owners = rasterize(shapes, file.shape, fill=-1, transform=file.transform, dtype="int32")
    width, owners = owners.shape[1], owners.ravel()
    firsts = np.unique(names, return_index=True)[1]
    with TemporaryDirectory() as folder:
        Path(f"{folder}/few.geojson").write_text(
            json.dumps(layer | {"features": [layer["features"][i] for i in firsts]})
        )
        labels = ["--labels", f"{folder}/few.geojson", "--label-column", field]
        assert ecb(["fit", scene, *labels, "--out", f"{folder}/run"]) == 0
        before = exported(folder, "before") == names[owners]
        worst = np.bincount(owners[(owners >= 0) & ~before]).argmax()
        patch_rows = np.flatnonzero(owners == worst)
        places = np.column_stack(np.divmod(patch_rows, width)) + 0.5
        centre = places.mean(axis=0)
        axis = np.linalg.svd(places - centre, full_matrices=False)[2][0]
        path = centre + np.percentile((places - centre) @ axis, [10, 90])[:, None] * axis

        with panel_of(scene, f"{folder}/run") as panel:
            until(panel, partial(is_settled, panel))
            panel.tool.active, panel.size.value = TOOLS.index("Brush"), 3
            panel.tab.act("choose", subject="brush", name=str(names[worst]))
            n_labels = len(panel.answers.labels)
            panel.drag(path)
            seconds = until(panel, lambda: len(panel.answers.labels) > n_labels)
            live = np.array(panel.answers.names)[panel.answers.codes] == names[worst]
            painted = list(panel.tab.session.groups)
        after = exported(folder, "after") == names[owners]
    others = np.flatnonzero((owners >= 0) & ~np.isin(owners, [*firsts, worst]))
    unpainted = np.setdiff1d(patch_rows, painted)
    yield "the patch", f"polygon {worst}, {names[worst]}, {len(patch_rows)} pixels"
    yield "its pixels that the stroke left out", len(unpainted)
    yield "from the stroke to the live map, s", seconds
    yield "right in the live map then", f"{live[patch_rows].mean():.1%}"
    for name, rows in (
        ("the patch", patch_rows),
        ("its unpainted pixels", unpainted),
        ("other polygons", others),
    ):
        yield f"right in the export: {name}", f"{before[rows].mean():.1%} → {after[rows].mean():.1%}"


def follow(data: str, truth: np.ndarray, features: list[str] | None) -> Iterator[tuple[str, float]]:
    """After 100 labels, 15 more come a second apart, so that most meet a refit that is under way."""
    rows, seconds = np.random.default_rng(0).permutation(len(truth))[:115].tolist(), []
    with TemporaryDirectory() as folder, panel_of(data, f"{folder}/run", features=features) as panel:
        session = panel.tab.session
        session.sheet.update({row: str(truth[row]) for row in rows[:100]})
        until(panel, partial(is_settled, panel))

        def shows(row: int) -> bool:
            return row in panel.answers.labels

        for row in rows[100:]:
            session.sheet.update({row: str(truth[row])})
            seconds.append(until(panel, partial(shows, row)))
            end = time.perf_counter() + 1
            until(panel, lambda end=end: time.perf_counter() > end)
    yield "from a label to the map's new colours: median, s", float(np.median(seconds))
    yield "the longest, s", max(seconds)


def add_flags(flags: ArgumentParser) -> None:
    commands = flags.add_subparsers(dest="command", required=True)
    commands.add_parser("scene").add_argument("--side", type=int, default=5000)
    commands.add_parser("cells").add_argument("--cells", type=int, default=1_000_000)
    commands.add_parser("mend").add_argument("inputs", nargs=3)
    (following := commands.add_parser("follow")).add_argument("inputs", nargs=2)
    following.add_argument("--features", nargs="+")


def run(args: Namespace) -> None:
    measures = {
        "scene": lambda: open_large(make_scene, args.side),
        "cells": lambda: open_large(make_cells, args.cells),
        "mend": lambda: mend(*args.inputs),
        "follow": lambda: follow(args.inputs[0], np.load(args.inputs[1]), args.features),
    }
    table(["what", args.command], measures[args.command]())
