import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ecb_dask.blocks import Executor, share, task
from ecb_dask.blocks.tiles import TILE_VALUES, Tiling, as_image

SIDES = st.integers(1, 12)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.tuples(SIDES, SIDES), st.integers(5, 40), st.integers(3, 12), st.integers(3, 12), st.data())
def test_tiles_hold_their_margins_and_give_back_the_blocks(grid, step, lines, columns, data):
    pixels = np.arange(2 * grid[0] * grid[1]).reshape(-1, 2)
    bounds, image = np.r_[0 : len(pixels) : step, len(pixels)], pixels.T.reshape(2, *grid)
    blocks = np.split(pixels, bounds[1:-1])
    wanted = sorted(data.draw(st.sets(st.integers(0, len(blocks) - 1), min_size=1)))
    tiling, lazy = Tiling(grid, bounds, lines, columns), dict(enumerate(map(share, blocks)))

    def inside(pieces, box):
        window = box.grown(2)
        tile = as_image(pieces, window)
        np.testing.assert_array_equal(tile, image[:, window.top : window.bottom, window.left : window.right])
        return tile[:, *box.within(window)].reshape(2, -1).T

    tiles = {
        box: task("tile", inside, tiling.pieces("tile", box.grown(2), lazy), box)
        for box in tiling.tiles(wanted)
    }
    for number, block in zip(
        wanted, Executor().compute(tiling.reassemble("untile", tiles, wanted)), strict=True
    ):
        np.testing.assert_array_equal(block, blocks[number])


def test_a_tile_does_not_grow_with_the_image():
    for grid in [(5000, 5000), (200, 1_000_000), (1_000_000, 200)]:
        tiling = Tiling.of(grid, np.array([0, grid[0] * grid[1]]), n_channels=14)
        assert TILE_VALUES / 2 < 14 * tiling.lines * tiling.columns <= TILE_VALUES
