"""How fast the labelling page opens, pans and follows a label, in Chromium.

    python -m benchmarks label-page scene [--side 5000] [--keep FOLDER]
    python -m benchmarks label-page cells [--cells 1000000] [--keep FOLDER]
    python -m benchmarks label-page follow DATA TRUTH.npy [--features NAME ...] [--labels 20]
    python -m benchmarks label-page mend SCENE POLYGONS FIELD

`scene` and `cells` make the data and a finished run, which `--keep` saves for the next time, and start
`ecb label` on it. The peer is one plain read of what the overview shows. The run is a real fit on a small
pool, but its stored answers are the nearest labelled row's, since the model's own would take many minutes and
read back no differently.

`follow` times labels from the click to the next row and to the map. `mend` labels a scene from the first of
each class's polygons, draws one stroke through the other polygon that is mapped worst, and compares the
exported maps.
"""

import json
import shutil
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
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
from ecb_dask.labelling.view import View
from ecb_dask.models.prediction import Prediction

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
N_CLASSES, N_LABELS = 6, 60
N_GENES, GENES_A_CELL = 2000, 50
SOURCE = "Bokeh.documents[0].get_model_by_name"
HAS = f"([name, column]) => window.Bokeh?.documents[0] && {SOURCE}(name)?.data[column].length > 0"
IS_COLOURED = f"() => new Set({SOURCE}('dots').data.image[0]).size > 2"  # more than clear and grey
COUNT_FRAMES = """() => {
    const times = (window.frames_at = [])
    const note = (time) => { times.push(time); requestAnimationFrame(note) }
    requestAnimationFrame(note)
}"""
PLOT = '[...Bokeh.index.query((view) => view.model.type === "Figure")][0]'
ON_SCREEN = f"""(places) => {{
    const plot = {PLOT}, {{left, top}} = plot.canvas_view.el.getBoundingClientRect()
    return places.map(([y, x]) => [left + plot.frame.x_scale.compute(x), top + plot.frame.y_scale.compute(y)])
}}"""
# These two give the seconds until the frame that shows the change has been drawn.
NEXT_ROW = """async (name) => {
    const row = () => document.querySelector("[data-row]")?.dataset.row, before = row()
    window.acted = performance.now()
    ;[...document.querySelectorAll(".choice")].find((choice) => choice.dataset.name === name).click()
    while ([before, undefined].includes(row())) await new Promise(requestAnimationFrame)
    await new Promise(requestAnimationFrame)
    return (performance.now() - acted) / 1000
}"""
NEXT_MAP = f"""async (before) => {{
    while (!({PLOT}.model.tags[0] > before)) await new Promise(requestAnimationFrame)
    await new Promise(requestAnimationFrame)
    return (performance.now() - acted) / 1000
}}"""


@dataclass
class NearestLabel:
    """A predictor that costs next to nothing."""

    points: np.ndarray

    def predict(self, block, first_row=0):
        squared = squared_distances(block.astype(np.float32), self.points)
        proba = softmax(-squared / squared.min(axis=1, keepdims=True).clip(1e-6))
        return Prediction(proba, 1 - proba.max(axis=1))


def make_scene(folder: Path, side: int) -> np.ndarray:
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
    return kinds.ravel()


def make_cells(folder: Path, n: int) -> np.ndarray:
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
    return kinds


def make_run(folder: Path, data: list[str], make: Callable, size: int) -> None:
    kinds = make(folder, size)
    rows = np.sort(np.random.default_rng(1).choice(len(kinds), N_LABELS, replace=False))
    pd.DataFrame({"row": rows, "label": [f"kind {kind}" for kind in kinds[rows]]}).to_csv(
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


def read_plainly(path: str) -> None:
    if path.endswith(".tif"):
        with rasterio.open(path) as file:
            file.read([3, 2, 1])
    else:
        anndata.read_h5ad(path, backed="r").file.close()


@contextmanager
def browser_tab() -> Iterator:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(300_000)
        yield page
        browser.close()


def open_large(make: Callable, size: int, keep: Path | None) -> Iterator[tuple[str, float]]:
    is_scene = make is make_scene
    with TemporaryDirectory() as scratch, browser_tab() as page:
        folder = keep or Path(scratch)
        data = [f"{folder}/scene.tif"] if is_scene else [f"{folder}/cells.h5ad", "--features", "obsm/X_pca"]
        if not (folder / "run/summary.json").exists():
            folder.mkdir(parents=True, exist_ok=True)
            in_new_process(make_run, folder, data, make, size)
        shutil.copytree(folder / "run", f"{scratch}/copy")  # The labels that are given below are not kept.
        yield "the peer: a plain read, s", timed(read_plainly, data[0]).seconds
        command = [sys.executable, "-m", "ecb_dask", "label", *data, "--out", f"{scratch}/copy"]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ended(server):
            with Watch(psutil.Process(server.pid)) as watch:
                url = server.stdout.readline().split()[1]
                yield "from the command to its address, s", (ready := time.perf_counter()) - started
                page.goto(url)
                overview = "overview layer" if is_scene else "dots"
                page.wait_for_function(HAS, arg=[overview, "image"], polling=50)
                yield "from there to the overview, s", time.perf_counter() - ready
                condition = (HAS, ["map layer", "image"]) if is_scene else (IS_COLOURED, None)
                page.wait_for_function(condition[0], arg=condition[1], polling=50)
                yield "and to the classes on it, s", time.perf_counter() - ready
                yield from (zoom_in if is_scene else show_gene)(page)
                yield from pan(page, "during the first refit")
                page.wait_for_selector("[data-row]")
                yield "from the address to the first suggested row, s", time.perf_counter() - ready
                yield from pan(page, "after it")
                keys = [page.wait_for_timeout(300) or page.evaluate(NEXT_ROW, "kind 0") for _ in range(30)]
                yield from spread("from a label to the next row, while it refits", keys)
            yield "the peak memory of the server and its workers, GB", watch.peak / GB


def spread(what: str, seconds: list[float]) -> Iterator[tuple[str, float]]:
    yield f"{what}: median, s", float(np.median(seconds))
    yield "the longest, s", max(seconds)


@contextmanager
def ended(server: subprocess.Popen) -> Iterator[None]:
    try:
        yield
    finally:
        server.send_signal(signal.SIGINT)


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


def pan(page, when: str) -> Iterator[tuple[str, float]]:
    box = page.locator("#map").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x - 150, y)
    page.mouse.down()
    page.evaluate(COUNT_FRAMES)
    page.mouse.move(x + 150, y + 60, steps=30)
    gaps = np.diff(page.evaluate("frames_at"))
    page.mouse.up()
    yield f"a frame of a pan {when}: median, ms", float(np.median(gaps))
    yield "the 95th percentile, ms", float(np.percentile(gaps, 95))


@contextmanager
def settled_page(data: str, out: str, labels: dict[int, str], names: list[str], **flags) -> Iterator[tuple]:
    """Yield a browser tab and its map's panel, once the `labels` are fitted. `names` are the classes."""
    views = []

    class TaggedView(View):
        """Tells the browser how many labels the map follows, straight after the map itself."""

        def draw(self) -> None:
            super().draw()
            views[:] = [self]
            if self.panel.answers:
                self.panel.frame.plot.tags = [len(self.panel.answers.labels)]

    def is_settled() -> bool:
        assert not session.failure, session.failure
        is_fitted = session.live and session.live.labels is session.labels and not session.live.n_pending
        is_drawn = views and views[0].panel.answers and not views[0].panel.background.doing
        return bool(is_fitted and is_drawn and not session.doing)

    with (
        patch("ecb_dask.labelling.server.View", TaggedView),
        closing(ecb_dask.label(data, out, **flags)) as served,
        browser_tab() as page,
    ):
        session = served._session
        session.queue.answer(labels)
        for name in names:
            session.sheet.add_class(name)
        page.goto(served.url)
        while not is_settled():
            page.wait_for_timeout(200)
        yield page, views[0].panel


def exported(folder: str, name: str) -> np.ndarray:
    """Each pixel's class."""
    assert ecb(["export", f"{folder}/run", "--out", f"{folder}/{name}.csv"]) == 0
    return pd.read_csv(f"{folder}/{name}.csv")["label"].to_numpy()


def mend(scene: str, polygons: str, field: str) -> Iterator[tuple[str, object]]:
    layer = json.loads(Path(polygons).read_text())
    names = np.array([polygon["properties"][field] for polygon in layer["features"]])
    with rasterio.open(scene) as file:
        shapes = [(polygon["geometry"], i) for i, polygon in enumerate(layer["features"])]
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

        with settled_page(scene, f"{folder}/run", {}, []) as (page, panel):
            page.get_by_role("button", name="Brush").click()
            page.get_by_text("Paint with").wait_for()
            page.evaluate(f"{SOURCE}('brush width').value = 3")
            page.locator(".choice", has_text=str(names[worst])).click()
            page.locator(".choice.active").wait_for()
            n_labels, (start, end) = len(panel.answers.labels), page.evaluate(ON_SCREEN, path.tolist())
            page.mouse.move(*start)
            page.mouse.down()
            page.mouse.move(*end, steps=10)
            page.evaluate("window.acted = performance.now()")
            page.mouse.up()
            seconds = page.evaluate(NEXT_MAP, n_labels)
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


def follow(data: str, truth: np.ndarray, features: list[str] | None, n: int) -> Iterator[tuple[str, float]]:
    """After 100 labels, `n` more come a second apart, so that most meet a refit that is under way."""
    first = {row: str(truth[row]) for row in np.random.default_rng(0).permutation(len(truth))[:100].tolist()}
    names, to_row, to_map, n_refitting = list(map(str, np.unique(truth))), [], [], 0
    with (
        TemporaryDirectory() as folder,
        settled_page(data, f"{folder}/run", first, names, features=features) as (page, panel),
    ):
        for n_labels in range(len(first), len(first) + n):
            row = int(page.locator("[data-row]").get_attribute("data-row"))
            n_refitting += bool(panel.tab.session.doing)
            to_row.append(page.evaluate(NEXT_ROW, str(truth[row])))
            to_map.append(page.evaluate(NEXT_MAP, n_labels))
            page.wait_for_timeout(1000)
    yield f"labels that met a refit, of {n}", n_refitting
    yield from spread("from a label to the next row", to_row)
    yield from spread("from a label to the map's new colours", to_map)


def add_flags(flags: ArgumentParser) -> None:
    commands = flags.add_subparsers(dest="command", required=True)
    for name, size, default in (("scene", "--side", 5000), ("cells", "--cells", 1_000_000)):
        (large := commands.add_parser(name)).add_argument(size, type=int, default=default)
        large.add_argument("--keep", type=Path)
    commands.add_parser("mend").add_argument("inputs", nargs=3)
    (following := commands.add_parser("follow")).add_argument("inputs", nargs=2)
    following.add_argument("--features", nargs="+")
    following.add_argument("--labels", type=int, default=20)


def run(args: Namespace) -> None:
    measures = {
        "scene": lambda: open_large(make_scene, args.side, args.keep),
        "cells": lambda: open_large(make_cells, args.cells, args.keep),
        "mend": lambda: mend(*args.inputs),
        "follow": lambda: follow(args.inputs[0], np.load(args.inputs[1]), args.features, args.labels),
    }
    table(["what", args.command], measures[args.command]())
