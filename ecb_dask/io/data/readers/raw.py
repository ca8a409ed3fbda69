"""Data whose rows are texts or pictures, before they are embedded."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pandas.util import hash_array

from ecb_dask.blocks import Rows
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.streams import Stream
from ecb_dask.kernels.arrays import Array

PICTURES = (".avif", ".bmp", ".gif", ".heic", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")


class HashStream(Stream):
    """Gives a 64-bit hash of each cell, as four numbers that float32 holds exactly."""

    n_features, row_bytes = 4, 16

    def __init__(self, column: Column) -> None:
        self.column, self.n_rows, self.bounds = column, column.n_rows, column.bounds()

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        for cells in self.column.batches(start, stop):
            texts = np.array(["" if cell is None else str(cell).strip() for cell in cells.tolist()], object)
            yield (
                hash_array(texts, categorize=False)
                .astype("<u8")
                .view("<u2")
                .reshape(-1, 4)
                .astype(np.float32)
            )


def hashed_rows(request: Request, columns: dict[str, Column]) -> Rows:
    """Return hashes of the column to embed, by which a run knows its rows again without any model."""
    assert request.embed is not None
    request.check_names([request.embed], list(columns), "--embed")
    return request.rows(HashStream(columns[request.embed]), "embed", request.embed)


def as_raw(dataset: Dataset, request: Request) -> Dataset:
    """Return the data with only those hashes as its rows, and none of its other features."""
    rows = hashed_rows(request, dict(dataset.columns))
    return replace(dataset, rows=rows, encoding=None, features=(), cell_matrices=(), embed=request.embed)
