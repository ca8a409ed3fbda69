"""From blocks of an image's pixels to overlapping tiles, and back. A task holds one tile or one block."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ecb_dask.blocks.tasks import Lazy, task
from ecb_dask.kernels.arrays import Array

TILE_VALUES = 2**22
TILE_LINES = 128  # with fewer, much of the work would be on the overlap; with more, many blocks would wait


class Box(NamedTuple):
    """Lines `top:bottom` and columns `left:right` of an image of the shape `grid`."""

    top: int
    bottom: int
    left: int
    right: int
    grid: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def grown(self, margin: int) -> "Box":
        lines = max(self.top - margin, 0), min(self.bottom + margin, self.grid[0])
        columns = max(self.left - margin, 0), min(self.right + margin, self.grid[1])
        return Box(*lines, *columns, self.grid)

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Return where this box lies in an array that holds `outer`."""
        lines = slice(self.top - outer.top, self.bottom - outer.top)
        return lines, slice(self.left - outer.left, self.right - outer.left)

    def holds(self, rows: Array) -> Array:
        lines, columns = np.divmod(rows, self.grid[1])
        return (self.top <= lines) & (lines < self.bottom) & (self.left <= columns) & (columns < self.right)

    def pixels_before(self, row: int) -> int:
        """Count the box's pixels that come before the image's pixel `row`, line by line."""
        line, column = divmod(row, self.grid[1])
        height, width = self.shape
        count = (line - self.top) * width + min(max(column - self.left, 0), width)
        return min(max(count, 0), height * width)


@dataclass(frozen=True)
class Tiling:
    """Cuts an image into tiles. A block is pixels × channels, line by line, and so is a tile's result."""

    grid: tuple[int, int]
    bounds: Array  # of the blocks
    lines: int
    columns: int

    @classmethod
    def of(cls, grid: tuple[int, int], bounds: Array, n_channels: int) -> "Tiling":
        """Choose the size of the tiles, from the shapes alone."""
        n_pixels, width = TILE_VALUES // n_channels, grid[1]
        n_across = -(-width // max(n_pixels // TILE_LINES, TILE_LINES))
        return cls(grid, bounds, max(n_pixels // width, TILE_LINES), -(-width // n_across))

    def tiles(self, blocks: Iterable[int]) -> list[Box]:
        """Return the tiles that cover these blocks, less any top and bottom lines that no block has."""
        height, width = self.grid
        wanted = np.zeros(height, bool)
        for number in blocks:
            wanted[self.bounds[number] // width : -(-self.bounds[number + 1] // width)] = True
        boxes = []
        for top in range(0, height, self.lines):
            if lines := (top + np.flatnonzero(wanted[top : top + self.lines])).tolist():
                edges = pairwise([*range(0, width, self.columns), width])
                boxes += [Box(lines[0], lines[-1] + 1, left, right, self.grid) for left, right in edges]
        return boxes

    def blocks_under(self, box: Box) -> list[int]:
        width = self.grid[1]
        first, last = np.searchsorted(self.bounds, [box.top * width, box.bottom * width - 1], "right") - 1
        return [number for number in range(first, last + 1) if self._span(box, number)]

    def pieces(self, name: str, box: Box, blocks: Mapping[int, Lazy]) -> list[Lazy]:
        """Return tasks that cut a box's pixels out of the blocks, for `as_image` to join."""
        return [task(name, _cut, blocks[i], int(self.bounds[i]), box) for i in self.blocks_under(box)]

    def reassemble(self, name: str, tiles: Mapping[Box, Lazy], blocks: Iterable[int]) -> list[Lazy]:
        """Return tasks that put the blocks together from the tiles that cover them."""
        boxes: dict[int, list[Box]] = {number: [] for number in blocks}
        for box in tiles:
            for number in boxes.keys() & self.blocks_under(box):
                boxes[number].append(box)
        joined = []
        for number, covering in boxes.items():
            pieces = [task(name, _part, tiles[box], self._span(box, number)) for box in covering]
            joined.append(task(name, _join, pieces, covering, *self.bounds[number : number + 2].tolist()))
        return joined

    def _span(self, box: Box, block: int) -> range:
        return range(*map(box.pixels_before, self.bounds[block : block + 2].tolist()))


def as_image(pieces: list[Array], box: Box) -> Array:
    """Join the pieces of a box into an array of channels × lines × columns."""
    image = np.empty((pieces[0].shape[1], *box.shape), pieces[0].dtype)
    np.concatenate([piece.T for piece in pieces], axis=1, out=image.reshape(len(image), -1))
    return image


def _cut(block: Array, first_row: int, box: Box) -> Array:
    return block[box.holds(first_row + np.arange(len(block)))]


def _part(pixels: Array, span: range) -> Array:
    return pixels[span.start : span.stop].copy()  # a view would keep the whole tile alive


def _join(pieces: list[Array], boxes: list[Box], start: int, stop: int) -> Array:
    block, rows = np.empty((stop - start, pieces[0].shape[1]), pieces[0].dtype), np.arange(start, stop)
    for piece, box in zip(pieces, boxes, strict=True):
        block[box.holds(rows)] = piece
    return block
