"""The `audit` column, in which each line of a table carries the design: v1-s300-0-3f9a2c1b-6be01d44a7c2.

Its parts are the format's version; s (stratified) or r (random) and the sample's size; the seed; the digest
of the answers; and the row's weight. The weight is masked by the row's number, since equal weights would
show which rows have the same answer, and so that a tag which has slipped to another line is noticed.

Version 1 also fixes `population.py`'s levels and digest and `design.py`'s draw, which scoring makes again.
"""

import re
from typing import NamedTuple

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.values import some
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.draws import keyed_integers

COLUMN = "audit"
VERSION = 1
TAG = re.compile(r"v1-([sr])([1-9]\d{0,17})-(\d{1,20})-([0-9a-f]{8})-([0-9a-f]{12})")
ANY_VERSION = re.compile(r"v(\d+)-[a-z]\d")
MASK_BITS = 48  # a float32, and 16 zeros as a check


class Draw(NamedTuple):
    """All that is needed to draw an audit's rows again."""

    stratified: bool
    n: int
    seed: int
    digest: int

    @property
    def name(self) -> str:
        return f"v{VERSION}-{'s' if self.stratified else 'r'}{self.n}-{self.seed}-{self.digest:08x}"

    @classmethod
    def named(cls, name: str) -> "Draw":
        _, size, seed, digest = name.split("-")
        return cls(size[0] == "s", int(size[1:]), int(seed), int(digest, 16))

    def masks(self, rows: Array) -> Array:
        return keyed_integers(0, self.name, rows) % 2**MASK_BITS


def write_tags(draw: Draw, rows: Array, weights: Array) -> list[str]:
    """Return the `audit` cell of each drawn row."""
    masked = weights.astype(np.float32).view(np.uint32) ^ draw.masks(rows)
    return [f"{draw.name}-{value:012x}" for value in masked.tolist()]


def is_tag(cell: object) -> bool:
    """Tell whether a cell is one of ours, since a column of the user's may be called `audit` too."""
    return isinstance(cell, str) and ANY_VERSION.match(cell.strip()) is not None


def read_tags(tags: Array, rows: Array, source: str) -> tuple[Draw, Array]:
    """Return the draw that the cells name, and each row's weight. Changed or mixed cells are refused."""
    draws, masked = set(), []
    for tag in tags:
        if not (parts := TAG.fullmatch(tag.strip())):
            cause = (
                "has been changed; restore it" if tag.strip().startswith("v1-") else "needs a later ecb-dask"
            )
            raise InputError(f"In {source}, the {COLUMN} cell {tag!r} {cause}.")
        draws.add(Draw(parts[1] == "s", int(parts[2]), int(parts[3]), int(parts[4], 16)))
        masked.append(int(parts[5], 16))
    if len(draws) > 1:
        names = sorted(draw.name for draw in draws)
        raise InputError(f"{source} mixes several audits ({some(names)}); give one at a time.")
    draw = draws.pop()
    bits = np.array(masked) ^ draw.masks(rows)
    if len(slipped := rows[bits >= 2**32]):
        raise InputError(
            f"In {source}, the {COLUMN} cell of row {slipped[0]} belongs to another row. Was one column "
            "sorted without the others, or the data reordered? Restore the table, or draw a new audit."
        )
    return draw, bits.astype(np.uint32).view(np.float32).astype(np.float64)
