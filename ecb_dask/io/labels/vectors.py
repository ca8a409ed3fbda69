"""Reads labels that have a place on an image: a layer of points or polygons, or a table of coordinates."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.data.grid import LON_LAT, SPATIAL, Grid
from ecb_dask.io.labels.tables import NOTES, LabelTable, cell_content, label_values, open_table
from ecb_dask.io.locations import filesystem, is_url, reading, require
from ecb_dask.io.values import as_text, folded, some, warn
from ecb_dask.kernels.arrays import Array

LAYERS = (".gpkg", ".shp", ".shp.zip", ".geojson", ".fgb")
BLOCK_PIXELS = 2**22
PLAIN = str.maketrans(",−", ".-")


def read_places(
    location: str, grid: Grid | None, unlabelled: Any, encoding: str | None, label_column: str | None
) -> LabelTable | None:
    """Return the pixels that points or polygons label, or None for a table that has no coordinates."""
    is_layer, wanted = location.lower().endswith(LAYERS), [folded(label_column or "label"), "label"]
    if grid is None:
        if is_layer:
            raise InputError(f"{location} labels places, but the data is no cube; give a raster as DATA.")
        return None
    with reading(location):
        found = _read_layer(location, encoding) if is_layer else _read_coordinates(location, wanted, encoding)
    if found is None:
        return None
    fields, shapes, crs = found
    names = {folded(name): name for name in fields}
    if (name := next((names[choice] for choice in wanted if choice in names), None)) is None:
        raise InputError(
            f"{location} has no field {label_column or 'label'!r}; "
            f"pick the classes from {some(list(fields), 12)} with --label-column."
        )
    if any(np.ndim(cell) for cell in fields[name]):
        raise InputError(f"The field {name!r} of {location} holds lists; give each feature one class.")
    features = pd.DataFrame({"shape": shapes, "label": _cells(fields[name])}, fields.index)
    for note in NOTES:
        cells = _cells(fields[names[note]]) if note in names else [None] * len(fields)
        features[note] = np.array([cell if cell is None else as_text(cell).strip() for cell in cells], object)
    features = features[features["label"].notna()].copy()
    features["label"] = label_values(features["label"].to_numpy(), unlabelled)
    with reading(location):
        features["shape"] = _in_pixels(location, features["shape"], crs, grid)
    # A polygon's pixels are alike, so they are held out together.
    is_group = features["group"].isna() & (require("shapely").get_dimensions(features["shape"]) > 0)
    features.loc[is_group, "group"] = [f"{location}, feature {number}" for number in features.index[is_group]]

    rows, owners = _without_overlaps(location, features, *_burn(location, features, grid.shape))
    values, groups, audit = (features[role].to_numpy()[owners] for role in ("label", *NOTES))
    audit = audit if "audit" in names else None
    return LabelTable(location, False, rows, values, groups, audit, features.index.to_numpy()[owners], name)


def _cells(column: pd.Series) -> Array:
    return np.array([cell_content(cell) for cell in column.tolist()], object)


def _read_layer(location: str, encoding: str | None) -> tuple[pd.DataFrame, Array, str | None]:
    """Return a layer's fields by feature id, its geometries, and their CRS."""
    pyogrio, shapely = require("pyogrio"), require("shapely")
    with tempfile.TemporaryDirectory() as folder:
        path = location
        if is_url(location):  # a Shapefile is several files
            fs, key = filesystem(location)
            fs.get(f"{key.rpartition('.')[0]}.*", f"{folder}/")
            path = f"{folder}/{PurePosixPath(key).name}"
        layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
        if len(layers) != 1:
            raise InputError(
                f"{location} has {len(layers)} layers of features ({some(layers)}); "
                "save the one with the labels as a file of its own."
            )
        try:  # Text in another encoding is hardly ever valid UTF-8, which all but Shapefiles must be.
            about, ids, shapes, cells = pyogrio.raw.read(path, layers[0], "UTF-8", return_fids=True)
        except UnicodeError:
            about, ids, shapes, cells = pyogrio.raw.read(path, layers[0], encoding, return_fids=True)
    fields = pd.DataFrame(dict(zip(about["fields"], cells, strict=True)), ids)
    return fields, shapely.from_wkb(shapes, on_invalid="fix"), about["crs"]


def _read_coordinates(
    location: str, wanted: Sequence[str], encoding: str | None
) -> tuple[pd.DataFrame, Array, str | None] | None:
    """Return a table's fields by line, its points and their CRS; or None if it has no coordinates.

    `x` and `y` are in the data's CRS, for which the CRS is returned as empty text.
    """
    roles = {name: "row" for pair in [("row",), *SPATIAL] for name in pair} | dict.fromkeys(wanted, "label")
    header, lines = open_table(location, {note: note for note in NOTES} | roles, encoding)
    names = [folded(name) for name in header]
    axes = next((pair for pair in SPATIAL if set(pair) <= set(names)), None)
    if axes is None or "row" in names:
        return None
    if repeated := [name for name in (*axes, *wanted, *NOTES) if names.count(name) > 1]:
        raise InputError(f"In {location}, several columns are named {repeated[0]!r}; keep one.")
    cells = {number: dict(zip(header, line, strict=False)) for number, line in lines}
    fields = pd.DataFrame(list(cells.values()), list(cells), header, dtype=object)
    texts = (fields[header[names.index(axis)]].astype(str).str.translate(PLAIN) for axis in axes)
    y, x = (pd.to_numeric(text, errors="coerce").to_numpy(float) for text in texts)
    points = np.where(np.isfinite(x + y), require("shapely").points(x, y), np.array(None))
    return fields, points, "EPSG:4326" if axes in LON_LAT else ""


def _in_pixels(location: str, features: pd.Series, crs: str | None, grid: Grid) -> Array:
    """Return valid geometries whose x and y count the grid's columns and lines."""
    shapely, shapes = require("shapely"), features.to_numpy().copy()
    own_crs, transform = grid.placement()
    if transform is None:
        raise InputError(f"The data has no even grid of coordinates to put {location} on; label by row,col.")
    if (absent := shapely.is_missing(shapes) | shapely.is_empty(shapes)).any():
        warn(f"{_name(location, features, absent)} no readable coordinates, and no part in the labels.")
    if (invalid := ~absent & ~shapely.is_valid(shapes)).any():
        reason = shapely.is_valid_reason(shapes[invalid][0])
        warn(
            f"{_name(location, features, invalid)} invalid geometry ({reason}); it is repaired, so check it."
        )
        shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    with np.errstate(invalid="ignore"):  # a place that the data's CRS cannot hold is infinite
        if crs == "":
            shapes = shapely.transform(shapes, lambda points: points * grid.axis_unit)
        else:
            shapes = _reprojected(location, shapes, crs, own_crs)
        shifts, inverse = np.zeros((len(shapes), 2)), np.reshape(~transform, (3, 3))[:2]
        if own_crs and own_crs.is_geographic:  # Longitudes may run to 360, or across 180.
            gaps = transform.c + transform.a * grid.shape[1] / 2 - shapely.bounds(shapes)[:, ::2].mean(axis=1)
            shifts[:, 0] = 360 * np.round(gaps / 360)
        shifts = shifts.repeat(shapely.get_num_coordinates(shapes), axis=0)
        return shapely.transform(shapes, lambda points: (points + shifts) @ inverse[:, :2].T + inverse[:, 2])


def _reprojected(location: str, shapes: Array, crs: str | None, data_crs: Any) -> Array:
    """Bring geometries into the data's CRS, or leave them with a warning if either has none.

    A local or undefined CRS counts as none. So do degrees past 360, since GDAL assumes degrees of any
    GeoJSON.
    """
    pyproj, shapely = require("pyproj"), require("shapely")
    source, target = (pyproj.CRS(text or 'LOCAL_CS["none"]') for text in (crs, data_crs))
    is_beyond = source.is_geographic and not (np.abs(shapely.bounds(shapes)).max(axis=1) <= 360).any()
    is_unknown = source.is_engineering or is_beyond or source.name.startswith("Undefined")
    if is_unknown or target.is_engineering:
        warn(
            f"{location if is_unknown else 'The data'} has no CRS, so the labels' coordinates are taken to "
            "be the data's; if they are not, assign the CRS (a Shapefile keeps it in its .prj)."
        )
        return shapes
    projection = pyproj.Transformer.from_crs(source, target, always_xy=True)
    return shapely.transform(shapes, projection.transform, interleaved=False)


def _burn(location: str, features: pd.DataFrame, size: tuple[int, int]) -> tuple[Array, Array]:
    """Rasterise the features, and return the rows that they cover and the feature that covers each."""
    shapely, shapes, (height, width) = require("shapely"), features["shape"].to_numpy(), size
    left, top, right, bottom = bounds = shapely.bounds(shapes).T
    inside = np.isfinite(bounds).all(axis=0) & (right >= 0) & (left < width) & (bottom >= 0) & (top < height)
    if len(shapes) and not inside.any():
        raise InputError(
            f"All of {location} lies outside the scene; check its CRS, and that x and y are not swapped. "
            "In a table, x,y are in the data's CRS, and lon,lat in degrees."
        )
    if (outside := ~inside & ~np.isnan(left)).any():
        warn(f"{_name(location, features, outside)} a place outside the scene, and no part in the labels.")
    is_point = inside & (shapely.get_type_id(shapes) == shapely.GeometryType.POINT)
    rows = [top[is_point].astype(np.int64) * width + left[is_point].astype(np.int64)]
    owners, n_labels = [np.flatnonzero(is_point)], int(is_point.sum())
    for feature in np.flatnonzero(inside & ~is_point):
        for covered in _covered(shapes[feature], height, width):
            limits.LABELS.check(n_labels := n_labels + len(covered), location)
            rows.append(covered)
            owners.append(np.full(len(covered), feature))
    inside[np.concatenate(owners)] = False
    if inside.any():
        warn(f"{_name(location, features, inside)} no pixel's centre inside; draw it larger, or as a point.")
    return np.concatenate(rows), np.concatenate(owners)


def _covered(shape: Any, height: int, width: int) -> Iterator[Array]:
    """Yield the rows whose centres lie in a shape, by GDAL's rule, a block of its bounding box at a time."""
    rasterize, shift = require("rasterio.features").rasterize, require("rasterio").Affine.translation
    box = np.floor(shape.bounds) + np.array([0, 0, 1, 1])
    left, top, right, bottom = np.clip(box, 0, [width, height] * 2).astype(int).tolist()
    step = max(BLOCK_PIXELS // (right - left), 1)
    for first in range(top, bottom, step):
        size = min(step, bottom - first), right - left
        lines, columns = np.nonzero(rasterize([shape], size, transform=shift(left, first), dtype="uint8"))
        yield (first + lines) * width + left + columns


def _without_overlaps(
    location: str, features: pd.DataFrame, rows: Array, owners: Array
) -> tuple[Array, Array]:
    """Keep each row once, and drop those that features of two classes cover."""
    distinct, firsts, places = np.unique(rows, return_index=True, return_inverse=True)
    classes, first_owners = pd.factorize(features["label"])[0], owners[firsts]
    clashes = np.flatnonzero(classes[owners] != classes[first_owners[places]])
    kept = np.ones(len(distinct), bool)
    kept[places[clashes]] = False
    if len(clashes):
        pair = features["label"].iloc[[first_owners[places[clashes[0]]], owners[clashes[0]]]]
        example = " and ".join(f"{number} ({label!r})" for number, label in pair.items())
        warn(
            f"In {location}, two classes overlap on {(~kept).sum():,} of the pixels, as in "
            f"{_unit(location)}s {example}; those pixels get no label."
        )
    return distinct[kept], first_owners[kept]


def _unit(location: str) -> str:
    return "feature" if location.lower().endswith(LAYERS) else "line"


def _name(location: str, features: pd.DataFrame | pd.Series, chosen: Array) -> str:
    """Return the start of a sentence about the chosen features."""
    numbers, unit = features.index[chosen].tolist(), _unit(location)
    if len(numbers) == 1:
        return f"In {location}, {unit} {numbers[0]} has"
    return f"In {location}, {len(numbers):,} of {len(features):,} {unit}s ({some(numbers)}) have"
