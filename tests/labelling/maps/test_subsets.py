import numpy as np
import rasterio

from ecb_dask.blocks import Executor, Rows, Source
from ecb_dask.io.data.readers import open_data
from ecb_dask.io.labels.weak import read_weak
from ecb_dask.labelling.maps import subsets
from ecb_dask.labelling.maps.scene_layers import composite, marks
from ecb_dask.labelling.maps.subsets import Sample, View, Window, read_bands, subset_of

GRID = (5000, 4000)


class Coordinates(Source):
    """A scene whose bands are each pixel's line and column. It notes what is read."""

    n_rows, n_features = GRID[0] * GRID[1], 2

    def __init__(self):
        self.lines = set()

    def read(self, start, stop):
        self.lines |= {start // GRID[1], (stop - 1) // GRID[1]}
        return np.column_stack(np.divmod(np.arange(start, stop), GRID[1])).astype(np.float32)


def test_only_the_lines_in_view_are_read_and_each_pixel_is_drawn_in_its_place():
    source = Coordinates()
    window = Window.around(View(3000, 3100, 500, 700), GRID, 2**20)
    limits = np.array([[3049, 599], [3050, 600]])  # bright from line 3,050 down, and from column 600 on
    drawn = composite(
        Rows.from_source(source, grid=GRID), Executor(), window, (0, 1, 1), limits[:, [0, 1, 1]]
    )
    assert 2950 < min(source.lines) < max(source.lines) < 3150

    [pixels], [x], [y] = (drawn.image[name] for name in ("image", "x", "y"))
    red, green, *_ = np.moveaxis(pixels[..., None].view(np.uint8), 2, 0)
    assert y + np.flatnonzero(red[:, 0]).min() == 3050
    assert x + np.flatnonzero(green[0]).min() == 600


def test_a_raster_s_window_has_its_pixels_and_from_afar_its_overview(tmp_path, monkeypatch):
    monkeypatch.setattr(subsets, "STRIP_VALUES", 1)
    values = np.arange(3 * 64 * 48, dtype="int16").reshape(3, 64, 48)
    profile = {"count": 3, "dtype": "int16", "nodata": 500, "tiled": True, "blockxsize": 16, "blockysize": 16}
    path, transform = str(tmp_path / "scene.tif"), rasterio.Affine(10, 0, 0, 0, -10, 0)
    with rasterio.open(path, "w", "GTiff", 48, 64, **profile, transform=transform) as file:
        file.write(0 * values)
        file.build_overviews([4])  # They stay 0, and so tell where a value was read.
    with rasterio.open(path, "r+") as file:
        file.write(values)
    rows = open_data(path, ["3", "1"]).rows
    near, far = Window(range(7, 50), range(5, 30), (64, 48)), Window.whole((64, 48), 192)
    expected = np.where(values == 500, np.nan, values).reshape(3, -1).T[near.rows][:, [0, 2, 0]]
    np.testing.assert_array_equal(read_bands(rows, near, [1, 0, 1], Executor()), expected)
    np.testing.assert_array_equal(read_bands(rows, far, [1, 0, 1], Executor()), np.zeros((192, 3)))


def test_a_window_is_kept_for_a_small_pan_and_replaced_for_a_large_one_or_a_zoom():
    window = Window.around(View(1000, 3000, 1000, 3000), GRID, 10**6)
    assert window.step == 3
    assert window.following(View(1100, 3100, 950, 2950), 10**6) is window
    assert window.following(View(2000, 4000, 1000, 3000), 10**6).lines.stop >= 4000
    assert window.following(View(1000, 1500, 1000, 1500), 10**6).step == 1
    assert len(window.following(View(-900, -800, 9000, 9100), 10**6).rows) > 0  # panned off the scene


def test_a_label_shows_from_afar_even_if_its_pixel_is_left_out():
    window = Window.whole(GRID, 10_000)
    lone, pair = 101 * GRID[1] + 203, [7, 8]
    drawn = marks(window, dict.fromkeys([lone, *pair], "a"), {"a": "#ff0000"})
    assert lone not in window.rows
    assert np.argwhere(drawn.image["image"][0]).tolist() == [[0, 0], [2, 4]]
    assert (drawn.dots["x"].tolist(), drawn.dots["y"].tolist()) == ([203.5], [101.5])


def test_a_sample_keeps_its_own_rows_weak_labels():
    X, sample = np.arange(20_000.0)[:, None], Sample(np.array([3, 4500, 4501, 19_999]))
    given = np.empty(0, np.int64), np.empty(0, np.int64), None
    rows, _ = read_weak({"rule": np.arange(20_000) % 3}, [], Rows.from_matrix(X), given, Executor())
    subset = subset_of(rows, sample)
    [values], [votes] = Executor().compute(subset.as_blocks()), Executor().compute([subset.weak.votes(0, 4)])
    assert values.ravel().tolist() == sample.rows.tolist()
    assert rows.weak.classes[votes.indices].tolist() == (sample.rows % 3).tolist()
