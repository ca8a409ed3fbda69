"""Matches new cells' genes with a model's, though genes go by several names, such as symbols and ids."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.locations import require
from ecb_dask.kernels.arrays import Array


def gene_names(index: list[str], columns: Iterable[Array], like: Encoding | None) -> list[str]:
    """Return the `index` of `var`, or else the one of its `columns` that has most of the fitted genes.

    A symbol that several genes share is numbered as `AnnData.var_names_make_unique` numbers it.
    """
    wanted = set(() if like is None else like.feature_names)
    if wanted <= set(index):
        return index
    make_unique = require("anndata").utils.make_index_unique
    texts = (
        pd.Index(np.ma.filled(column, "")).astype(str) for column in columns if column.dtype.kind in "OUT"
    )
    offered = [index, *(make_unique(names.fillna("")).tolist() for names in texts)]
    return max(offered, key=lambda names: len(wanted.intersection(names)))
