"""How often an audit's intervals hold the truth, and `--max-error` keeps its promise.

    python -m benchmarks audits --data FOLDER [--sets cells_cbmc land_pines] [--audits 500]

The folder is that of `fields`. Each set is fitted once, and its audits are drawn and scored on arrays, with
the product's own functions. All figures are in %:

error ... confusion  how often the 90% intervals of that figure hold the truth
promise              how often the answers that `--max-error 0.05` keeps have at most that error
kept, allowed        the share of the answers that it keeps, and the most that it could
width, wilson        the width of the class totals' intervals, against a uniform sample's exact or Wilson's
"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from benchmarks.common.datasets import add_data_folder, hide
from benchmarks.common.field_sets import UserSet
from benchmarks.common.measure import table
from ecb_dask import ECBClassifier
from ecb_dask.review.audit.design import Design
from ecb_dask.review.audit.estimates import Interval, estimate
from ecb_dask.review.audit.population import FITTED, Answers, Population
from ecb_dask.review.audit.threshold import safe_threshold

SETS = (
    "cells_cbmc",
    "cells_baron",
    "cells_hipc",
    "embeddings_banking77",
    "embeddings_smsspam",
    "land_pines",
)
LABELS, LABELS_A_CLASS = 100, 5  # drawn at random: the first, or the second for each class if that is more
MAX_ERROR = 0.05
COVERAGE = ("error", "precision", "recall", "total", "confusion")
COLUMNS = (*COVERAGE, "promise", "kept", "allowed", "width", "wilson")


class Fitted:
    """One fit's answers beside the truth. Rows with no known truth are not audited."""

    def __init__(self, path: Path, seed: int) -> None:
        data = UserSet.read(path)
        y = data.truth
        self.n_classes = y.max() + 1
        n_labels = LABELS if self.n_classes <= 20 else LABELS_A_CLASS * self.n_classes
        labelled = np.random.default_rng(seed).permutation(np.flatnonzero(y >= 0))[:n_labels]
        model = ECBClassifier(random_state=seed).fit(data.as_given, hide(y, labelled))
        proba = np.asarray(model.label_distributions_).reshape(len(y), -1)
        codes = np.where(y >= 0, model.classes_[proba.argmax(axis=1)], FITTED)
        self.answers = Answers.of(0, codes, proba.max(axis=1), labelled)
        self.population, self.truth = Population.of(self.answers, self.n_classes), y

        free = self.answers.codes >= 0
        self.matrix = np.zeros((self.n_classes, self.n_classes))
        np.add.at(self.matrix, (codes[free], y[free]), 1)
        surest_first = np.argsort(-proba.max(axis=1)[free], kind="stable")
        wrong = (codes != y)[free][surest_first]
        self.error_of_surest = np.append(0, np.cumsum(wrong) / np.arange(1, len(wrong) + 1))


def held(interval: Interval, truth: np.ndarray) -> list[bool]:
    inside = (interval.low - 1e-9 <= truth) & (truth <= interval.high + 1e-9)
    return np.atleast_1d(inside)[~np.isnan(np.atleast_1d(truth))].tolist()


def count_widths(n: int, n_rows: int, method: str) -> np.ndarray:
    """The width, as a share, of the 90% interval from each possible count among n random rows."""
    intervals = [binomtest(count, n).proportion_ci(0.9, method) for count in range(n + 1)]
    return np.array([high - low for low, high in intervals]) * np.sqrt(1 - n / n_rows)


def simulate(fitted: Fitted, n: int, n_audits: int, stratified: bool) -> dict[str, float]:
    population, matrix, size = fitted.population, fitted.matrix, fitted.population.size
    design, totals, hits = Design.plan(population, n, stratified), matrix.sum(axis=0), matrix.diagonal()
    with np.errstate(invalid="ignore"):
        precision, recall = hits / matrix.sum(axis=1), hits / totals
    figures, widths = defaultdict(list), []
    for seed in range(n_audits):
        sample = design.sample(fitted.answers, seed)
        truth = fitted.truth[sample.answers.rows]
        found = estimate(sample, truth, population.class_sizes)
        figures["error"] += held(found.error, 1 - hits.sum() / size)
        figures["precision"] += held(found.precision, precision)
        figures["recall"] += held(found.recall, recall)
        figures["total"] += held(found.total, totals)
        figures["confusion"] += held(found.confusion, matrix[found.cells])
        n_kept = safe_threshold(population, sample, truth != sample.answers.codes, MAX_ERROR).n_kept
        figures["promise"].append(fitted.error_of_surest[n_kept] <= MAX_ERROR)
        figures["kept"].append(n_kept / size)
        widths.append(np.sum(found.total.high - found.total.low) / size)
    figures["allowed"] = [np.flatnonzero(fitted.error_of_surest <= MAX_ERROR)[-1] / size]
    counts = np.random.default_rng(0).multivariate_hypergeometric(totals.astype(int), n, n_audits)
    for column, method in ("width", "exact"), ("wilson", "wilson"):
        figures[column] = [np.mean(widths) / count_widths(n, size, method)[counts].sum(axis=1).mean()]
    return {column: 100 * np.mean(figures[column]) for column in COLUMNS}


def add_flags(flags: ArgumentParser) -> None:
    add_data_folder(flags)
    flags.add_argument("--sets", nargs="+", default=SETS)
    flags.add_argument("--seeds", nargs="+", type=int, default=[0], help="one draw of labels and fit each")
    flags.add_argument("--audits", type=int, default=500)
    flags.add_argument("-n", type=int, default=300, help="rows in an audit")


def lines(args: Namespace) -> Iterator[list]:
    for name in args.sets:
        fits = [Fitted(args.data / f"{name}.npz", seed) for seed in args.seeds]
        for kind in ("stratified", "random"):
            results = [simulate(fitted, args.n, args.audits, kind == "stratified") for fitted in fits]
            yield [name, kind, *(np.mean([result[column] for result in results]) for column in COLUMNS)]


def run(args: Namespace) -> None:
    table(["data", "audit", *COLUMNS], lines(args))
