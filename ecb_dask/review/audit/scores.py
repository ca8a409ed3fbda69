"""A result against true labels, as the plain values that `ecb evaluate --json` prints.

Intervals are given only where they hold: for an audit of these very answers, or for the truth of every row.
"""

from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.prediction import NO_ANSWER
from ecb_dask.review.audit.audits import Audit, Truth, check_overlap, class_names, match_audit, spelled_as
from ecb_dask.review.audit.estimates import BLANK, Estimates, Interval, estimate, filled_weights
from ecb_dask.review.audit.intervals import RISK
from ecb_dask.review.audit.population import FITTED, Result

Scores = dict[str, Any]


def count_pairs(names: Array, guesses: Array, weights: Array | float = 1.0) -> pd.DataFrame:
    """Count, for each true class and answer, the scored `rows` and the `weight` of rows they stand for."""
    lines = pd.DataFrame({"name": names, "guess": guesses, "rows": 1, "weight": weights})
    return lines.groupby(["name", "guess"], as_index=False).sum()


def score_table(result: Result, truth: Truth, hectares: float | None) -> Scores:
    """Score a result against a table of true labels. `hectares` is the area of one row, if it has one."""
    audit = match_audit(result, truth)
    if audit is None:
        return score_pairs(
            result, count_pairs(truth.names, result.codes_at(truth.rows)), truth.source, hectares
        )
    audit.warn()
    design = "stratified" if audit.stratified else "random"
    if audit.sample is None:
        pairs = count_pairs(audit.truth.names, result.codes_at(audit.truth.rows), audit.weights)
        names = _all_names(result, pairs, truth.source)
        figures = _figures(result, names, _counted(pairs, names, exact=False), hectares)
        return _scores(result, pairs, figures, design, audit.notes)
    return _score_sample(result, audit, design, hectares)


def score_pairs(result: Result, pairs: pd.DataFrame, source: str, hectares: float | None) -> Scores:
    """Score a result against true labels that no audit drew, as `count_pairs` has counted them."""
    pairs = pairs.assign(name=spelled_as(class_names(result), pairs["name"].to_numpy(object)))
    names = _all_names(result, pairs, source)
    complete = pairs["rows"][pairs["guess"] >= 0].sum() == result.population.size
    figures = _figures(result, names, _counted(pairs, names, exact=complete), hectares)
    return _scores(result, pairs, figures, "complete" if complete else None, [])


def _score_sample(result: Result, audit: Audit, design: str, hectares: float | None) -> Scores:
    assert audit.sample is not None
    sample, fitted_names = audit.sample, class_names(result)
    check_overlap(set(audit.truth.names), fitted_names, audit.truth.source)
    names = fitted_names + sorted(set(audit.truth.names) - set(fitted_names))
    truth = audit.true_codes(names)
    answered = np.pad(result.population.class_sizes, (0, len(names) - len(fitted_names)))
    figures = _figures(result, names, estimate(sample, truth, answered), hectares)
    filled = truth != BLANK
    weights = filled_weights(sample, truth)
    pairs = count_pairs(np.array(names, object)[truth[filled]], sample.answers.codes[filled], weights[filled])
    return _scores(result, pairs, figures, design, audit.notes)


def _all_names(result: Result, pairs: pd.DataFrame, source: str) -> list[str]:
    """Return the fitted classes, and then those that only the truth has."""
    names, true_names = class_names(result), set(pairs["name"][pairs["guess"] != FITTED])
    if not true_names:
        raise InputError(
            f"{source} has no label on a row that was not fitted; fill in the labels of such rows"
        )
    check_overlap(true_names, names, source)
    return names + sorted(true_names - set(names))


def _counted(pairs: pd.DataFrame, names: list[str], exact: bool) -> Estimates:
    """Return plain counts as estimates. They have bounds and totals only if every row was counted."""
    pairs = pairs[pairs["guess"] >= 0]
    matrix = np.zeros((len(names), len(names)))
    np.add.at(
        matrix, (pairs["guess"].to_numpy(), pd.Index(names).get_indexer(pairs["name"])), pairs["weight"]
    )
    hits, totals, (answers, truths) = matrix.diagonal(), matrix.sum(axis=0), np.nonzero(matrix)

    def known(values: Array) -> Array:
        return values if exact else np.full(np.shape(values), np.nan)

    def interval(values: Array) -> Interval:
        return Interval(values, known(values), known(values))

    with np.errstate(invalid="ignore"):
        return Estimates(
            error=interval(1 - hits.sum() / matrix.sum()),
            precision=interval(hits / matrix.sum(axis=1)),
            recall=interval(hits / totals),
            total=interval(known(totals)),
            standard_error=known(np.zeros(len(names))),
            cells=(answers, truths),
            confusion=interval(matrix[answers, truths]),
        )


def _figures(result: Result, names: list[str], found: Estimates, hectares: float | None) -> Scores:
    """Return the figures under the key "audit". Totals include the fitted rows, by their labels."""
    given = np.bincount(result.labels.codes, minlength=len(names))
    answered = np.pad(result.population.class_sizes, (0, len(names) - result.labels.n_classes)) + given
    classes = []
    for code in np.argsort(np.fmin(found.precision.estimate, found.recall.estimate), kind="stable"):
        total = _plain(*(end[code] + given[code] for end in found.total), found.standard_error[code])
        area = (
            {key: value * hectares for key, value in total.items()}
            if hectares and total["high"] is not None
            else None
        )
        classes.append(
            {
                "name": names[code],
                "answered": int(answered[code]),
                "precision": _plain(*(end[code] for end in found.precision)),
                "recall": _plain(*(end[code] for end in found.recall)),
                "total": total,
                "hectares": area,
            }
        )
    confusion = [
        {"answer": names[answer], "truth": names[truth], "rows": _plain(*ends)}
        for answer, truth, *ends in zip(*found.cells, *found.confusion, strict=True)
    ]
    confusion.sort(key=lambda cell: (cell["answer"] == cell["truth"], -cell["rows"]["estimate"]))
    return {"error": _plain(*found.error), "classes": classes, "confusion": confusion}


def _scores(
    result: Result, pairs: pd.DataFrame, figures: Scores, design: str | None, notes: list[str]
) -> Scores:
    """Return all the scores. Outside the key "audit", a scored row with no answer counts as wrong."""
    names, population = class_names(result), result.population
    scored = pairs[pairs["guess"] != FITTED]
    guessed = np.array([*names, None], object)[scored["guess"].to_numpy()]
    wrong = scored["weight"] * (guessed != scored["name"].to_numpy(object))
    sums = scored.assign(wrong=wrong).groupby("name")[["rows", "weight", "wrong"]].sum()
    errors = (sums["wrong"] / sums["weight"]).sort_values(ascending=False, kind="stable")
    return {
        "error": float(sums["wrong"].sum() / sums["weight"].sum()),
        "balanced_error": float(errors.mean()),
        "n_scored": int(scored["rows"].sum()),
        "n_fitted": int(pairs["rows"][pairs["guess"] == FITTED].sum()),
        "n_unanswered": int(pairs["rows"][pairs["guess"] == NO_ANSWER].sum()),
        "classes": {
            name: {"rows": int(sums["rows"][name]), "error": float(error), "fitted": name in names}
            for name, error in errors.items()
        },
        "audit": {
            "design": design,
            "level": None if figures["error"]["high"] is None else 1.0 if design == "complete" else 1 - RISK,
            "n_answered": population.size,
            "n_unanswered": population.n_unanswered,
            "notes": notes,
            **figures,
        },
    }


def _plain(*values: Any) -> dict[str, Any]:
    """Name an estimate and its bounds, with None for NaN, which strict JSON lacks."""
    keys = "estimate", "low", "high", "standard_error"
    return {key: None if np.isnan(value) else float(value) for key, value in zip(keys, values, strict=False)}
