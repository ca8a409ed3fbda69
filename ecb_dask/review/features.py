"""Describes a row by the few named features that most set it apart from the data."""

import warnings

import numpy as np
import scipy.sparse as sp
from sklearn.utils.sparsefuncs import mean_variance_axis

from ecb_dask.blocks import Executor, Rows
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.draws import sample_members

N_SHOWN = 3
REFERENCE_ROWS = 1000


def telling_features(rows: Rows, chosen: Array, executor: Executor) -> list[str]:
    """Describe each chosen row, as in "age: 81 (high); city=Oslo", or by "" if features have no names."""
    kinds = np.array(
        [span.kind for span in rows.kinds for _ in range(span.width)] if rows.kinds else ["number"]
    )
    kinds = np.broadcast_to(kinds, rows.n_features)
    if rows.feature_names is None or not len(chosen) or (kinds == "vector").all():
        return [""] * len(chosen)
    # The chosen rows count towards the spread too, so that a feature which only they have has some.
    taken = np.union1d(sample_members(0, "features", rows.n_rows, REFERENCE_ROWS)[1], chosen)
    X = executor.compute([rows.take("features", taken)])[0].astype(np.float64)
    # Fairly full counts arrive as a dense matrix.
    are_counts = not sp.issparse(X) and (kinds == "number").all() and X.min() == 0 and np.mean(X == 0) > 0.3
    means, spreads = _moments(sp.csr_array(X) if are_counts and not (X % 1).any() else X)
    texts = []
    for place in np.searchsorted(taken, chosen):
        values = X[[place]].toarray()[0] if sp.issparse(X) else X[place]
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = np.nan_to_num(np.abs(values - means) / spreads, posinf=0)
        scores[(kinds == "vector") | ((kinds == "indicator") & (values == 0))] = 0
        best = [i for i in np.argsort(-scores, kind="stable")[:N_SHOWN] if scores[i] > 0]
        texts.append("; ".join(_worded(rows.feature_names[i], kinds[i], values[i], means[i]) for i in best))
    return texts


def _moments(X: Matrix) -> tuple[Array, Array]:
    """Return each column's mean and spread, ignoring missing cells."""
    if not sp.issparse(X):
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore", RuntimeWarning
            )  # a column with no value has NaN, and is not shown
            finite = np.where(np.isfinite(X), X, np.nan)
            return np.nanmean(finite, axis=0), np.nanstd(finite, axis=0)
    means, variances = mean_variance_axis(sp.csr_array(X), axis=0)
    # Without a common floor, a single count of a very rare gene or word would always come first.
    return means, np.sqrt(variances + np.nanmean(variances))


def _worded(name: str, kind: str, value: float, mean: float) -> str:
    if kind == "indicator":
        return name
    written = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{name}: {written} ({'high' if value > mean else 'low'})"
