"""Reads the benchmarks' data folder; docs/benchmarks.md says what it holds and where each set comes from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp

RESIDUES = 21


@dataclass(frozen=True)
class Data:
    X: np.ndarray | sp.csr_matrix
    y: np.ndarray
    splits: dict[int, np.ndarray]  # for each number of labels, one row of labelled indices a split


def widen_residues(symbols: np.ndarray) -> np.ndarray:
    """SecStr stores 15 symbols a row; its features are their indicators."""
    return (symbols[:, :, None] == np.arange(RESIDUES)).reshape(len(symbols), -1).astype(np.float32)


def load(folder: Path | str, name: str) -> Data:
    with np.load(Path(folder, f"{name}.npz")) as file:
        stored = {key: file[key] for key in file if key != "extra_symbols"}
    if "indptr" in stored:
        X = sp.csr_matrix((stored["data"], stored["indices"], stored["indptr"]), tuple(stored["shape"]))
    elif "symbols" in stored:
        X = widen_residues(stored["symbols"])
    else:
        X = stored["X"].astype(np.float32)
        if stored["X"].dtype == np.uint8:
            X /= 255
    splits = {int(key.removeprefix("labelled_")): rows for key, rows in stored.items() if "labelled_" in key}
    return Data(X, stored["y"].astype(np.int64), splits)


def hide(y: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """`y` with -1 on all but the labelled rows."""
    partial = np.full(len(y), -1)
    partial[labelled] = y[labelled]
    return partial
