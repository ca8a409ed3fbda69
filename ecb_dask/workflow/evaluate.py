"""`ecb evaluate`: a run's predictions against true labels, leaving out the rows whose labels were fitted."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.io.labels.classes import UNLABELLED, is_labelled
from ecb_dask.io.labels.sources import find_ids, label_column
from ecb_dask.io.labels.tables import read_table
from ecb_dask.io.locations import locate
from ecb_dask.io.results.predictions import NO_ANSWER, Predictions
from ecb_dask.io.values import as_text, some
from ecb_dask.kernels.arrays import Array
from ecb_dask.workflow.run import Run

FITTED = -2  # in place of the prediction for a row whose label was given

# Rows by true class, as text, and predicted code.
Pairs = Counter[tuple[str, int]]


def evaluate(run: Run, truth: str, unlabelled: Sequence[str] | None, encoding: str | None) -> dict[str, Any]:
    """Truth as long as the data is streamed. A row with no answer, or of a class with no label, is wrong."""
    dataset, executor = run.dataset(), Executor()
    markers = unlabelled or run.summary["inputs"]["unlabelled"] or UNLABELLED
    predictions, fitted = run.predictions, run.model.labels_.rows
    column = label_column(truth, dataset)
    if column is not None:
        parts = column.scan("evaluate", executor, _count_batch, (predictions, fitted, markers))
    else:
        table = read_table(locate(truth), dataset.rows.n_rows, dataset.id, markers, encoding)
        rows = find_ids(table, dataset, executor) if table.by_id else table.keys
        order = np.argsort(rows)
        order = order[is_labelled(table.values, markers)[order]]
        pieces = np.split(order, np.searchsorted(rows[order], predictions.bounds))
        parts = [_count(rows[piece], table.values[piece], predictions, fitted) for piece in pieces]
    return _scores(sum(parts, Pairs()), [as_text(name) for name in predictions.classes], truth)


def _count_batch(values: Array, first_row: int, shared: tuple[Predictions, Array, Any]) -> Pairs:
    predictions, fitted, unlabelled = shared
    known = np.flatnonzero(is_labelled(values, unlabelled))
    return _count(first_row + known, np.asarray(values)[known], predictions, fitted)


def _count(rows: Array, truth: Array, predictions: Predictions, fitted: Array) -> Pairs:
    pairs = Pairs()
    if len(rows):
        predicted = predictions.read("label", int(rows[0]), int(rows[-1]) + 1)[rows - rows[0]]
        predicted[np.isin(rows, fitted)] = FITTED
        codes, names = pd.factorize(truth.astype(object))
        for (code, guess), n in pd.DataFrame({"truth": codes, "guess": predicted}).value_counts().items():
            pairs[as_text(names[code]), int(guess)] += int(n)
    return pairs


def _scores(pairs: Pairs, classes: list[str], truth: str) -> dict[str, Any]:
    rows, wrong, special = Counter[str](), Counter[str](), Counter[int]()
    for (name, guess), n in pairs.items():
        special[guess] += n
        if guess != FITTED:
            rows[name] += n
            wrong[name] += n * (guess == NO_ANSWER or classes[guess] != name)
    if not rows:
        raise InputError(f"{truth} has no label on a row that was not fitted; give the truth for other rows")
    if rows.keys().isdisjoint(classes):
        raise InputError(
            f"{truth} has the classes {some(sorted(rows))}, but the run has {some(classes)}; spell them alike"
        )
    names = [name for name in classes if name in rows] + sorted(rows.keys() - set(classes))
    errors = {name: wrong[name] / rows[name] for name in names}
    return {
        "error": wrong.total() / rows.total(),
        "balanced_error": sum(errors.values()) / len(errors),
        "n_scored": rows.total(),
        "n_fitted": special[FITTED],
        "n_unanswered": special[NO_ANSWER],
        "classes": {
            name: {"rows": rows[name], "error": errors[name], "fitted": name in classes} for name in names
        },
    }
