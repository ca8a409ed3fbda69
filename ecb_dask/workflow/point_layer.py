"""Writes pixels to label as a GeoPackage of points, which `--labels` and `--truth` read back."""

import io

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import require
from ecb_dask.workflow.identifiers import Columns


class PointLayer:
    """Places an image's rows on a map. Data with no coordinates is refused at once."""

    def __init__(self, dataset: Dataset) -> None:
        self.pyogrio, self.shapely, grid = require("pyogrio"), require("shapely"), dataset.grid
        if grid is None or (placement := grid.placement())[1] is None:
            raise InputError(f"the rows of {dataset.path} have no place on a map; end --out in .csv")
        (self.crs, self.transform), self.width = placement, grid.shape[1]

    def encode(self, table: Columns, name: str) -> bytes:
        """Return a layer with a point at each pixel's centre, and the table's columns as its fields."""
        lines, columns = np.divmod(table["row"], self.width)
        x, y = np.reshape(self.transform, (3, 3))[:2] @ [columns + 0.5, lines + 0.5, np.ones(len(lines))]
        fields = {field: cells for field, cells in table.items() if not field.startswith("pixel ")}
        self.pyogrio.raw.write(
            file := io.BytesIO(),
            self.shapely.to_wkb(self.shapely.points(x, y)),
            [np.array(cells, int if field == "row" else object) for field, cells in fields.items()],
            list(fields),
            layer=name,
            driver="GPKG",
            geometry_type="Point",
            crs=self.crs.to_wkt() if self.crs else None,
            dataset_options={"VERSION": "1.2"},  # an older QGIS warns of later ones
        )
        return file.getvalue()
