"""Finds the files that a path stands for, and the reader for them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import PurePosixPath

from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.locations import listing, locate
from ecb_dask.io.values import some

READERS = {
    "npy": (".npy",),
    "anndata": (".h5ad",),
    "parquet": (".parquet", ".pq", ".parq"),
    "geotiff": (".tif", ".tiff"),
    "delimited": (".csv", ".tsv", ".tab", ".txt", ".data"),
    "svmlight": (".svm", ".svmlight", ".libsvm"),
}
COMPRESSED = (".gz", ".bz2", ".xz")
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")

Location = str | os.PathLike[str]
Files = Mapping[str, tuple[str, ...]]


def open_data(
    path: Location | Sequence[Location],
    features: Sequence[str] | None = None,
    id: str | None = None,
    encoding: str | None = None,
    like: Encoding | None = None,
    labels: Sequence[str] = (),
    scratch: str | None = None,
    like_features: Sequence[str] | None = None,
) -> Dataset:
    """Open a file, a zarr store, or shards: a folder, a pattern or a list.

    Columns named in `labels` stay out of the features. `like` and `like_features` are the `encoding` and
    `features` of the data that a model was fitted on. `scratch` is a folder that the workers share and the
    caller removes; without one, this machine's temporary folder serves.
    """
    paths = [locate(own) for own in ([path] if isinstance(path, str | os.PathLike) else path)]
    with reading(paths[0]):
        found = [find_files(own, labels) for own in paths]
        reader = found[0][0]
        if len(found) > 1 and {own for own, _ in found} != {reader} - {"zarr"}:
            raise InputError(f"{some(paths)} are not shards of one table; give files of one format.")
        files = {name: facts for _, own in found for name, facts in own.items()}
        # Labels may also be given by the path of an array inside the data.
        inside = [locate(spec).removeprefix(f"{paths[0]}/") for spec in labels]
        request = Request(
            paths[0],
            files,
            tuple(features or ()),
            id,
            (*labels, *inside),
            encoding,
            like,
            scratch,
            tuple(like_features or ()),
        )
        if leaked := sorted(set(request.features) & set(labels)):
            raise InputError(f"{some(leaked)} holds the labels; take it out of --features.")
        dataset: Dataset = import_module(f"{__package__}.{reader}").open_dataset(request)
    rows = dataset.rows
    if rows.n_rows == 0 or rows.n_features == 0:
        raise InputError(
            f"{paths[0]} has {rows.n_rows:,} rows of {rows.n_features:,} features; it needs both."
        )
    limits.FEATURES.check(rows.n_features, paths[0])
    return dataset


def find_files(path: str, labels: Sequence[str]) -> tuple[str, Files]:
    """The reader's name, and the files for it. Shards are in the order of their numbers, as Dask has them."""
    files = listing(path)
    if not files:
        raise InputError(f"There is no file at {path}; check the path.")
    if any(f"{path}/{mark}" in files for mark in ZARR_MARKS):
        return "zarr", files
    shards = [name for name in sorted(files, key=_by_number) if not _is_hidden(name.removeprefix(path))]
    beside = {locate(spec) for spec in labels} - {path}  # labels may be kept in the data's folder
    shards = [name for name in shards if name not in beside]
    for reader in READERS:
        if own := [name for name in shards if reader_for(name) == reader]:
            if len(own) > 1 and reader in ("npy", "anndata"):
                raise InputError(f"{path} holds several data sets ({some(own)}); give one of them.")
            return reader, {name: files[name] for name in own}
    suffixes = ", ".join(own[0] for own in READERS.values())
    raise InputError(f"{path} is in no known format; give a zarr store, or a file ending in {suffixes}.")


def reader_for(name: str) -> str | None:
    path = PurePosixPath(name.lower())
    suffix = (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix
    return next((reader for reader, suffixes in READERS.items() if suffix in suffixes), None)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """What a format's library says of a file that it cannot read, as bad input."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not in the expected encoding; name it, as in --encoding cp1252."
        ) from None
    except Exception as error:
        refused = type(error).__module__.startswith(("botocore", "pyarrow", "rasterio"))
        if not (refused or isinstance(error, OSError | ValueError | EOFError | LookupError)):
            raise
        reason = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"Cannot read {path} ({reason}); check that it is whole and readable.") from error


def _by_number(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def _is_hidden(name: str) -> bool:
    """Writers leave such files beside the shards: _SUCCESS, _metadata, .crc."""
    return name.rpartition("/")[2].startswith((".", "_")) or name.startswith(("/.", "/_"))
