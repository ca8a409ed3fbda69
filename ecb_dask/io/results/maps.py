"""Writes an image's result as a Cloud-Optimised GeoTIFF."""

import errno
import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.data.grid import Grid
from ecb_dask.io.data.variables import grid_of, xr
from ecb_dask.io.locations import require
from ecb_dask.io.results.predictions import NO_ANSWER, Predictions
from ecb_dask.io.stores import zarr_store
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.colours import class_colour

rasterio, shutil = require("rasterio"), require("rasterio.shutil")

TILE = 256
CACHE_BYTES = 2**27  # GDAL would take a twentieth of the machine's memory


def write_map(
    path: str,
    result: Predictions,
    codes: Callable[[int, int], Array],
    band: str,
    palette: bool,
    maker: str,
    legend: Sequence[tuple[int, str]] | None = None,
) -> None:
    """Write one of a result's arrays, `band`, as a map.

    `codes(start, stop)` gives those rows' classes; a row with none has no value. `legend` has a pixel value
    and a colour for each class. Classes that are whole numbers are their own pixel values.
    """
    if len(result.shape) != 2:
        raise InputError(f"{result.path} is not a map, as its data was no cube; export .csv or .parquet.")
    keys, colours = zip(*legend or [(i, class_colour(i)) for i in range(len(result.classes))], strict=True)
    (height, width), pixels = result.shape, _pixel_values(result.classes, keys, palette)
    names = dict(zip(pixels[:-1].tolist(), map(str, result.classes), strict=True))
    titles = list(names.values()) if band == "proba" else [band]
    dtype, nodata = (pixels.dtype, pixels[-1]) if band == "label" else (np.dtype("float32"), np.nan)
    crs, transform = stored_grid(result).placement()
    profile = {"crs": crs, "transform": transform, "dtype": dtype, "nodata": nodata, "bigtiff": "if_safer"}
    windows = [((top, min(top + TILE, height)), (0, width)) for top in range(0, height, TILE)]
    checksums, is_whole = [], False
    failures = rasterio.errors.RasterioIOError, rasterio._err.CPLE_BaseError
    with suppress(*failures), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        # GDAL can only copy a COG from a whole raster.
        layout = {"count": len(titles), "tiled": True, "compress": "lzw"}
        with rasterio.open(f"{path}.tmp", "w", "GTiff", width, height, **profile, **layout) as draft:
            draft.descriptions = titles
            draft.update_tags(TIFFTAG_SOFTWARE=maker)
            if band == "label":
                draft.update_tags(1, **{f"CLASS_{value}": name for value, name in names.items()})
            if palette:
                shades = (tuple(bytes.fromhex(f"{colour[1:]}ff")) for colour in colours)
                draft.write_colormap(1, dict(zip(names, shades, strict=True)))
            for window in windows:
                answers = codes(*(span := [line * width for line in window[0]]))
                values = pixels[answers] if band == "label" else result.read(band, *span)
                values[answers == NO_ANSWER] = nodata
                draft.write(values := values.T.reshape(len(titles), -1, width), window=window)
                checksums.append(zlib.crc32(values.tobytes()))
        layout = {"blocksize": TILE, "resampling": "nearest" if band == "label" else "average"}
        shutil.copy(draft.name, path, "COG", compress="deflate", bigtiff="if_safer", **layout)
        shutil.delete(draft.name)
        # GDAL keeps quiet about a write that fails as it closes a file.
        with rasterio.open(path) as written:
            is_whole = checksums == [zlib.crc32(written.read(window=span)) for span in windows]
    if not is_whole:
        raise OSError(errno.ENOSPC, "GDAL could not write the whole map, as happens on a full disk")
    if palette:
        _write_categories(f"{path}.aux.xml", names)


def stored_grid(result: Predictions) -> Grid:
    """Return the grid of the image that a result is for."""
    cube = xr.open_zarr(zarr_store(result.path), chunks=None, consolidated=False)
    return grid_of(cube["label"], cube["label"].dims, cube)


def _pixel_values(classes: Sequence[Any], keys: Sequence[int], unsigned: bool) -> Array:
    """Return each class's pixel value, and then no-data's. Whole numbers that fit stand for themselves."""
    least, most = (0, 2**16 - 2) if unsigned else (1 - 2**31, 2**31 - 1)
    whole = all(not isinstance(name, str) and name % 1 == 0 and least <= name <= most for name in classes)
    values = np.array(classes if whole else keys, int)
    if unsigned:
        dtype = np.min_scalar_type(values.max() + 1)
        return np.append(values, np.iinfo(dtype).max).astype(dtype)
    nodata = values.min() - 1 if NO_ANSWER in values else NO_ANSWER
    return np.append(values, nodata).astype("int16" if np.abs(values).max() < 2**15 - 1 else "int32")


def _write_categories(path: str, names: dict[int, str]) -> None:
    """Write the classes' names beside the map, where GDAL and QGIS look. rasterio cannot write them."""
    # GDAL has begun the file if the CRS is one that a TIFF cannot hold.
    root = ElementTree.parse(path).getroot() if os.path.exists(path) else ElementTree.Element("PAMDataset")
    listed = ElementTree.SubElement(ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    for value in range(max(names) + 1):
        name = "".join(letter if letter.isprintable() else " " for letter in names.get(value, ""))
        ElementTree.SubElement(listed, "Category").text = name
    ElementTree.ElementTree(root).write(path, "utf-8")
