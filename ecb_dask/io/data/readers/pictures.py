"""A folder of pictures, as a table with the columns `path` and `folder`."""

import posixpath
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.table import Table, table_dataset
from ecb_dask.io.locations import below


class PictureTable(Table):
    """Lists pictures by their paths from the root, which are the ids. `folder` is often the class."""

    def __init__(self, root: str, files: Sequence[str]) -> None:
        self.files = [below(root, name).lstrip("/") for name in files]
        self.names, self.indexes, self.typed = ["path", "folder"], ["path"], False
        self.paths, self.bounds = [root], np.array([0, len(files)])

    def stretch(self, i: int, names: Sequence[str], exact: bool) -> Iterator[pd.DataFrame]:
        folders = [posixpath.dirname(name) or None for name in self.files]
        yield pd.DataFrame({"path": self.files, "folder": folders})[list(names)]

    def column_encoding(self, name: str) -> None:
        return None


def open_dataset(request: Request) -> Dataset:
    if request.embed is None:
        raise InputError(f"{request.path} is a folder of pictures; to label each picture, give --embed path.")
    return table_dataset(PictureTable(request.path, list(request.files)), request)
