"""Finds the files that a path stands for, and the reader for them."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import PurePosixPath

from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.delta import delta_files
from ecb_dask.io.data.readers.raw import PICTURES, as_raw
from ecb_dask.io.data.readers.stacked import STACKED, open_stacked
from ecb_dask.io.data.readers.workbook import WORKBOOKS
from ecb_dask.io.locations import below, exists, listing, locate, reading
from ecb_dask.io.values import some

READERS = {
    "npy": (".npy",),
    "anndata": (".h5ad",),
    "parquet": (".parquet", ".pq", ".parq"),
    "raster": (".tif", ".tiff"),
    "delimited": (".csv", ".tsv", ".tab", ".txt", ".data", *WORKBOOKS),
    "svmlight": (".svm", ".svmlight", ".libsvm"),
    "xarray_cube": (".nc", ".nc4"),
    "tenx": (".h5",),
    "json_lines": (".jsonl", ".ndjson", ".json"),
}
TABLES = ("delimited", "parquet", "json_lines")
# Any raster opens by itself. Only these are a folder's bands: its pictures are not, nor a mosaic's tiles.
BAND_FILES = (".jp2", ".img", ".bil", ".bip", ".bsq", ".dat", ".asc")
HUDI_OR_ICEBERG = re.compile(r"/\.hoodie/|/metadata/.*\.metadata\.json$")
NO_SHARD = re.compile(r"(^|/)([._][^/=]*(/|$)|~\$|(readme|licen[cs]e)\.txt$)", re.IGNORECASE)
MATRIX_MARKET = re.compile(r"matrix\.mtx(\.gz)?$")
COMPRESSED = (".gz", ".bz2", ".xz")
SENTINEL_2 = ("/MTD_MSIL1C.xml", "/MTD_MSIL2A.xml")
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
    embed: str | None = None,
    is_whole: bool = False,
) -> Dataset:
    """Open a file, a zarr store, or shards: a folder, a pattern or a list.

    Columns named in `labels` stay out of the features. `like` and `like_features` are the `encoding` and
    `features` of the data that a model was fitted on. `scratch` is a folder that the workers share and the
    caller removes; without one, this machine's temporary folder serves. With `embed`, the data is that
    column's texts or pictures, and its rows are only their hashes. With `is_whole`, rows in zarr's absent
    chunks hold the fill value, and are not missing.
    """
    paths = [locate(place) for place in ([path] if isinstance(path, str | os.PathLike) else path)]
    with reading(paths[0]):
        found = [find_files(place, labels, embed == "path") for place in paths]
        reader = found[0][0]
        if len(found) > 1 and {kind for kind, _ in found} != {reader} - {"zarr"}:
            raise InputError(f"{some(paths)} are not shards of one table; give files of one format.")
        files = {name: facts for _, listed in found for name, facts in listed.items()}
        # Labels may also be given by the path of an array inside the data.
        inside = [locate(spec).removeprefix(f"{paths[0]}/") for spec in labels]
        asked, fitted = tuple(features or ()), tuple(like_features or ())
        request = Request(
            paths[0], files, asked, id, (*labels, *inside), encoding, like, scratch, fitted, embed, is_whole
        )
        if leaked := sorted(set(request.features) & set(labels)):
            raise InputError(f"{some(leaked)} holds the labels; take it out of --features.")
        if embed is not None and asked:
            raise InputError("With --embed, the vectors are the only features; drop --features.")
        read = partial(read_with, reader)
        dataset = open_stacked(request, read) if reader in STACKED else read(request)
        dataset = dataset if embed is None else as_raw(dataset, request)
    limits.check_shape(dataset.rows.n_rows, dataset.rows.n_features, paths[0])
    return dataset


def read_with(reader: str, request: Request) -> Dataset:
    """Open the request with the named reader, which is imported only now."""
    return import_module(f"{__package__}.{reader}").open_dataset(request)


def find_files(path: str, labels: Sequence[str], as_pictures: bool = False) -> tuple[str, Files]:
    """Return the reader's name and its files. Shards are in the order of their numbers, as Dask has them."""
    files = listing(path)
    if not files:
        raise InputError(f"There is no file at {path}; check the path.")
    if any(f"{path}/{mark}" in files for mark in ZARR_MARKS):
        return "zarr", files
    if matrices := [name for name in _live_files(path, files) if MATRIX_MARKET.search(name)]:
        return "tenx", _tenx_files(path, matrices)
    if any(map(HUDI_OR_ICEBERG.search, files)):
        raise InputError(f"{path} is a Hudi or Iceberg table; save it as plain Parquet.")
    beside = {locate(spec) for spec in labels} - {path}  # labels may be kept in the data's folder
    shards = [name for name in _live_files(path, files) if name not in beside]
    if reader_for(path) != "json_lines":  # in a folder, a .json describes the data
        shards = [name for name in shards if not name.lower().endswith(".json")]
    pictures = {name: files[name] for name in shards if name != path and name.lower().endswith(PICTURES)}
    if as_pictures and pictures:
        return "pictures", pictures
    if 2 * len(pictures) > len(shards):  # a text file among pictures is a note
        shards = [name for name in shards if not name.lower().endswith(".txt")]
    for reader in READERS:
        matches = [name for name in shards if reader_for(name) == reader]
        if matches := _scene_files(matches, shards) if reader == "raster" and shards != [path] else matches:
            matches = [name for name in matches if not name.lower().endswith(WORKBOOKS)] or matches
            # A folder may hold features beside labels, so only a pattern says that files belong together.
            if len(matches) > 1 and (
                reader in ("xarray_cube", "tenx") or (reader in STACKED and exists(path))
            ):
                joined = ", or a pattern of those to join" * (reader in STACKED)
                raise InputError(
                    f"{path} holds several data sets ({some(matches)}); give one of them{joined}."
                )
            if twins := sorted(
                {name + suffix for name in matches for suffix in COMPRESSED}.intersection(matches)
            ):
                raise InputError(f"{twins[0]} is also there unpacked; give a pattern that picks one of them.")
            return reader, {name: files[name] for name in matches}
    if shards == [path] and is_raster(path):
        return "raster", files
    if pictures:
        return "pictures", pictures
    suffixes = ", ".join(endings[0] for endings in READERS.values())
    raise InputError(
        f"{path} is in no known format; give a zarr store, a file ending in {suffixes}, "
        "or a raster that rasterio opens (of ENVI's two files, not the .hdr)."
    )


def _scene_files(tiffs: list[str], shards: list[str]) -> list[str]:
    """Pick a folder's rasters. A map that we exported there is left out, as it would leak the answers."""
    products = [name for name in shards if name.endswith(SENTINEL_2)]
    tiffs = [name for name in tiffs if not import_module(f"{__package__}.raster").is_our_map(name)]
    others = [name for name in shards if name.lower().endswith(BAND_FILES)]
    return products or tiffs or (others if others and is_raster(others[0]) else [])


def is_raster(path: str) -> bool:
    """Tell whether GDAL opens a file as an image.

    It would also open a matrix in HDF5 or text, which is none.
    """
    try:
        with import_module(f"{__package__}.raster").open_raster(path) as raster:
            return raster.driver not in ("HDF5", "HDF5Image", "XYZ")
    except InputError:
        return False


def reader_for(name: str) -> str | None:
    """Return the name of the reader for a file's suffix, or None."""
    path = PurePosixPath(name.lower())
    suffix = (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix
    return next((reader for reader, suffixes in READERS.items() if suffix in suffixes), None)


def _tenx_files(path: str, matrices: list[str]) -> Files:
    """List a 10x matrix with its barcodes and features, whose names share any prefix."""
    if len(matrices) > 1:
        raise InputError(f"{path} holds several data sets ({some(matrices)}); give one of them.")
    prefix, files = MATRIX_MARKET.sub("", matrices[0]), listing(matrices[0])
    for stems in (["barcodes"], ["features", "genes"]):
        names = [f"{prefix}{stem}.tsv{ending}" for stem in stems for ending in (".gz", "")]
        if not (name := next(filter(exists, names), None)):
            raise InputError(f"{path} is a 10x matrix, but there is no {names[0]}; put it there.")
        files |= listing(name)
    return files


def _live_files(path: str, files: Files) -> list[str]:
    """Sort the files, without writers' leftovers (_SUCCESS, _temporary/) and what a Delta log removed."""
    live = [name for name in files if not NO_SHARD.search(below(path, name))]
    if tables := {name.partition("/_delta_log/")[0] for name in files if "/_delta_log/" in name}:
        live = [name for root in tables for name in delta_files(root)]
    return sorted(live, key=_by_number)


def _by_number(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]
