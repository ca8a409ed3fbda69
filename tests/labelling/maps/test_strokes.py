"""Which pixels a stroke covers, against shapely's geometry."""

import numpy as np
import pytest
import shapely

from ecb_dask.labelling.maps.strokes import MAX_PIXELS, brushed, enclosed, under_eraser

GRID = (40, 60)
ALL = np.arange(40 * 60)
CENTRES = shapely.points(np.column_stack(np.divmod(ALL, 60)) + 0.5)
PATH = np.array([[5.2, -4.0], [20.7, 30.1], [8.0, 41.3], [45.0, 70.0]])  # It begins and ends off the scene.


@pytest.mark.parametrize("width", [2, 5, 21])
def test_a_brush_covers_the_pixels_within_half_its_width(width):
    rows, step = brushed(PATH, width, GRID)
    distances = shapely.distance(CENTRES, shapely.LineString(PATH))
    assert step == 1
    assert set(ALL[distances < 0.96 * width / 2]) <= set(rows) <= set(ALL[distances <= width / 2 + 1e-9])


def test_the_thinnest_brush_takes_the_pixel_that_was_clicked_even_at_its_corner():
    assert brushed(np.array([[3.99, 7.01]]), 1, GRID)[0].tolist() == [3 * 60 + 7]


def test_a_polygon_covers_the_pixels_whose_centres_it_holds():
    corners = np.array([[-3, 10.2], [30.4, -8], [18.3, 25.1], [44, 66]])
    rows, step = enclosed(corners, GRID)
    assert step == 1
    assert rows.tolist() == ALL[shapely.contains(shapely.Polygon(corners), CENTRES)].tolist()


def test_strokes_beside_the_scene_cover_nothing():
    assert not len(brushed(np.array([[5, 70.0], [30, 70]]), 5, GRID)[0])
    assert not len(enclosed(np.array([[5, 70.0], [30, 70], [9, 90]]), GRID)[0])


def test_huge_strokes_are_thinned_evenly():
    grid, corners = (50_000, 50_000), np.array([[0, 0], [0, 50_000], [50_000, 0.0]])
    for rows, step in (enclosed(corners, grid), brushed(corners[1:], 51, grid)):
        assert step > 1
        assert MAX_PIXELS / 4 < len(rows) < 1.2 * MAX_PIXELS
        assert np.ptp(rows // 50_000) > 49_000


def test_the_eraser_takes_all_that_the_same_brush_gave_and_no_more():
    erased = under_eraser(ALL, PATH, 5, GRID)
    assert set(brushed(PATH, 5, GRID)[0]) <= set(erased)
    assert erased.tolist() == ALL[shapely.distance(CENTRES, shapely.LineString(PATH)) <= 2.5].tolist()
