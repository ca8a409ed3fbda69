"""The papers' data sets, and their suites. docs/benchmarks.md says where each set comes from."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

RESIDUES = 21
BOOK = ("g241c", "g241d", "digit1", "usps", "coil", "bci", "text")
LARGE = ("shuttle", "covertype", "mnist", "fashion", "secstr")
SUITES = {  # the sets, and the number of labels unless each set has only one
    "book100": (BOOK, 100),
    "book10": (BOOK, 10),
    "graph": (("coil20", "g50c", "g10n", "text1", "uspst"), None),
    "uci": (None, None),  # every uci_*.npz
    "large100": (LARGE, 100),
    "large1000": (LARGE, 1000),
}


@dataclass(frozen=True)
class Data:
    X: np.ndarray | sp.csr_array
    y: np.ndarray
    splits: dict[int, np.ndarray]  # for each number of labels, one row of labelled indices a split


def widen_residues(symbols: np.ndarray) -> np.ndarray:
    """SecStr stores 15 symbols a row; its features are their indicators."""
    return (symbols[:, :, None] == np.arange(RESIDUES)).reshape(len(symbols), -1).astype(np.float32)


def load(folder: Path | str, name: str) -> Data:
    with np.load(Path(folder, f"{name}.npz")) as file:
        stored = {key: file[key] for key in file if key != "extra_symbols"}
    if "indptr" in stored:
        X = sp.csr_array((stored["data"], stored["indices"], stored["indptr"]), tuple(stored["shape"]))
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


class Case(NamedTuple):
    name: str  # the set's, and the number of labels
    data: Data
    splits: np.ndarray


def add_data_folder(flags: ArgumentParser, required: bool = True) -> None:
    flags.add_argument("--data", type=Path, required=required, metavar="FOLDER", help="of .npz files")


def add_suite_flags(flags: ArgumentParser, suites: tuple[str, ...] = tuple(SUITES)) -> None:
    add_data_folder(flags)
    flags.add_argument("--suites", nargs="+", choices=suites, default=list(SUITES))
    flags.add_argument("--sets", nargs="+", help="take only these of the suites' sets")
    flags.add_argument("--splits", type=int, help="take only the first so many")


def cases(args: Namespace, suite: str) -> Iterator[Case]:
    """Yield a suite's sets. A missing file is an error, since the suite's mean would be of other sets."""
    names, n_labels = SUITES[suite]
    names = names or [path.stem for path in sorted(args.data.glob(f"{suite}_*.npz"))]
    names = [name for name in names if not args.sets or name in args.sets]
    if not names:
        raise SystemExit(f"No set of the suite {suite} is both in {args.data} and wanted; see --suites.")
    for name in names:
        data = load(args.data, name)
        splits = data.splits[n_labels or min(data.splits)]
        yield Case(f"{name}/{splits.shape[1]}", data, splits[: args.splits])
