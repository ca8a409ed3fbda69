"""A real session on small data, with a tab's map that is driven with no browser."""

import time
from contextlib import ExitStack, closing

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import ecb_dask
from ecb_dask.labelling.maps import open_map
from ecb_dask.labelling.tab import Tab


class Driver:
    def __init__(self, page, shared):
        self.page, self.session = page, page._session
        self.tab = Tab(self.session)
        self.panel = shared.panel(self.tab)

    def until(self, condition):
        """Refreshes the map, as the page does, until the condition holds."""
        deadline = time.monotonic() + 120
        while self.tab.settle() or self.panel.refresh() or not (found := condition()):
            assert "failed" not in self.panel.frame.caption.text + self.session.failure
            assert time.monotonic() < deadline
            time.sleep(0.03)
        return found

    def until_refitted(self):
        """Until the map shows the guesses of a refit on the present labels."""

        def is_drawn():
            live, answers = self.session.live, self.panel.answers
            is_fitted = live and live.refit and live.labels is self.session.labels and not live.n_pending
            return is_fitted and answers and answers.labels is live.labels and not self.panel.background.doing

        self.until(is_drawn)
        self.until(is_drawn)

    def choose(self, name):
        self.tab.act("choose", subject=self.tab.subject, name=name, is_new=True)

    @property
    def shown_classes(self):
        return np.array([*self.panel.answers.names, ""])[self.panel.answers.codes]


@pytest.fixture
def drive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def start(data, **flags):
            page = stack.enter_context(closing(ecb_dask.label(data, "run", **flags)))
            return Driver(page, stack.enter_context(closing(open_map(page._session))))

        yield start


@pytest.fixture
def scene(tmp_path):
    """Strips of forest, water and soil, with no-data in a corner. A clearing looks more like the forest."""
    import rasterio

    truth = np.repeat(np.array(["forest", "water", "soil"]), [24, 12, 12])[:, None].repeat(40, axis=1)
    looks = {"forest": (0.1, 0.6, 0.1), "water": (0.1, 0.1, 0.6), "soil": (0.7, 0.4, 0.3)}
    values = np.array([[looks[name] for name in line] for line in truth])
    truth[6:14, 20:34], values[6:14, 20:34] = "soil", (0.25, 0.7, 0.1)
    values += np.random.default_rng(0).normal(0, 0.015, values.shape)
    truth[-3:, -3:], values[-3:, -3:] = "", np.nan
    profile = {
        "count": 3,
        "dtype": "float32",
        "nodata": np.nan,
        "transform": rasterio.Affine(10, 0, 0, 0, -10, 0),
    }
    with rasterio.open(tmp_path / "scene.tif", "w", "GTiff", 40, 48, **profile) as file:
        file.write(np.moveaxis(values, 2, 0))
        file.descriptions = "red", "green", "blue"
    return truth


@pytest.fixture
def blood(tmp_path):
    """Three kinds of cells that lie apart on the UMAP, each with a marker gene. It gives each cell's kind."""
    import anndata

    X, kinds = make_blobs(400, centers=10 * np.eye(3, 5), random_state=0)
    counts = np.random.default_rng(0).poisson(1 + 30 * np.eye(3, 20)[kinds]).astype("float32")
    genes = pd.DataFrame(index=["CD3E", "MS4A1", "LYZ", *(f"G{i}" for i in range(17))])
    anndata.AnnData(counts, var=genes, obsm={"X_pca": X, "X_umap": X[:, :2]}).write_h5ad(
        tmp_path / "cells.h5ad"
    )
    return np.array(["CD3E+", "MS4A1+", "LYZ+"])[kinds]
