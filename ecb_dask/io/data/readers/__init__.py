"""One lazy reader for each format, in a module that has `open_dataset(request) -> Dataset`."""

from ecb_dask.io.data.grid import Grid
from ecb_dask.io.data.readers.dataset import Dataset
from ecb_dask.io.data.readers.formats import open_data

__all__ = ["Dataset", "Grid", "open_data"]
