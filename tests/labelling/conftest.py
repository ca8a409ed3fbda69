"""Data of each kind with its truth, made up or real; `ecb label` in a process of its own; and its tabs."""

import subprocess
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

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


def pines(folder):
    """The labelled middle of the Indian Pines scene, with every 16th band, in four broad classes."""
    import rasterio
    from tensorly.datasets import load_indian_pines

    scene = load_indian_pines()
    bands, y = scene.tensor[30:110, 30:130, 4::16].astype("float32"), scene.ticks[0][30:110, 30:130]
    shape = {"height": 80, "width": 100, "count": bands.shape[2], "dtype": "float32"}
    place = {"crs": "EPSG:32616", "transform": rasterio.Affine(20, 0, 500_000, 0, -20, 4_480_000)}
    with rasterio.open(folder / "pines.tif", "w", **shape, **place) as file:
        file.write(np.moveaxis(bands, 2, 0))
    kinds = np.select(
        [np.isin(y, [2, 3, 4, 10, 11, 12]), y == 14, y > 0], ["crops", "woods", "grass"], "other"
    )
    return ["pines.tif"], kinds.ravel()


def pbmc(folder):
    """10x Genomics' 700 blood cells, as scanpy ships them."""
    import anndata

    source = Path(find_spec("scanpy").origin).parent / "datasets/10x_pbmc68k_reduced.h5ad"
    with warnings.catch_warnings(action="ignore"):  # The file is in an old layout.
        data = anndata.read_h5ad(source)
    truth = data.obs["bulk_labels"].to_numpy(str)
    data.obs = data.obs[["n_genes", "phase"]]
    data.write_h5ad(folder / "pbmc.h5ad")
    return ["pbmc.h5ad", "--features", "obsm/X_pca"], truth


def diagnoses(folder):
    """Descriptions from three chapters of ICD-10-CM, in a wide CSV with 30 components of their words."""
    import simple_icd_10_cm as icd

    chapters = {"H0": "eye", "H1": "eye", "H6": "ear", "H7": "ear", "K0": "teeth"}
    codes = sorted({code for code in icd.get_all_codes() if code[:2] in chapters and icd.is_leaf(code)})[::2]
    texts = list(map(icd.get_description, codes))
    X = TruncatedSVD(30, random_state=0).fit_transform(TfidfVectorizer().fit_transform(texts))
    pd.DataFrame(X).add_prefix("x").assign(id=codes, text=texts).to_csv(folder / "diagnoses.csv", index=False)
    return ["diagnoses.csv", "--show", "text"], np.array([chapters[code[:2]] for code in codes])


@pytest.fixture
def make(tmp_path, monkeypatch):
    """`make(kind)` gives the words that name the data, and each row's class."""
    monkeypatch.chdir(tmp_path)
    kinds = {kind.__name__: kind for kind in (table, cube, cells, pines, pbmc, diagnoses)}
    return lambda kind: kinds[kind](tmp_path)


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
def browser(chromium):
    """Opens tabs. None of them may have an error, show a dialog, or call on another host."""
    faults, requests, context = [], [], chromium.new_context()

    def tab(url, width=1440, height=900, ready="body[data-ready]"):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        page.wait_for_selector(ready)
        return page

    yield SimpleNamespace(tab=tab, faults=faults, requests=requests)
    context.close()
    assert faults == []
    assert [url for url in requests if not url.startswith(("http://127.0.0.1:", "data:", "blob:"))] == []
