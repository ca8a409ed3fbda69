import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from ecb_dask.blocks import Executor
from ecb_dask.io.data.readers import open_data
from ecb_dask.workflow.cells import top_genes


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_single_cell_s_marker_comes_before_its_stray_counts(form, tmp_path):
    rows = np.arange(300)
    counts = np.random.default_rng(0).poisson(1 + 30 * np.eye(3, 20)[rows % 3]).astype("float32")
    genes = pd.DataFrame(index=[f"G{i}" for i in range(20)])
    anndata.AnnData(form(counts), var=genes).write_h5ad(path := tmp_path / "cells.h5ad")
    found = top_genes(open_data(str(path)), rows, list(rows[:, None]), Executor())
    assert [own.partition(",")[0] for own in found] == [f"G{row % 3}" for row in rows]
