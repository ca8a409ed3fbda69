"""A scene with polygons of known classes: learn from a few of each class, and score on the other polygons.

python benchmarks/polygons.py scene.tif polygons.geojson [--column class] [--seeds 3]

The polygons must have the scene's CRS. No groups are given, as with labels that come as a raster.
"""

import json
from pathlib import Path

import numpy as np
import rasterio
import xarray as xr
from measure import parser, table
from rasterio.features import rasterize

from ecb_dask import ECBClassifier


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("scene", type=Path)
    flags.add_argument("polygons", type=Path)
    flags.add_argument("--column", default="class")
    flags.add_argument("--seeds", type=int, default=3)
    flags.add_argument("--first-seed", type=int, default=0)
    args = flags.parse_args()

    polygons = json.loads(args.polygons.read_text())["features"]
    codes = np.unique([polygon["properties"][args.column] for polygon in polygons], return_inverse=True)[1]
    with rasterio.open(args.scene) as scene:
        cube = xr.DataArray(scene.read(masked=True).astype("f4").filled(np.nan), dims=["band", "y", "x"])
        shapes = [(polygon["geometry"], number) for number, polygon in enumerate(polygons)]
        owners = rasterize(shapes, scene.shape, fill=-1, transform=scene.transform, dtype="int32").ravel()
    truth = np.where(owners < 0, -1, codes[owners])

    def figures(n_polygons: int, spatial: str | bool, seed: int) -> list[float]:
        rng = np.random.default_rng(seed)
        given = [rng.permutation(np.flatnonzero(codes == code))[:n_polygons] for code in np.unique(codes)]
        y = np.where(np.isin(owners, np.concatenate(given)), truth, -1)
        model = ECBClassifier(spatial=spatial, missing="skip", random_state=0).fit(cube, y)
        error = np.mean((model.transduction_ != truth)[(truth >= 0) & (y < 0)])
        low, high = model.error_interval_
        return [error, model.estimated_error_, low <= error <= high, high - low]

    def lines():
        seeds = range(args.first_seed, args.first_seed + args.seeds)
        for n_polygons in (1, 2):
            for spatial in (False, "auto"):
                draws = [figures(n_polygons, spatial, seed) for seed in seeds]
                yield [n_polygons, str(spatial), *100 * np.mean(draws, axis=0)]

    table(["polygons a class", "spatial", "error %", "estimate %", "held %", "width %"], lines())


if __name__ == "__main__":
    main()
