"""A cell's top genes, and its place on the UMAP."""

from functools import cached_property

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import open_data
from ecb_dask.kernels.arrays import Array, dense
from ecb_dask.kernels.draws import sample_members
from ecb_dask.labelling.pictures import Picture, image_url

N_GENES = 12
REFERENCE_CELLS = 200
SIDE = 320  # of the UMAP, in pixels
MARGIN = 0.04


class Cells:
    """Shows what the AnnData at `path` has: genes in `raw/X` or `X`, and a UMAP in `obsm/X_umap`."""

    def __init__(self, path: str, executor: Executor) -> None:
        self.executor = executor
        self.genes = _matrix(path, "raw/X") or _matrix(path, "X")
        self.umap = _matrix(path, "obsm/X_umap")

    def top_genes(self, chosen: Array) -> list[str]:
        """Those furthest above their mean, since the highest are the same few in every cell."""
        if self.genes is None or (names := self.genes.feature_names) is None:
            return [""] * len(chosen)
        excess = self._expression(chosen) - self._mean_expression
        best = np.argsort(-excess, axis=1)[:, :N_GENES]
        return [", ".join(names[i] for i in top if own[i] > 0) for own, top in zip(excess, best, strict=True)]

    def pictures(self, chosen: Array, others: Array, colours: Array) -> list[list[Picture]]:
        """The chosen cells among `others`, which have these colours."""
        if self.umap is None:
            return [[] for _ in chosen]
        places = np.nan_to_num(self._take(self.umap, np.concatenate([chosen, others]))[:, :2]) * [1, -1]
        shares = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-12)
        shares = MARGIN + (1 - 2 * MARGIN) * shares
        x, y = (SIDE * shares[len(chosen) :]).astype(int).T
        image = np.ones((SIDE, SIDE, 3))
        for down, right in np.ndindex(3, 3):
            image[y + down - 1, x + right - 1] = colours
        url = image_url(image)
        return [[Picture("UMAP", url, (left, top))] for left, top in shares[: len(chosen)].tolist()]

    @cached_property
    def _mean_expression(self) -> Array:
        assert self.genes is not None
        return self._expression(sample_members(0, "genes", self.genes.n_rows, REFERENCE_CELLS)[1]).mean(
            axis=0
        )

    def _expression(self, cells: Array) -> Array:
        assert self.genes is not None
        source = self.genes.source
        if source is not None and source.chunk_bounds() is None:  # A cell can be read without its block.
            values = np.vstack([dense(source.read(cell, cell + 1)) for cell in cells.tolist()])
        else:
            values = self._take(self.genes, cells)
        return np.arcsinh(values.astype(np.float32))  # a logarithm for counts, and harmless to scaled values

    def _take(self, rows: Rows, cells: Array) -> Array:
        wanted, places = np.unique(cells, return_inverse=True)
        return dense(self.executor.compute([rows.take("cells", wanted)])[0])[places]


def _matrix(path: str, name: str) -> Rows | None:
    try:
        return open_data(path, [name]).rows
    except InputError:
        return None
