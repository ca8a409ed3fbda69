import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from ecb_dask import ECBClassifier
from ecb_dask.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2")

KIND = np.arange(90) % 3
QUICK = {"n_landmarks": 20, "n_estimators": 0}
FILL_THE_DISK = """
import os, resource, sys
from ecb_dask.cli import main
size = os.path.getsize("new.h5ad")
for share in 0.01, 0.3, 0.6, 0.8, 0.9, 0.97, 0.999:
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size * share), resource.RLIM_INFINITY))
    assert main(["export", "run", "--out", "new.h5ad"]) in (2, 75)
"""


@pytest.fixture
def cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts = sp.csr_matrix(np.random.default_rng(0).poisson(0.2 + 20 * np.eye(6)[KIND]).astype("f4"))
    obs = pd.DataFrame({"kind": np.where(np.arange(90) < 12, KIND, -1)}, [f"c{i}" for i in range(90)])
    obs["note"] = pd.array([None, *obs.index[1:]], "string")
    cells = anndata.AnnData(counts, obs, layers={"full": counts.toarray(), "by_gene": counts.tocsc()})
    cells.raw, cells.uns["site"] = cells, {"name": "north"}
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad("cells.h5ad")
        cells.write_zarr("cells.zarr")
    return cells


def export(name):
    flags = "--labels kind --out run --workers 0 --set n_landmarks=20 --set n_estimators=0"
    assert main(["fit", name, *flags.split()]) == 0
    assert main(["export", "run", "--out", "new.h5ad"]) == 0


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_the_copy_has_every_part_and_nullable_strings(cells, name):
    export(name)
    new = anndata.read_h5ad("new.h5ad")
    assert new.obs["ecb_label"].tolist() == KIND.tolist()
    assert new.obs["note"].isna().tolist() == [True] + [False] * 89
    for matrix in new.X, new.raw.X, new.layers["by_gene"], sp.csr_matrix(new.layers["full"]):
        assert (matrix != cells.X).nnz == 0
    assert new.uns["site"] == {"name": "north"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_a_full_disk_leaves_the_earlier_export(cells, name, tmp_path):
    export(name)
    files, good = set(tmp_path.iterdir()), (tmp_path / "new.h5ad").read_bytes()
    done = subprocess.run([sys.executable, "-c", FILL_THE_DISK], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert (set(tmp_path.iterdir()), (tmp_path / "new.h5ad").read_bytes()) == (files, good)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_backed_anndata_is_read_lazily_open_or_closed(cells, mode):
    backed = anndata.read_h5ad("cells.h5ad", backed=mode)
    model = ECBClassifier(random_state=0, **QUICK).fit(backed, backed.obs["kind"])
    assert backed.file.is_open
    backed.file.close()
    assert model.predict(backed).tolist() == KIND.tolist()
