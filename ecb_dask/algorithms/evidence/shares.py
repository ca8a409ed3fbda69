"""From the labels' class shares to those of the rows, as offsets to the scores."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array, margins, one_hot
from ecb_dask.kernels.loss import cross_entropy, softmax


def sample_shares(scores: Array) -> Array:
    """Return each class's share of the rows.

    A sample can miss a rare class, so each gets one more row (Laplace).
    """
    return (softmax(scores).sum(axis=0, dtype=np.float64) + 1) / sum(scores.shape)


def estimated_offsets(scores: Array, label_shares: Array, n_labels: float) -> Array:
    """Return offsets that move scores from the labels' class shares to the rows' (Saerens et al. 2002).

    EM run to its end starves rare classes. So it takes a few steps, and shrinks each (James and Stein) by
    what labels drawn at random and a blunt model would show even with no difference in the shares.
    """
    offsets = np.zeros(len(label_shares), np.float32)
    noise = TUNING.share_noise**2 + (len(label_shares) - 1) / (2 * max(n_labels, 1))
    telling = _telling(scores) * min(n_labels / TUNING.enough_labels, 1)
    for _ in range(TUNING.share_steps):
        gaps = np.log(sample_shares(scores + offsets) / label_shares)
        gaps -= label_shares @ gaps
        kept = (1 - noise / max(label_shares @ gaps**2, noise)) * telling
        offsets = (kept * gaps).astype(np.float32)
    return _within_margin(offsets, scores)


def _within_margin(offsets: Array, scores: Array) -> Array:
    """Shrink the offsets to within the surest row's margin.

    Probabilities level off short of 1, so wider offsets would empty a class.
    """
    ratio = max(float(np.ptp(offsets)), 1e-6) / max(float(margins(scores).max()), 1e-6)
    return offsets * np.float32(np.tanh(ratio) / ratio)


def _telling(scores: Array) -> float:
    """Return how much the scores can tell of the class shares, from 0 to 1.

    Probabilities that hardly differ between rows tell nothing.
    """
    proba = softmax(scores)
    return min(2 * proba.var(axis=0).sum() / max(1 - np.sum(proba.mean(axis=0) ** 2), 1e-9), 1)


def with_even_labels(offsets: Array, scores: Array, held_out: Array, codes: Array, n_labels: float) -> Array:
    """Move `offsets` towards those of `by_class_offsets`, as far as the labels bear those out.

    Counts that are more even than chance makes them show that the labels were drawn class by class.
    """
    if not len(codes):
        return offsets
    counts = np.bincount(codes, minlength=len(offsets)) * (n_labels / len(codes))
    even = 1 - counts.var() / counts.mean() * len(counts) / (len(counts) - 1)
    if even <= 0:
        return offsets
    found, log_odds = by_class_offsets(scores, held_out, codes, min(n_labels, TUNING.most_evidence))
    return offsets + np.float32(even * _telling(scores) * expit(log_odds)) * (found - offsets)


def by_class_offsets(scores: Array, held_out: Array, codes: Array, n_labels: float) -> tuple[Array, float]:
    """Return the likeliest offsets if each label was drawn from its class, and their log odds against none.

    Such a label is drawn with a chance of p(class | row) / share(class), where the share is the mean of that
    probability over the rows (Cosslett 1981). So a class loses the rows that are unlike its held-out labels.
    The offsets' prior is a standard normal, and the odds are Laplace's approximation.
    """
    targets, weights = one_hot(codes, scores.shape[1]), np.full(len(codes), n_labels / len(codes))
    counts = weights @ targets

    def loss(offsets: Array) -> tuple[float, Array]:
        proba = softmax(scores + offsets.astype(np.float32))
        shares = proba.mean(axis=0, dtype=np.float64) + 1 / len(proba)
        pull = (counts / shares).astype(np.float32)
        slope = weights @ (softmax(held_out + offsets) - targets) + offsets
        slope += (proba * (pull - (proba @ pull)[:, None])).mean(axis=0)
        misfit = cross_entropy(held_out + offsets, targets, weights) + counts @ np.log(shares)
        return misfit + offsets @ offsets / 2, slope

    none = np.zeros(len(counts))
    best = minimize(loss, none, jac=True, method="L-BFGS-B", options={"maxiter": 12})
    proba = softmax(scores).astype(np.float64)
    shares, moments = proba.mean(axis=0) + 1e-9, proba.T @ proba / len(proba)
    information = (proba.T * (proba @ (counts / shares))) @ proba / len(proba)
    information -= moments * (counts / shares**2) @ moments
    cost = np.linalg.slogdet(np.eye(len(counts)) + information)[1] / 2
    return best.x.astype(np.float32), float(loss(none)[0] - best.fun - cost)
