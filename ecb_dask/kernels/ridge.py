"""Ridge regression on class indicators for several penalties at once, with held-out scores in closed form."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from ecb_dask.kernels.arrays import Array

PENALTIES = (0.01, 0.1, 1, 10)  # relative to a row's variance


class Spectrum(NamedTuple):
    """The eigendecomposition of the labelled rows' centred kernel.

    With their centred design matrix D, `D @ to_weights == vectors * values`.
    """

    vectors: Array
    values: Array
    to_weights: Array


class Ridges(NamedTuple):
    """Several ridge regressions, side by side. A row's scores are `design @ weights + bias`."""

    weights: Array
    bias: Array
    held_out: Array  # judged labels × candidates × classes


def _eigen(gram: Array) -> tuple[Array, Array]:
    values, vectors = scipy.linalg.eigh(gram, driver="evd", check_finite=False)
    kept = values > 1e-7 * max(values[-1], 1e-20)
    return values[kept], vectors[:, kept]


def feature_spectrum(design: Array) -> Spectrum:
    """Return the `Spectrum` of a design matrix, for a penalty on the weights' squared length."""
    centred = design - design.mean(axis=0, dtype=np.float64)
    if len(centred) < centred.shape[1]:
        values, vectors = _eigen(centred @ centred.T)
        return Spectrum(vectors, values, centred.T @ vectors)
    values, axes = _eigen(centred.T @ centred)
    return Spectrum(centred @ (axes / np.sqrt(values)), values, axes * np.sqrt(values))


def kernel_spectrum(kernel: Array) -> Spectrum:
    """Return the `Spectrum` of a kernel between all labels, or between all and the first few (Nyström)."""
    if kernel.shape[0] == kernel.shape[1]:
        centred = kernel - kernel.mean(axis=0, dtype=np.float64)
        values, vectors = _eigen(centred - centred.mean(axis=1, keepdims=True))
        return Spectrum(vectors, values, vectors)
    values, vectors = _eigen(kernel[: kernel.shape[1]].astype(np.float64))
    whitening = vectors / np.sqrt(values)
    spectrum = feature_spectrum(kernel @ whitening)
    return spectrum._replace(to_weights=whitening @ spectrum.to_weights)


def fit_ridges(
    spectrum: Spectrum, design: Array, reference: Array, targets: Array, folds: list[Array], n_judged: int
) -> Ridges:
    """Fit two candidates for each penalty: a ridge regression, and the same with standardised scores.

    Standardising (Huang and Kecman 2005) is over `reference`, the design of some unlabelled rows. `folds`
    are the sets of labels that are held out together; any other label is held out alone.
    """
    U, values, to_weights = spectrum
    n, shares = len(targets), targets.mean(axis=0, dtype=np.float64)
    centre = design.mean(axis=0, dtype=np.float64)
    reference = (reference - centre).astype(np.float32)
    pull = reference.mean(axis=0, dtype=np.float64) @ to_weights
    projected, squares, unit = U.T @ (targets - shares), U**2, np.sqrt(targets.var(axis=0).mean())
    candidates = []
    for penalty in PENALTIES:
        gain = 1 / (values + penalty * values.sum() / n)
        weights = to_weights @ (gain[:, None] * projected)
        fitted_error = targets - shares - U @ ((gain * values)[:, None] * projected)
        error = fitted_error / (1 - 1 / n - squares @ (gain * values))[:, None]
        # How much of the reference's mean score comes from the held-out labels.
        influence = 1 / n + U @ (gain * pull)
        mean_shift = influence[:, None] * error
        for fold in folds:
            hat = 1 / n + (U[fold] * (gain * values)) @ U[fold].T
            error[fold] = np.linalg.solve(np.eye(len(fold)) - hat, fitted_error[fold])
            mean_shift[fold] = influence[fold] @ error[fold]
        held_out, mean_shift = (targets - error)[:n_judged], mean_shift[:n_judged]
        bias = shares - centre @ weights
        candidates.append((weights, bias, held_out))

        scores = reference @ weights.astype(np.float32) + shares
        mean, factor = scores.mean(axis=0), unit / np.maximum(scores.std(axis=0), 1e-4)
        standardised = (held_out - mean + mean_shift) * factor
        candidates.append((weights * factor, (bias - mean) * factor, standardised))
    weights, biases, held = zip(*candidates, strict=True)
    arrays = np.hstack(weights), np.hstack(biases), np.stack(held, axis=1)
    return Ridges(*(array.astype(np.float32) for array in arrays))
