"""The demo's inputs: scikit-learn's handwritten digits, with all but a few labels hidden."""

from pathlib import Path

import numpy as np
import pandas as pd
import zarr
from sklearn.datasets import load_digits
from sklearn.svm import SVC

LABELS_A_CLASS = 5
DATA, LABELS, TRUTH = "digits.zarr", "labels.csv", "truth.npy"


def write_digits(folder: Path, seed: int) -> float:
    """Write the data, the labels and the truth. Returns the error of an SVM that has those labels alone."""
    X, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(seed)
    draws = [rng.choice(np.flatnonzero(y == digit), LABELS_A_CLASS, replace=False) for digit in np.unique(y)]
    rows = np.sort(np.concatenate(draws))
    zarr.create_array(folder / DATA, data=X.astype(np.uint8), chunks=(512, X.shape[1]))
    pd.DataFrame({"row": rows, "label": y[rows]}).to_csv(folder / LABELS, index=False)
    np.save(folder / TRUTH, y)
    return float(1 - SVC(C=10).fit(X[rows], y[rows]).score(np.delete(X, rows, axis=0), np.delete(y, rows)))
