"""The time and memory of `ecb fit` on a large GeoTIFF, with and without the surroundings.

    python -m benchmarks images [--side 5000]

The scene is made: fields of 6 classes, in 6 noisy bands.
"""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import rasterio
import zarr

from benchmarks.common.measure import table
from benchmarks.common.runs import Measured, add_fit_flags, measure_fit
from benchmarks.common.stores import add_work_folder

BANDS, CLASSES, FIELD, N_LABELS, NO_DATA = 6, 6, 40, 300, -9999
TILE = 256


def true_classes(lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Fields with wavy borders; -1 in a corner of no-data."""
    across = (columns + 9 * np.sin(lines / 23)).astype(int) // FIELD
    down = (lines + 9 * np.sin(columns / 31)).astype(int) // FIELD
    plan = np.random.default_rng(0).integers(CLASSES, size=(251, 251))
    return np.where(lines + columns < 200, -1, plan[down % 251, across % 251])


def write_scene(folder: Path, side: int) -> None:
    rng = np.random.default_rng(1)
    spectra = rng.normal(1500, 250, (CLASSES, BANDS))
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 400_000, 0, -10, 5_000_000)}
    layout = {"dtype": "int16", "nodata": NO_DATA, "tiled": True, "compress": "deflate"}
    with rasterio.open(folder / "scene.tif", "w", "GTiff", side, side, BANDS, **place, **layout) as scene:
        for top in range(0, side, TILE):
            bottom = min(top + TILE, side)
            classes = true_classes(*np.ogrid[top:bottom, :side])
            pixels = np.where(classes[..., None] < 0, NO_DATA, rng.normal(spectra[classes], 250))
            scene.write(np.int16(pixels).transpose(2, 0, 1), window=((top, bottom), (0, side)))
    rows = rng.choice(side**2, N_LABELS, replace=False)
    labels = np.column_stack([rows, true_classes(*np.divmod(rows, side))])
    np.savetxt(folder / "labels.csv", labels[labels[:, 1] >= 0], "%d", ",", header="row,label", comments="")


def measure(folder: Path, spatial: str, args: Namespace) -> list:
    out = folder / "run"
    shutil.rmtree(out, ignore_errors=True)
    inputs = [str(folder / "scene.tif"), "--labels", str(folder / "labels.csv"), f"--set=spatial={spatial}"]
    measured = measure_fit(inputs, out, args)
    answers = zarr.open_array(out / "predictions.zarr/label", mode="r")[::7]
    truth = true_classes(*np.ogrid[: args.side : 7, : args.side])
    shutil.rmtree(out)
    return [spatial, *measured.cost, 100 * np.mean((answers != truth)[truth >= 0])]


def add_flags(flags: ArgumentParser) -> None:
    add_work_folder(flags)
    add_fit_flags(flags, memory="1GB")
    flags.add_argument("--side", type=int, default=5000, help="in pixels")


def run(args: Namespace) -> None:
    folder = args.work / f"scene-{args.side}"
    if not (folder / "labels.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_scene(folder, args.side)
    table(["spatial", *Measured.HEADER, "error %"], (measure(folder, own, args) for own in ("false", "auto")))
