"""Reads what helps a person with single-cell data: its own UMAP, and the genes that mark some cells."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks import Executor, Rows, task
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.kernels.arrays import Array, Matrix, scale_rows
from ecb_dask.kernels.cells import filled

UMAP = "obsm/X_umap"
N_GENES = 5


def own_umap(dataset: Dataset, rows: Array, executor: Executor) -> Array | None:
    """Return where the sorted `rows` lie in the data's UMAP, or None unless it has one for them all."""
    if UMAP not in dataset.cell_matrices or not len(rows):
        return None
    [places] = executor.compute([open_data(dataset.path, [UMAP]).rows.take("umap", rows)])
    is_map = isinstance(places, np.ndarray) and places.shape[1] >= 2 and np.isfinite(places).all()
    return places[:, :2] if is_map else None


def gene_rows(dataset: Dataset) -> Rows | None:
    """Return the cells' genes, or None if there are none. As in scanpy, `raw` is preferred."""
    matrix = next((name for name in ("raw/X", "X") if name in dataset.cell_matrices), None)
    if matrix is None:
        return None
    return dataset.rows if dataset.features == (matrix,) else open_data(dataset.path, [matrix]).rows


def top_genes(dataset: Dataset, rows: Array, groups: Sequence[Array], executor: Executor) -> list[str] | None:
    """Name the genes that mark each group, which is a list of positions in the sorted `rows`."""
    if not len(rows) or (genes := gene_rows(dataset)) is None:
        return None
    [ranked] = executor.compute([task("genes", rank_genes, genes.take("genes", rows), tuple(groups))])
    return [", ".join((genes.feature_names or ())[i] for i in best) for best in ranked]


def rank_genes(X: Matrix, groups: Sequence[Array], n: int = N_GENES) -> list[Array]:
    """Return, for each group of the rows of `X`, the `n` genes that it has most in excess of the mean."""
    X = filled(X.astype(np.float32), np.zeros(X.shape[1]))
    values = X.data if sp.issparse(X) else X
    if (values >= 0).all() and not (values % 1).any():  # raw counts
        depths = np.maximum(X.sum(axis=1), 1)
        X = scale_rows(X, (np.median(depths) / depths).astype(np.float32))
        X = X.log1p() if sp.issparse(X) else np.log1p(X)
    n_rows, means = X.shape[0], X.mean(axis=0)
    variances = np.maximum((X * X).mean(axis=0) - means**2, 0)
    # Without a common floor, a single count of a very rare gene would come first.
    spreads = np.sqrt(variances + variances.mean() + 1e-30)
    ranked = []
    for members in groups:
        excess = X[members].mean(axis=0) - means if 0 < len(members) < n_rows else 0 * means
        # In one cell, chance takes some quiet gene many spreads out, which no marker can match.
        scores = excess if len(members) == 1 else excess / spreads
        best = np.argsort(-scores, kind="stable")[:n]
        ranked.append(best[excess[best] > 0])
    return ranked
