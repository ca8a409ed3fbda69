"""Says where an image's pixels lie, and matches another raster's pixels with them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io.locations import require
from ecb_dask.kernels.arrays import Array

LON_LAT = [("lat", "lon"), ("latitude", "longitude")]
SPATIAL = [("y", "x"), *LON_LAT, ("northing", "easting")]
MODEL_AXES = [("rlat", "rlon"), ("south_north", "west_east")]
BAND_AXES = re.compile(r"(time|date|band|channel|wavelength|variable|feature)s?", re.IGNORECASE)
RESAMPLE = "resample it to the data's grid, as with rioxarray's reproject_match"


@dataclass(frozen=True)
class Grid:
    """The axes, shape and coordinates of an image. Its pixels are the data's rows, line after line."""

    dims: tuple[str, str]
    shape: tuple[int, int]
    coords: Any  # an xarray Dataset of the two axes and the CRS

    @property
    def crs(self) -> str | None:
        """The coordinate reference system as WKT, or None."""
        given = self._reference.get("crs_wkt") or self._reference.get("spatial_ref")
        is_spelt_out = not given and "grid_mapping_name" in self._reference  # in CF's own attributes
        return require("pyproj").CRS.from_cf(self._reference).to_wkt() if is_spelt_out else given

    @property
    def axis_unit(self) -> float:
        """The coordinates' unit in the CRS's own, since CF allows kilometres beside a CRS in metres."""
        unit = self.coords[self.dims[1]].attrs.get("units") if self.dims[1] in self.coords else None
        in_km = re.match("km|kilomet", str(unit), re.IGNORECASE) and self.crs
        return 1000 / require("pyproj").CRS(self.crs).axis_info[0].unit_conversion_factor if in_km else 1

    @property
    def is_south_up(self) -> bool:
        """Whether the first line is the southernmost, so that a picture must have it at the bottom."""
        if self.dims[0] not in self.coords:
            return str(self.dims[0]).lower() == "south_north"
        y = self.coords[self.dims[0]].values
        if y.dtype.kind not in "iuf" or y[0] >= y[-1]:
            return False
        counts_lines = 0 <= y[0] <= 1 and (np.diff(y) == 1).all()  # as those of a photo do, from the top
        return bool(self.crs or not counts_lines or str(self.dims[0]).lower().startswith("lat"))

    def placement(self) -> tuple[Any, Any]:
        """Return the CRS and the affine transform, as rasterio has them.

        Either is None if the grid lacks it.
        """
        require("rioxarray")
        coords, axes = self.coords, [self.coords[dim].values for dim in self.dims if dim in self.coords]
        if len(axes) == 2:
            coords = coords.rio.set_spatial_dims(x_dim=self.dims[1], y_dim=self.dims[0])
        in_degrees = tuple(str(dim).lower() for dim in self.dims) in LON_LAT
        crs = self.crs or ("EPSG:4326" if in_degrees else None)
        crs = crs and require("rasterio.crs").CRS.from_user_input(crs)
        if not all(map(_is_even, axes)):
            return crs, None
        transform = coords.rio.transform(recalc=len(axes) == 2)
        in_crs = type(transform)(*np.multiply(transform[:6], self.axis_unit).tolist())
        return crs, None if transform.is_identity else in_crs

    def check_pixel_size(self, fitted: "Grid", name: str) -> None:
        """Refuse pixels of another size than the fitted ones, since a model counts distances in pixels."""
        (crs, new), (old_crs, old) = self.placement(), fitted.placement()
        is_comparable = crs and old_crs and new and old and crs.units_factor == old_crs.units_factor
        if is_comparable and not 1 / 2 < abs(new.determinant / old.determinant) < 2:
            sizes = f"are {abs(new.a):g} wide, and the fitted ones {abs(old.a):g}"
            raise InputError(f"The pixels of {name} {sizes}; resample it, or fit with --set spatial=false.")

    def places_in(self, other: "Grid", name: str) -> list[Array]:
        """Return which of another raster's lines and columns are this grid's, to a quarter of a pixel."""
        if self.crs and other.crs and self.crs != other.crs:
            parse = require("rasterio.crs").CRS.from_wkt
            if parse(self.crs) != parse(other.crs):
                raise InputError(f"{name} has another CRS than the data; {RESAMPLE}.")
        mine, theirs = self._transform, other._transform
        # A rotated grid has no coordinates along its axes.
        if mine.size and theirs.size and (mine[[2, 4]].any() or theirs[[2, 4]].any()):
            drift = np.abs(mine - theirs).reshape(2, 3) @ [1, *self.shape[::-1]]
            if drift.max() > np.hypot(mine[1], mine[4]) / 4:
                raise InputError(f"{name} lies elsewhere than the data, or at another angle; {RESAMPLE}.")
        return [self._places(other, axis, name) for axis in (0, 1)]

    def _places(self, other: "Grid", axis: int, name: str) -> Array:
        wanted, offered = self.coords.get(self.dims[axis]), other.coords.get(other.dims[axis])
        if offered is not None and other.axis_unit != self.axis_unit:
            offered = offered * other.axis_unit / self.axis_unit
        if wanted is None or offered is None or np.array_equal(wanted, offered):
            if other.shape[axis] != self.shape[axis]:
                raise InputError(f"{name} has {other.shape} pixels, but the data {self.shape}; {RESAMPLE}.")
            return np.arange(self.shape[axis])
        slack = np.ptp(wanted.values) / len(wanted) / 4
        places = pd.Index(offered.values).get_indexer(wanted.values, "nearest", tolerance=slack)
        if (places < 0).any():
            raise InputError(f"{name} has other {self.dims[axis]} coordinates than the data; {RESAMPLE}.")
        return places

    @property
    def _reference(self) -> dict[str, Any]:
        return self.coords["spatial_ref"].attrs if "spatial_ref" in self.coords else {}

    @property
    def _transform(self) -> Array:
        return np.array(self._reference.get("GeoTransform", "").split(), float)


def _is_even(axis: Array) -> bool:
    if axis.dtype.kind not in "iuf":
        return False
    drift = np.abs(axis - np.linspace(axis[0], axis[-1], len(axis)))
    return bool(drift.max() <= np.ptp(axis) / len(axis) / 4)


def spatial_dims(dims: tuple[Any, ...]) -> tuple[str, str] | None:
    """Return the two axes that an image's lines and columns run along, or None if it is no image.

    They are known by their names, or else are the last two that are not named like bands or dates.
    """
    names = {str(dim).lower(): dim for dim in dims}
    known = [(names[y], names[x]) for y, x in SPATIAL + MODEL_AXES if y in names and x in names]
    free = [dim for dim in dims if not BAND_AXES.fullmatch(str(dim))]
    last = (free if len(free) > 1 else dims)[-2:]
    return known[0] if known else (last[0], last[1]) if len(dims) > 2 else None
