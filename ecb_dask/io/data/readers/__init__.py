"""One small lazy reader a format, each in a module with `open_dataset(request) -> Dataset`."""

from ecb_dask.io.data.grid import Grid
from ecb_dask.io.data.readers.dataset import Dataset
from ecb_dask.io.data.readers.formats import open_data

__all__ = ["Dataset", "Grid", "open_data"]
