"""The ground that one pixel covers."""

import warnings

import numpy as np

from ecb_dask.errors import InputWarning
from ecb_dask.io.data.grid import Grid
from ecb_dask.io.locations import require

MOST_DISTORTION = 0.02  # UTM and national grids stay well within it


def pixel_hectares(grid: Grid) -> float | None:
    """None unless the grid is in a projection that keeps the scene's areas."""
    if grid.crs is None:
        return None
    pyproj, shape, (crs, transform) = require("pyproj"), grid.shape, grid.placement()
    if not crs or not crs.is_projected or transform is None:
        return None
    # The corners, the middles of the sides, and the centre.
    lines, columns = np.meshgrid(np.linspace(0, shape[0], 3), np.linspace(0, shape[1], 3))
    x, y = np.reshape(transform, (3, 3))[:2] @ [columns.ravel(), lines.ravel(), np.ones(9)]
    projection = pyproj.Proj(crs.to_wkt())
    scales = projection.get_factors(*projection(x, y, inverse=True)).areal_scale
    if (distortion := np.abs(scales[np.isfinite(scales)] - 1).max(initial=0)) > MOST_DISTORTION:
        warnings.warn(
            f"The map's projection distorts areas by up to {distortion:.0%}, so totals are in pixels only; "
            "for hectares, reproject the scene to UTM or to an equal-area CRS.",
            InputWarning,
            stacklevel=2,
        )
        return None
    return float(abs(transform.determinant) * crs.linear_units_factor[1] ** 2 / 10_000)
