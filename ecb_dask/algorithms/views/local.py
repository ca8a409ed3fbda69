"""With many labels, the nearby ones tell a row's class: a kernel regression for each cell of the labels.

A cell has a bounded number of labels, so the time is linear in them, and each one adds detail.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.views.view import MAX_BASIS, Candidates, View
from ecb_dask.blocks import Lazy, share, task
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.kernels.arrays import Array, Matrix, one_hot
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.kmeans import lloyd
from ecb_dask.kernels.rbf import design_matrix, median_squared_distance
from ecb_dask.models.anchors import Cell, CellNetworks
from ecb_dask.models.labels import Labels
from ecb_dask.models.stored import stored

CELL_LABELS = 1000  # are at home in a cell, on average; as many again join it from the cells around
MOST_MEMBERS = 4 * CELL_LABELS  # a cell's time is cubic in them
PENALTY = 0.03


class Partitioned(NamedTuple):
    labels: Labels
    points: Array
    centres: Array
    cells: Array  # each label's nearest and second nearest


def local_views(labels: Labels, raw: list[tuple[Array, Lazy]], given: Lazy) -> list[Lazy]:
    """Return the lazy local view in a list, which is empty while the kernel view can use every label.

    `raw` has the labelled rows' numbers and values, in parts.
    """
    if len(labels.rows) <= MAX_BASIS:
        return []
    n_cells = len(labels.rows) // CELL_LABELS
    placed = [task("fit-view", _placed, *part, given) for part in raw]
    parts = task("fit-view", _partition, share(labels), placed, n_cells, given)
    cells = [task("fit-view", _fit_cell, parts, number, given) for number in range(n_cells)]
    return [task("fit-view", LocalView.from_cells, parts, cells, given)]


@stored("local-view")
class LocalView(View):
    name = "local"
    supervised = True
    slow = True

    scorer: CellNetworks
    held_out: Array

    @classmethod
    def from_cells(
        cls, parts: Partitioned, fits: list[tuple[Cell, Array, Array]], given: LabelledSet
    ) -> "LocalView":
        n_classes = given.labels.n_classes
        held_out = np.zeros((given.n_judged, n_classes), np.float32)
        for cell, judged, scores in fits:
            held_out[np.ix_(judged, cell.classes)] = scores
        used = [number for number, (cell, _, _) in enumerate(fits) if len(cell.classes)]
        cells = tuple(fits[number][0] for number in used)
        identity = np.eye(n_classes, dtype=np.float32), np.zeros(n_classes, np.float32)
        return cls(CellNetworks(given.anchors, parts.centres[used], cells, parts.points, *identity), held_out)

    def fit(self, given: LabelledSet) -> Candidates:
        return Candidates(self.scorer, self.held_out[:, None], np.ones(1))


def _placed(numbers: Array, raw: Matrix, given: LabelledSet) -> Records:
    """Return the rows that get an answer, and their points, in float16 since a model keeps every one."""
    features, answered = given.inputs.space.scaling.features(raw)
    points, most = given.anchors.place(features[answered]), np.finfo(np.float16).max
    return numbers[answered], np.clip(points, -most, most).astype(np.float16)


def _partition(labels: Labels, placed: list[Records], n_cells: int, given: LabelledSet) -> Partitioned:
    rows, points = join(placed)
    # Uniform seeds follow the labels' density, so the cells are about even.
    sample = points[generator(given.seed, "cells").permutation(len(points))[: 100 * n_cells]].astype("f4")
    centres = lloyd(sample, sample[:n_cells], 4)[1]
    pieces, k = np.array_split(points, n_cells), min(2, len(centres))
    cells = np.concatenate([nearest(piece.astype("f4"), centres, k)[0] for piece in pieces])
    return Partitioned(labels.subset(np.flatnonzero(np.isin(labels.rows, rows))), points, centres, cells)


def _fit_cell(parts: Partitioned, number: int, given: LabelledSet) -> tuple[Cell, Array, Array]:
    """Return the cell's network, the judged labels that are at home in it, and their held-out scores."""
    labels, rng = parts.labels, generator(given.seed, "cell", number)
    judged = np.searchsorted(labels.rows, given.labels.rows[: given.n_judged])
    asked = np.flatnonzero(parts.cells[judged, 0] == number)
    in_order = np.r_[
        judged[asked], *(rng.permutation(np.flatnonzero(cells == number)) for cells in parts.cells.T)
    ]
    members = in_order[np.sort(np.unique(in_order, return_index=True)[1])][:MOST_MEMBERS]
    if not len(members):
        return Cell(members, members, 1.0, np.empty((0, 0), np.float32)), asked, np.empty((0, 0))

    # The judged labels and their groups go last, where a block of the inverse needs only that of the factor.
    groups = members if labels.groups is None else labels.groups[members]
    is_needed = np.isin(groups, groups[: len(asked)])
    n_needed = int(is_needed.sum())
    order = np.argsort(is_needed, kind="stable")
    members, groups, last = members[order], groups[is_needed], slice(len(members) - n_needed, None)
    classes, codes = np.unique(labels.codes[members], return_inverse=True)
    points, targets = parts.points[members] - parts.centres[number], one_hot(codes, len(classes))
    gamma = 1 / median_squared_distance(points, rng)
    kernel = design_matrix(points, points, np.full(len(points), gamma, np.float32)).astype(np.float64)
    kernel[np.diag_indices_from(kernel)] += PENALTY
    factor = scipy.linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False)
    weights = scipy.linalg.cho_solve(factor, targets, check_finite=False)

    # Held out, a group's errors are its weights over its block of the kernel's inverse.
    root = scipy.linalg.solve_triangular(factor[0][last, last], np.eye(n_needed), check_finite=False)
    held_out = targets[last].copy()
    for group in np.unique(groups):
        own = groups == group
        held_out[own] -= np.linalg.solve(root[own] @ root[own].T, weights[last][own])
    return Cell(members, classes, gamma, weights.astype(np.float32)), asked, held_out[: len(asked)]
