import numpy as np
import pytest

from ecb_dask.labelling.maps.bands import brightness, caption, contrast_limits, shown_bands

SENTINEL = "B1 B2 B3 B4 B5 B6 B7 B8 B8A B9 B11 B12"


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (SENTINEL, "B4 B3 B2"),
        ("B02 B03 B04 B08", "B04 B03 B02"),
        ("B1 B2 B3 B4 B5 B7", "B3 B2 B1"),
        ("LE07_SR_B1 LE07_SR_B2 LE07_SR_B3 LE07_SR_B4", "LE07_SR_B3 LE07_SR_B2 LE07_SR_B1"),
        ("LC08_SR_B1 LC08_SR_B2 LC08_SR_B3 LC08_SR_B4", "LC08_SR_B4 LC08_SR_B3 LC08_SR_B2"),
        ("red_edge nir Blue Green Red", "Red Green Blue"),
        ("red/0 red/1 green/0 green/1 blue/0 blue/1", "red/0 green/0 blue/0"),
    ],
)
def test_true_colour_follows_the_sensor(names, shown):
    bands, said = shown_bands(names.split())
    assert [names.split()[band] for band in bands] == shown.split()
    assert said.startswith("True colour")


@pytest.mark.parametrize("names", ["B1 B2 B3 B4 B5 B6 B7", "1 2 3", "VV VH", "B8 B11 B12"])
def test_unknown_bands_are_never_called_true_colour(names):
    assert "false colour" in shown_bands(names.split())[1]


def test_other_choices_are_said():
    assert caption(SENTINEL.split(), [7, 3, 2]) == "False colour: B8, B4, B3 as red, green, blue"
    assert shown_bands(["ndvi"]) == ([0, 0, 0], "Grey: ndvi")


def test_flat_and_empty_bands_are_shown_without_a_warning(recwarn):
    values = np.column_stack([np.arange(101.0), np.full(101, 7), np.full(101, np.nan)])
    shown = brightness(values, contrast_limits(values))
    np.testing.assert_array_equal(shown[[0, -1]], [[0, 0, np.nan], [1, 0, np.nan]])
    assert not recwarn
