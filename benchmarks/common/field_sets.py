"""Cells, embeddings, land cover, sensors and tables, and the ways in which people label them.

The folder has a `KIND_NAME.npz` for each set. A scene has `cube` (lines × columns × bands) and `truth`
(lines × columns, -1 where the class is not known). Any other set has `X` and `y`, and may have each row's
`batch` with the `reference` batch, which is the one that gets labels in a transfer. Of over three batches,
each draw labels another.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

MANY_CLASSES = 20
TRANSFER_LABELS = 500
PATCHES, PATCH_PIXELS, PATCH_CLEARANCE = 2, 5, 8


@dataclass(frozen=True, eq=False)
class UserSet:
    name: str
    X: np.ndarray
    truth: np.ndarray
    grid: tuple[int, int] | None = None
    batch: np.ndarray | None = None
    reference: int | None = None

    @classmethod
    def read(cls, path: Path) -> "UserSet":
        stored = dict(np.load(path))
        if (cube := stored.get("cube")) is not None:
            pixels = np.float32(cube.reshape(-1, cube.shape[-1]))
            return cls(path.stem, pixels, np.int64(stored["truth"].ravel()), grid=cube.shape[:2])
        batches = {name: stored.get(name) for name in ("batch", "reference")}
        return cls(path.stem, np.float32(stored["X"]), np.int64(stored["y"]), **batches)

    @property
    def as_given(self) -> np.ndarray | xr.DataArray:
        """The X that a user would fit: for a scene, the cube."""
        if self.grid is None:
            return self.X
        return xr.DataArray(self.X.reshape(*self.grid, -1), dims=["y", "x", "band"])

    @property
    def sizes(self) -> np.ndarray:
        """The rows of each class."""
        return np.bincount(self.truth[self.truth >= 0])

    @property
    def has_many_classes(self) -> bool:
        return len(self.sizes) > MANY_CLASSES

    @property
    def designs(self) -> list[str]:
        names = ["equal2", "equal5"] if self.has_many_classes else ["random100", "equal5"]
        if self.grid is not None:
            names = ["random100", "equal10", "patches"]
        return names if self.batch is None else [*names, "transfer"]

    def rows_by_class(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.truth == code) for code in range(len(self.sizes))]


class Labelling(NamedTuple):
    rows: np.ndarray
    scored: np.ndarray  # the rows on which errors are counted
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, data: UserSet, rows: np.ndarray) -> "Labelling":
        """Scored on every other row whose class is known."""
        return cls(rows, np.setdiff1d(np.flatnonzero(data.truth >= 0), rows))


def label(data: UserSet, design: str, seed: int) -> Labelling:
    """`randomN` is N rows, and `equalN` N of each class but never over half of it."""
    rng = np.random.default_rng(seed)
    match re.split(r"(\d+)", design):
        case ["random", count, _]:
            return Labelling.of(data, rng.permutation(np.flatnonzero(data.truth >= 0))[: int(count)])
        case ["equal", count, _]:
            shuffled = map(rng.permutation, data.rows_by_class())
            return Labelling.of(data, np.hstack([own[: min(int(count), own.size // 2)] for own in shuffled]))
        case ["transfer"]:
            batches = np.unique(data.batch)
            at_home = data.batch == (batches[seed] if len(batches) > 3 else data.reference)
            rows = rng.permutation(np.flatnonzero(at_home))[:TRANSFER_LABELS]
            return Labelling(rows, np.flatnonzero(~at_home))
        case ["patches"]:
            return _brush_strokes(data, rng)
    raise ValueError(f"there is no design {design}")


def _brush_strokes(data: UserSet, rng: np.random.Generator) -> Labelling:
    """A few small patches of each class. Pixels close to one are too easy, and are not scored."""
    places = np.indices(data.grid).reshape(2, -1).T
    strokes = np.full(len(places), -1)
    for own in data.rows_by_class():
        for middle in rng.choice(own, PATCHES, replace=False):
            squared = np.square(places[own] - places[middle]).sum(axis=1)
            strokes[own[squared.argsort(stable=True)[:PATCH_PIXELS]]] = middle
    rows = np.flatnonzero(strokes >= 0)
    clear = KDTree(places[rows]).query(places)[0] > PATCH_CLEARANCE
    return Labelling(rows, np.flatnonzero(clear & (data.truth >= 0)), strokes)


def withheld_classes(data: UserSet, seed: int) -> np.ndarray:
    """Those that get no label: a tenth of many classes, or else in turn one with 1 to 20% of the rows."""
    n_classes, shares = len(data.sizes), data.sizes / data.sizes.sum()
    if data.has_many_classes:
        return np.random.default_rng(seed).permutation(n_classes)[: n_classes // 10]
    eligible = np.flatnonzero((shares > 0.01) & (shares < 0.2) & (n_classes > 4))
    return np.roll(np.random.default_rng(0).permutation(eligible), -seed)[:1]
