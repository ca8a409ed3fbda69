"""A cube's result as a Cloud-Optimised GeoTIFF."""

import colorsys
import os
from collections.abc import Callable, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.data.variables import grid_of, xr
from ecb_dask.io.locations import require
from ecb_dask.io.results.predictions import NO_ANSWER, Predictions
from ecb_dask.io.stores import zarr_store
from ecb_dask.kernels.arrays import Array

rasterio = require("rasterio")

TILE = 256
CACHE_BYTES = 2**27  # GDAL would take a twentieth of the machine's memory
GOLDEN_TURN = 0.381966  # of the colour wheel, which keeps any number of hues apart


def write_map(
    path: str, result: Predictions, codes: Callable[[int, int], Array], band: str, palette: bool, maker: str
) -> None:
    """`codes(start, stop)` gives those rows' classes, and so which of them have any value in `band`."""
    if len(result.shape) != 2:
        raise InputError(f"{result.path} is not a map, as its data was no cube; export .csv or .parquet.")
    (height, width), pixels = result.shape, _pixel_values(result.classes, palette)
    names = dict(zip(pixels[:-1].tolist(), map(str, result.classes), strict=True))
    titles = list(names.values()) if band == "proba" else [band]
    dtype, nodata = (pixels.dtype, pixels[-1]) if band == "label" else (np.dtype("float32"), np.nan)
    cube = xr.open_zarr(zarr_store(result.path), chunks=None, consolidated=False)
    crs, transform = grid_of(cube["label"], cube["label"].dims, cube).placement()
    profile = {"crs": crs, "transform": transform, "dtype": dtype, "nodata": nodata, "bigtiff": "if_safer"}

    # GDAL can only copy a COG from a whole raster.
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        layout = {"tiled": True, "compress": "lzw"}
        with rasterio.open(
            f"{path}.tmp", "w", "GTiff", width, height, len(titles), **profile, **layout
        ) as draft:
            draft.descriptions = titles
            draft.update_tags(TIFFTAG_SOFTWARE=maker)
            if band == "label":
                draft.update_tags(1, **{f"CLASS_{value}": name for value, name in names.items()})
            if palette:
                draft.write_colormap(1, {value: _colour(i) for i, value in enumerate(names)})
            for top in range(0, height, TILE):
                bottom = min(top + TILE, height)
                own = codes(top * width, bottom * width)
                values = pixels[own] if band == "label" else result.read(band, top * width, bottom * width)
                values[own == NO_ANSWER] = nodata
                draft.write(values.T.reshape(len(titles), -1, width), window=((top, bottom), (0, width)))
        overviews = "nearest" if band == "label" else "average"
        layout = {"blocksize": TILE, "compress": "deflate", "bigtiff": "if_safer", "resampling": overviews}
        require("rasterio.shutil").copy(draft.name, path, "COG", **layout)
    os.remove(draft.name)
    if palette:
        _write_categories(f"{path}.aux.xml", names)


def _pixel_values(classes: Sequence[Any], unsigned: bool) -> Array:
    """Each class's value, and then no-data's. Whole numbers that fit stand for themselves."""
    least, most = (0, 2**16 - 2) if unsigned else (1 - 2**31, 2**31 - 1)
    whole = all(not isinstance(name, str) and name % 1 == 0 and least <= name <= most for name in classes)
    values = np.array(classes, int) if whole else np.arange(len(classes))
    if unsigned:
        dtype = np.min_scalar_type(values.max() + 1)
        return np.append(values, np.iinfo(dtype).max).astype(dtype)
    nodata = values.min() - 1 if NO_ANSWER in values else NO_ANSWER
    return np.append(values, nodata).astype("int16" if np.abs(values).max() < 2**15 - 1 else "int32")


def _colour(place: int) -> tuple[int, ...]:
    lightness = 0.3 + 0.075 * ((2 * place + 2) % 7)  # so that classes of like hue differ in this
    shades = colorsys.hls_to_rgb((0.58 + place * GOLDEN_TURN) % 1, lightness, 0.65)
    return (*(round(255 * shade) for shade in shades), 255)


def _write_categories(path: str, names: dict[int, str]) -> None:
    """A TIFF has no place for them, so GDAL and QGIS look beside it. rasterio cannot write them."""
    root = ElementTree.Element("PAMDataset")
    listed = ElementTree.SubElement(ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    for value in range(max(names) + 1):
        name = "".join(letter if letter.isprintable() else " " for letter in names.get(value, ""))
        ElementTree.SubElement(listed, "Category").text = name
    ElementTree.ElementTree(root).write(path, "utf-8")
