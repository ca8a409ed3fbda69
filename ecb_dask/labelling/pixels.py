"""Pictures of single pixels in their surroundings, for their cards."""

import numpy as np

from ecb_dask.blocks import Executor
from ecb_dask.io.data.readers import Dataset
from ecb_dask.kernels.arrays import Array
from ecb_dask.labelling.maps.bands import band_names, brightness, contrast_limits, shown_bands
from ecb_dask.labelling.maps.subsets import Sample, Window, read_bands
from ecb_dask.labelling.pictures import Picture, image_url

RADIUS = 20  # pixels
CONTRAST_PIXELS = 100_000


class PixelPictures:
    """Draws every pixel of a scene with the same bands and contrast, so that colours can be compared."""

    def __init__(self, dataset: Dataset, executor: Executor) -> None:
        assert dataset.grid is not None
        self.rows, self.grid, self.executor = dataset.rows, dataset.grid, executor
        self.bands, self.caption = shown_bands(band_names(dataset.rows))
        whole = Window.whole(self.grid.shape, CONTRAST_PIXELS)
        self.limits = contrast_limits(read_bands(self.rows, whole, self.bands, executor))

    def around(self, rows: Array) -> list[Picture]:
        """Draw a square around each of these pixels, with north at the top."""
        (height, width), steps = self.grid.shape, np.arange(-RADIUS, RADIUS + 1)
        lines = (rows // width)[:, None, None] + (-steps if self.grid.is_south_up else steps)[:, None]
        columns = (rows % width)[:, None, None] + steps
        inside = (lines >= 0) & (lines < height) & (columns >= 0) & (columns < width)
        wanted, places = np.unique((lines * width + columns)[inside], return_inverse=True)
        squares = np.full((*inside.shape, 3), np.nan, np.float32)
        squares[inside] = read_bands(self.rows, Sample(wanted), self.bands, self.executor)[places]
        urls = map(image_url, brightness(squares, self.limits))
        return [Picture(self.caption, url, is_marked=True) for url in urls]
