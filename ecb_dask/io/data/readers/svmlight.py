"""The svmlight (libsvm) text format. Its labels are the column `label`, and its `qid` is `group`."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from ecb_dask.io import limits
from ecb_dask.io.data.columns import Column, overlaps, window
from ecb_dask.io.data.encoding import ColumnEncoding, Encoding
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.streams import Stream
from ecb_dask.io.locations import open_file, reading
from ecb_dask.kernels.arrays import Array, Matrix

BATCH_CHARACTERS = 2**23
# A file does not say where its indices start or end, so a model's encoding does.
FIRST_INDEX = {"indices from 0": 0, "indices from 1": 1}


class SvmlightStream(Stream):
    """Reads svmlight files. Opening them reads each once, to count the rows and the features."""

    sparse = True

    def __init__(self, request: Request) -> None:
        self.paths, self.encoding = list(request.files), request.text_encoding or "utf-8-sig"
        self.first, self.whole, self.grouped = 1, True, True
        sizes, width, values = np.zeros(len(self.paths), int), 0, 0
        for i, path in enumerate(self.paths):
            for X, labels, groups in self.parse(path):
                sizes[i] += X.shape[0]
                width, values = max(width, X.shape[1]), values + X.nnz
                self.first = int(X.indices.min(initial=self.first))
                self.whole &= not (labels % 1).any()
                self.grouped &= len(groups) == len(labels)
        self.bounds, self.n_rows = np.cumsum([0, *sizes]), int(sizes.sum())
        self.n_features, self.row_bytes = width - self.first, 12 * values / max(self.n_rows, 1) + 4

    def parse(self, path: str) -> Iterator[tuple[Matrix, Array, Array]]:
        with open_file(path, "rt", compression="infer", encoding=self.encoding) as file:
            while lines := file.readlines(BATCH_CHARACTERS):
                text = re.sub("#.*", "", "".join(lines)).encode()
                yield load_svmlight_file(io.BytesIO(text), zero_based=True, query_id=True)

    def part(self, which: int, start: int, stop: int) -> Iterator[Any]:
        """Yield rows `start:stop` of the features (0), the labels (1) or the groups (2)."""
        for i, low, high in overlaps(self.bounds, start, stop):
            with reading(self.paths[i]):
                yield from window((parts[which] for parts in self.parse(self.paths[i])), low, high)

    def batches(self, start: int, stop: int) -> Iterator[Matrix]:
        for batch in self.part(0, start, stop):
            X = sp.csr_array(batch, copy=True)
            X.resize(X.shape[0], self.first + self.n_features)
            yield X[:, self.first :]


class SvmlightColumn(Column):
    """The labels or the groups of svmlight files."""

    def __init__(self, stream: SvmlightStream, name: str, which: int) -> None:
        self.stream, self.name, self.which, self.n_rows = stream, name, which, stream.n_rows

    def bounds(self) -> Array:
        return self.stream.bounds

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        for values in self.stream.part(self.which, start, stop):
            yield values.astype(np.int64) if self.stream.whole else values


def open_dataset(request: Request) -> Dataset:
    request.check_unnamed()
    stream = SvmlightStream(request)
    if request.like is not None and request.like.names[0] in FIRST_INDEX:
        fitted = request.like.columns[0]
        stream.first, stream.n_features = FIRST_INDEX[fitted.name], fitted.length or 0
    limits.FEATURES.check(stream.n_features, request.path)
    indices = Encoding((ColumnEncoding(list(FIRST_INDEX)[stream.first], length=stream.n_features),))
    columns = {"label": SvmlightColumn(stream, "label", 1)}
    if stream.grouped:
        columns["group"] = SvmlightColumn(stream, "group", 2)
    rows = request.rows(stream, encoding=indices)
    return Dataset(request.path, rows, indices, columns=columns, groups=columns.get("group"))
