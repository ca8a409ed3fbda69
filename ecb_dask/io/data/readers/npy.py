"""NumPy's `.npy` files."""

import math

import numpy as np
from numpy.lib import format as npy

from ecb_dask.blocks import Source
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.locations import filesystem, open_file, reading
from ecb_dask.kernels.arrays import Array


class NpyFile(Source):
    """Reads rows as byte ranges, since a memory map would stay resident and cannot reach S3."""

    def __init__(self, path: str) -> None:
        with open_file(path) as file:
            first = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0(file) if first else npy.read_array_header_2_0(file)
            self.shape, self.by_column, self.dtype = header
            self.path, self.offset, size = path, file.tell(), file.seek(0, 2)
        self.n_rows, self.n_features = self.shape[0], math.prod(self.shape[1:])
        if self.dtype.hasobject:
            raise InputError(f"{path} holds pickled objects; save it as numbers, or with astype(str).")
        if size < self.offset + math.prod(self.shape) * self.dtype.itemsize:
            raise InputError(f"{path} is cut short; write it again.")

    def __getitem__(self, rows: slice) -> Array:
        return self.read(*rows.indices(self.n_rows)[:2])

    def read(self, start: int, stop: int) -> Array:
        width = self.n_features
        firsts = np.arange(width) * self.shape[0] + start if self.by_column else np.array([start * width])
        starts = self.offset + firsts * self.dtype.itemsize
        stops = starts + (stop - start) * width // len(firsts) * self.dtype.itemsize
        fs, path = filesystem(self.path)
        with reading(self.path):
            parts = fs.cat_ranges([path] * len(starts), starts.tolist(), stops.tolist(), on_error="raise")
            values = np.frombuffer(b"".join(parts), self.dtype).astype(self.dtype.newbyteorder("="))
            return values.reshape((stop - start, *self.shape[1:]), order="F" if self.by_column else "C")


def open_dataset(request: Request) -> Dataset:
    file = NpyFile(next(iter(request.files)))
    if len(file.shape) != 2 or file.dtype.kind not in "biuf":
        raise InputError(f"{request.path} is {file.shape} {file.dtype}; give numbers, in rows and columns.")
    request.check_unnamed()
    return Dataset(request.path, request.rows(file))
