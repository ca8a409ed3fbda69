"""Small data of each kind, with the truth, and `ecb label` in a process of its own under real Chromium."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(2)>"


def table(folder):
    X, y = make_blobs(400, 4, centers=3, random_state=0)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(text=[f"{SCRIPT} $$x$$ {i}" for i in range(400)])
    frame.to_csv(folder / "table.csv", index=False)
    return ["table.csv", "--features", *"abcd"], np.array(["ash", "birch", SCRIPT])[y]


def cube(folder):
    import xarray as xr

    y = np.repeat(np.arange(24) // 8, 20).reshape(24, 20)
    noise = np.random.default_rng(0).normal(0, 0.1, (3, *y.shape))
    bands = {name: (("y", "x"), (y == i) + noise[i]) for i, name in enumerate(["red", "green", "blue"])}
    xr.Dataset(bands, {"y": np.arange(24.0), "x": np.arange(20.0)}).to_netcdf(folder / "cube.nc")
    return ["cube.nc"], np.array(["soil", "forest", "water"])[y.ravel()]


def cells(folder):
    import anndata

    X, y = make_blobs(400, 5, centers=3, random_state=1)
    counts = np.random.default_rng(0).poisson(1 + 30 * np.eye(3, 20)[y]).astype("float32")
    genes = pd.DataFrame(index=["CD3E", "MS4A1", "LYZ", *(f"G{i}" for i in range(17))])
    obs = pd.DataFrame(index=[f"cell{i}" for i in range(400)])
    anndata.AnnData(counts, obs, genes, obsm={"X_pca": X, "X_umap": X[:, :2]}).write_h5ad(
        folder / "cells.h5ad"
    )
    return ["cells.h5ad", "--features", "obsm/X_pca"], np.array(["CD3E+", "MS4A1+", "LYZ+"])[y]


@pytest.fixture
def make(tmp_path, monkeypatch):
    """`make(kind)` gives the words that name the data, and each row's class."""
    monkeypatch.chdir(tmp_path)
    return lambda kind: {"table": table, "cube": cube, "cells": cells}[kind](tmp_path)


@pytest.fixture
def serve():
    processes = []

    def start(*words):
        command = [sys.executable, "-m", "ecb_dask", "label", *words, "--out", "run"]
        processes.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return process, process.stdout.readline().split()[1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def browser():
    """Opens tabs, and collects their errors, dialogs and requests."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    faults, requests = [], []
    with playwright.sync_playwright() as driver:
        running = driver.chromium.launch(executable_path=chromium, args=FLAGS.split())

        def tab(url):
            page = running.new_page(viewport={"width": 1280, "height": 720})
            page.set_default_timeout(120_000)
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(url)
            page.wait_for_selector("body[data-ready]")
            return page

        yield SimpleNamespace(tab=tab, faults=faults, requests=requests)
        running.close()
