"""Finds a cell's top genes and their values, for its card."""

from typing import TypeAlias

import numpy as np

from ecb_dask.blocks import Executor, Rows, task
from ecb_dask.kernels.arrays import Array, Matrix, dense
from ecb_dask.kernels.draws import sample_members
from ecb_dask.workflow.cells import rank_genes

REFERENCE_CELLS = 300
N_GENES = 10

Bar: TypeAlias = tuple[str, str, float]  # a name, its value as text, and the bar's length from 0 to 1


def cell_genes(genes: Rows, chosen: Array, executor: Executor) -> list[list[Bar]]:
    """List the genes in which each chosen cell most exceeds the mean cell.

    A full bar stands for the gene's highest value in a sample of cells.
    """
    rows = np.union1d(chosen, sample_members(0, "genes", genes.n_rows, REFERENCE_CELLS)[1])
    [found] = executor.compute(
        [task("genes", _top, genes.take("genes", rows), np.searchsorted(rows, chosen))]
    )
    names = genes.feature_names or [f"gene {i}" for i in range(genes.n_features)]
    return [
        [
            (names[gene], f"{value:.0f}" if value >= 100 else f"{value:.3g}", share)
            for gene, value, share in top
        ]
        for top in found
    ]


def _top(X: Matrix, places: Array) -> list[list[tuple[int, float, float]]]:
    found = []
    for place, best in zip(places, rank_genes(X, list(places[:, None]), N_GENES), strict=True):
        values = np.nan_to_num(dense(X[:, best]).astype(float))
        shares = (values[place] / np.maximum(values.max(axis=0), 1e-12)).clip(0, 1)
        found.append(list(zip(best.tolist(), values[place].tolist(), shares.tolist(), strict=True)))
    return found
