import re

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp

from ecb_dask import annotate
from ecb_dask.blocks import Executor
from ecb_dask.cli import main
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.readers import open_data
from ecb_dask.workflow.cells import own_umap

KIND = np.arange(600) % 4
TYPES = np.array(["B", "CD4+/CD25 T", "NK", "pDC"])[KIND]  # the last gets no label
KNOWN, SMALL = KIND < 3, {"n_landmarks": 50, "n_estimators": 2}


@pytest.fixture
def adata():
    rng, donor = np.random.default_rng(0), np.arange(600) // 300
    obs = pd.DataFrame(index=[f"cell{i}" for i in range(600)])
    obs["cell_type"] = pd.Categorical(np.where(KNOWN & (np.arange(600) < 40), TYPES, None))
    obs["donor"] = pd.Categorical(np.array(["a/1", "b"])[donor])
    pca = 12 * np.eye(8)[KIND] + 5 * donor[:, None] + rng.normal(size=(600, 8))
    counts = sp.csr_matrix(rng.poisson(0.2 + 20 * np.eye(30)[KIND]).astype("f4"))
    var = pd.DataFrame(index=["MS4A1", "FOXP3", "GNLY", "LILRA4", *(f"G{i}" for i in range(26))])
    return anndata.AnnData(counts, obs, var, obsm={"X_pca": pca, "X_umap": pca[:, :2]})


def check(cells):
    obs, summary = cells.obs, cells.uns["ecb"]
    assert obs["cell_type"].notna().sum() == 30
    assert np.mean((obs["ecb_label"] == TYPES)[KNOWN]) > 0.98
    assert list(obs["ecb_label"].cat.categories) == list(summary["classes"])
    np.testing.assert_array_equal(cells.obsm["ecb_proba"].max(axis=1), obs["ecb_confidence"])
    least = 0 if summary["params"].get("use_rep") == "X" else 0.5  # on these counts, novelty only ranks
    assert obs["ecb_novelty"][~KNOWN].median() > max(least, obs["ecb_novelty"][KNOWN].median())
    assert obs["ecb_novelty"][KNOWN].quantile(0.9) < 0.5
    assert list(summary["batches"]["name"]) == ["a/1", "b"]
    np.testing.assert_allclose(
        summary["batches"]["class_shares"], pd.crosstab(obs["donor"], obs["ecb_label"]) / 300
    )


@pytest.mark.parametrize("use_rep", [None, "X"])
@pytest.mark.parametrize("form", ["memory", "backed", "lazy"])
def test_annotate(adata, form, use_rep, tmp_path):
    adata.write_h5ad(path := tmp_path / "cells.h5ad")
    before = path.read_bytes()
    if form != "memory":
        adata = (
            anndata.read_h5ad(path, backed="r") if form == "backed" else anndata.experimental.read_lazy(path)
        )
    model = annotate(adata, "cell_type", use_rep=use_rep, batch="donor", **SMALL)
    assert model.n_features_in_ == (30 if use_rep else 8)
    adata.to_memory().write_h5ad(tmp_path / "saved.h5ad")
    check(anndata.read_h5ad(tmp_path / "saved.h5ad"))
    assert path.read_bytes() == before


def test_annotate_reads_a_closed_file_and_takes_other_annotations(adata, tmp_path):
    adata.obs["atlas"] = pd.Categorical(np.where(np.arange(600) % 7 == 6, "NK", TYPES))
    adata.write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    cells.obsm["scores"] = pd.DataFrame(0.1 + 0.6 * np.eye(4)[KIND], adata.obs_names, TYPES[:4])
    cells.file.close()
    model = annotate(cells, "cell_type", weak=["atlas", "scores"], use_rep="X", batch="donor", **SMALL)
    assert np.mean(cells.obs["ecb_label"] == TYPES) > 0.99
    assert cells.uns["ecb"]["label_counts"].tolist() == [10, 10, 10, 0]
    assert model.source_quality_["source"].tolist() == ["atlas", "scores"]

    with pytest.warns(InputWarning, match="error is unknown"):
        annotate(adata, weak="atlas", batch="donor", **SMALL)
    assert np.mean(adata.obs["ecb_label"] == TYPES) > 0.97
    adata.write_h5ad(tmp_path / "annotated.h5ad")


def test_annotate_names_what_is_wrong_and_keeps_the_given_column(adata):
    adata.obs["ecb_label"] = adata.obs["cell_type"]
    for options, message in [({}, "key_added"), ({"key_added": "new", "use_rep": "X_scVI"}, "X_pca")]:
        with pytest.raises(InputError, match=message):
            annotate(adata, "ecb_label", **options)
    with pytest.raises(InputError, match="cell_type"):
        annotate(adata, "celltype")
    annotate(adata, "ecb_label", key_added="new", **SMALL)
    assert (adata.obs["ecb_label"].notna().sum(), adata.obs["new_label"].notna().sum()) == (30, 600)


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_export_and_report(adata, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata.write_h5ad("cells.h5ad")
    adata.write_zarr("cells.zarr")
    before = (tmp_path / "cells.h5ad").read_bytes()
    flags = (
        "--features obsm/X_pca --labels cell_type --batch donor --out run --workers 0 --set n_landmarks=50"
    )
    assert main(["fit", name, *flags.split()]) == 0
    assert [main(["export", "run", "--out", out]) for out in ("new.h5ad", "new.h5ad")] == [0, 0]
    assert main(["export", "run", "--out", "cells.h5ad"]) != 0
    assert (tmp_path / "cells.h5ad").read_bytes() == before
    check(cells := anndata.read_h5ad("new.h5ad"))
    assert (cells.X != adata.X).nnz == 0
    legend = sc.pl.umap(cells, color="ecb_label", show=False).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["B", "CD4+/CD25 T", "NK"]

    np.testing.assert_array_equal(
        own_umap(open_data(name), np.arange(9), Executor()), adata.obsm["X_umap"][:9]
    )
    assert main(["report", "run", "--workers", "0"]) == 0
    page = (tmp_path / "run/report.html").read_text()
    tables = dict(re.findall(r'<table id="(\w+)">(.*?)</table>', page, re.DOTALL))
    assert "own UMAP" in page
    assert "<td>NK</td><td>GNLY" in tables["genes"]
    assert "<td>LILRA4" in tables["regions"]
    assert "<td>a/1</td><td>300</td>" in tables["batches"]
