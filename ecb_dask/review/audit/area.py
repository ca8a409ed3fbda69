"""Measures the ground that one pixel covers."""

import warnings

import numpy as np

from ecb_dask.errors import InputWarning
from ecb_dask.io.data.grid import Grid
from ecb_dask.io.locations import require

MOST_DISTORTION = 0.02  # UTM and national grids stay well within it


def pixel_hectares(grid: Grid) -> float | None:
    """Return a pixel's area in hectares, or None unless the projection keeps the scene's areas."""
    if grid.crs is None:
        return None
    pyproj, shape, (crs, transform) = require("pyproj"), grid.shape, grid.placement()
    if not crs or not crs.is_projected or transform is None:
        return None
    # The pixels at the corners, at the middles of the sides and at the centre, measured on the ellipsoid.
    projection, area = pyproj.CRS(crs.to_wkt()), abs(transform.determinant) * crs.linear_units_factor[1] ** 2
    lines, columns = np.meshgrid(np.linspace(0, shape[0], 3), np.linspace(0, shape[1], 3))
    pixels = columns.reshape(9, 1) + np.array([0, 1, 1, 0]), lines.reshape(9, 1) + np.array([0, 0, 1, 1])
    x, y = np.tensordot(np.reshape(transform, (3, 3))[:2], [*pixels, np.ones((9, 4))], 1)
    angles = pyproj.Transformer.from_crs(projection, projection.geodetic_crs, always_xy=True).transform(x, y)
    lons, lats = np.degrees(np.multiply(angles, projection.geodetic_crs.axis_info[0].unit_conversion_factor))
    scales = area / np.abs(
        [projection.get_geod().polygon_area_perimeter(*ring)[0] for ring in zip(lons, lats, strict=True)]
    )
    if (distortion := np.abs(scales[np.isfinite(scales)] - 1).max(initial=0)) > MOST_DISTORTION:
        warnings.warn(
            f"The map's projection distorts areas by up to {distortion:.0%}, so totals are in pixels only; "
            "for hectares, reproject the scene to UTM or to an equal-area CRS.",
            InputWarning,
            stacklevel=2,
        )
        return None
    return float(area / 10_000)
