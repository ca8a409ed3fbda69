"""Wrote `0.1.0.zip` and `0.2.0-stores.zip`. With a release on the path, it keeps what that one stores.

python write.py ARCHIVE
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from sklearn.datasets import dump_svmlight_file

import ecb_dask
from ecb_dask.cli import main

SOURCES = {"dense": "dense.npy", "table": "table.csv", "sparse": "sparse.svm", "cube": "cube.tif"}
SMALL = ["--set", "n_estimators=3", "--set", "n_landmarks=20"]
HERE = ["--workers", "0"]


def ecb(*words, keep="said.txt"):
    with open(keep, "w") as file, contextlib.redirect_stdout(file):
        assert main(words) == 0
    Path("said.txt").unlink(missing_ok=True)


def write_sources():
    rng = np.random.default_rng(0)
    kind = rng.permutation(120) % 3
    X = (rng.normal(size=(120, 4)) + 6 * np.eye(4)[kind]).round(2).astype("float32")
    np.save("dense.npy", X)
    table = pd.DataFrame(X, columns=list("abcd")).assign(town=rng.choice(["Ayr", "Évora", "Oslo"], 120))
    table.assign(id=[f"s{row:03}" for row in range(120)]).to_csv("table.csv", index=False)
    dump_svmlight_file(np.where(X > 1, X, 0), kind, "sparse.svm")
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 4e5, 0, -10, 5e6)}
    with rasterio.open("cube.tif", "w", "GTiff", 12, 10, 4, dtype="float32", **place) as raster:
        raster.write(X.T.reshape(4, 10, 12))
    truth = pd.DataFrame({"row": range(120), "label": np.array(["ash", "birch", "cedar"])[kind]})
    truth.to_csv("truth.csv", index=False)
    truth[:15].to_csv("labels.csv", index=False)
    return X


def write_run(name, source):
    data, run = f"{name}.zarr", f"{name}-run"
    ecb("ingest", source, "--out", data, *HERE)
    ecb("fit", data, "--labels", "labels.csv", "--out", run, *SMALL, *HERE)
    ecb("export", run, "--out", f"{name}-export.csv")
    ecb("evaluate", run, "--truth", "truth.csv", "--json", keep=f"{name}-evaluate.json")
    ecb("suggest", run, "-n", "5", "--random", *HERE, keep=f"{name}-suggest.csv")
    ecb("predict", run, data, "--out", f"{name}-predict.zarr", *HERE)
    summary = Path(run, "summary.json")
    summary.write_text(summary.read_text().replace(str(Path.cwd()), "FOLDER"))
    Path(run, ".ecb-run").write_text("")
    if name != "table":
        shutil.rmtree(f"{run}/checkpoints")


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        X = write_sources()
        for name, source in SOURCES.items():
            write_run(name, source)
        clustering = ecb_dask.LandmarkSpectralClustering(3, n_landmarks=20, random_state=0).fit(X)
        ecb_dask.save(clustering, "clustering.zarr")
        np.save("clusters.npy", clustering.labels_)
        shutil.make_archive(str(archive.with_suffix("")), "zip")
