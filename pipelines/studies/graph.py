"""Huang and Kecman's comparison of CM, GRFM, GCM, GGRFM and LDS, with and without normalisation.

It calls the estimators' parts, so that all splits and folds share each embedding and factorisation.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common.datasets import Data, load
from ecb_dask.blocks import Executor
from ecb_dask.classic.pairs import pairwise
from ecb_dask.classic.paths import path_embedding
from ecb_dask.classic.propagation import HARMONIC_ALPHA, Diffusion, affinity, class_probabilities
from ecb_dask.classic.tsvm import TransductiveSVM, class_scores, one_against_rest
from ecb_dask.kernels.arrays import Array, Matrix
from pipelines.studies.fits import fit_grid, official_splits
from pipelines.studies.lab import Jobs, Lab, Record
from pipelines.studies.published import published
from pipelines.studies.tables import DEFAULT, comparison, markdown
from pipelines.studies.tuning import HINDSIGHT, label_folds, tuned

SETS = ("coil20", "g50c", "g10n", "text1", "uspst")
METHODS = ("CM", "GRFM", "GCM", "GGRFM", "LDS", DEFAULT)
UNUSED = ("labels",)
THIN = {"rho": (0, 1, 4, 16), "k": (10, 100), "width": (0.12, 0.18, 0.25, 2), "C": (10, 100), "folds": 3}
FULL = {
    "rho": (0, 1, 2, 4, 8, 16),
    "k": (10, 100),
    "width": (0.08, 0.12, 0.18, 0.25, 0.5, 1, 2),
    "C": (1, 10, 100, 1000),
    "folds": 5,
}
ALPHA, DELTA = 0.99, 0.1


def run(lab: Lab, executor: Executor) -> None:
    methods, jobs = lab.methods or METHODS, Jobs()
    for name in lab.sets or SETS:
        for rho in (FULL if lab.full else THIN)["rho"]:
            jobs.add(_embedded_fits, lab, name, rho, methods)
        if DEFAULT in methods:
            jobs.add(fit_grid, lab, name, DEFAULT, [{}], partial(official_splits, count=lab.splits), 0)
    records = jobs.run(executor)
    records = records.sort_values("method", key=lambda names: names.map(METHODS.index), kind="stable")
    text = "## Error %\n\n" + comparison(records, published("graph"))
    if "normalize" in records:
        text += "\n## Error % with hindsight, without / with normalisation\n\n" + _by_normalisation(records)
    lab.publish("graph", records, text)


def _embedded_fits(lab: Lab, name: str, rho: float, methods: tuple[str, ...]) -> list[Record]:
    data, grid = load(lab.data, name), FULL if lab.full else THIN
    splits = _Splits(data, lab.splits, grid["folds"])
    embedding = cache(partial(path_embedding, data.X, rho, DELTA))
    distances = cache(lambda: pairwise(embedding() if rho else data.X))

    def propagate(method: str, k: int, width: float) -> list[Record]:
        return list(_propagate(method, affinity(distances(), k, width), splits))

    def separate(C: float) -> list[Record]:
        return list(splits.judge(_separate(embedding(), C, splits)))

    work = {("LDS", f"C={C}"): partial(separate, C) for C in grid["C"]}
    for method, k, width in product(("GCM", "GGRFM") if rho else ("CM", "GRFM"), grid["k"], grid["width"]):
        work[method, f"n_neighbors={k} width={width}"] = partial(propagate, method, k, width)
    records = []
    for (method, setting), solve in work.items():
        if method in methods:
            for found in lab.remember(name, (method, rho, setting, lab.splits, grid["folds"]), solve):
                words = f"rho={rho} {setting}" + " normalize" * found.get("normalize", False)
                records.append({"data": name, "method": method, "setting": words, **found})
    return records


class _Splits:
    """Every set of labelled rows that is fitted: each split's own, followed by those of its folds."""

    def __init__(self, data: Data, n_splits: int | None, n_folds: int) -> None:
        self.y, self.n_classes = data.y, int(data.y.max()) + 1
        self.splits = np.sort(data.splits[max(data.splits)][:n_splits])
        self.folds = [label_folds(rows, data.y, n_folds) for rows in self.splits]
        self.labelled = [
            kept
            for rows, folds in zip(self.splits, self.folds, strict=True)
            for kept, _ in [(rows, 0), *folds]
        ]

    def judge(self, scores: list[Array]) -> Iterator[Record]:
        wrong = (part.argmax(axis=1) != self.y for part in scores)
        for split, (rows, folds) in enumerate(zip(self.splits, self.folds, strict=True)):
            error = float(np.delete(next(wrong), rows).mean())
            yield {
                "split": split,
                "error": error,
                "mistakes": int(sum(next(wrong)[held].sum() for _, held in folds)),
            }


def _propagate(method: str, weights: Array, splits: _Splits) -> Iterator[Record]:
    harmonic = method.endswith("GRFM")
    diffusion = Diffusion(weights, HARMONIC_ALPHA if harmonic else ALPHA, np.unique(splits.splits))
    spread = diffusion.harmonic if harmonic else diffusion.consistent
    scores = [spread(rows, np.eye(splits.n_classes)[splits.y[rows]]) for rows in splits.labelled]
    for normalize in (False, True):
        for record in splits.judge([class_probabilities(part, normalize) for part in scores]):
            yield {**record, "normalize": normalize}


def _separate(points: Matrix, C: float, splits: _Splits) -> list[Array]:
    signs = [
        one_against_rest(len(points), rows, splits.y[rows], splits.n_classes) for rows in splits.labelled
    ]
    outputs = TransductiveSVM(points, np.hstack(signs), C).solve()
    return [class_scores(part) for part in np.hsplit(outputs, len(signs))]


def _by_normalisation(records: pd.DataFrame) -> str:
    plain, normalised = (tuned(records[records.normalize.eq(flag)]) for flag in (False, True))
    rows = [
        [
            method,
            *(
                f"{a:.1f} / {b:.1f}"
                for a, b in zip(plain[method, HINDSIGHT], normalised[method, HINDSIGHT], strict=True)
            ),
        ]
        for method in METHODS
        if method in plain
    ]
    return markdown(["method", *plain.index], rows)
