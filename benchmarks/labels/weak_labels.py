"""What imperfect labels cost, and how well the wrong ones are found.

python -m benchmarks weak-labels scale                  # zarr to zarr, with and without two full sources
python -m benchmarks weak-labels issues --data FOLDER   # against cleanlab, which must be installed

FOLDER has a NAME.npz for each set, with `weak` (rows × sources, -1 where one is silent) and either the arrays
that `common/field_sets.py` describes, or `base`: the name of such a set in the folder `users` beside FOLDER.
"""

import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import xarray as xr
import zarr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold

from benchmarks.common.field_sets import UserSet
from benchmarks.common.measure import GB, Watch, in_new_process, table, timed
from benchmarks.common.stores import RINGS, add_work_folder, given_labels, rings_store
from ecb_dask import ECBClassifier

TRUSTED, DRAWS = 100, 3
WRONG_SHARES = (0.1, 0.3)


def write_sources(store: Path) -> None:
    truth = zarr.open_array(store / "truth.zarr", mode="r")
    y, right, rng = np.full(truth.shape, -1, np.int8), truth[:], np.random.default_rng(0)
    y[given_labels(store)[:, 0]] = given_labels(store)[:, 1]
    wrong = rng.random((len(y), len(WRONG_SHARES))) < WRONG_SHARES
    weak = (right[:, None] + wrong * rng.integers(1, RINGS, wrong.shape)) % RINGS
    for name, values in ("y", y), ("weak", weak.astype(np.int8)):
        chunks = (truth.chunks[0], *values.shape[1:])
        zarr.create_array(store / f"{name}.zarr", data=values, chunks=chunks, overwrite=True)


def zarr_to_zarr(store: Path, with_sources: bool) -> tuple[float, ...]:
    X, y, weak, truth = (zarr.open_array(store / f"{name}.zarr") for name in ("X", "y", "weak", "truth"))

    def run() -> None:
        model = ECBClassifier(random_state=0).fit(X, y, weak=weak if with_sources else None)
        model.transduction_.to_zarr(store / "answers.zarr", overwrite=True)

    with Watch() as watch:
        clock = timed(run)
    wrong = np.mean(zarr.open_array(store / "answers.zarr")[:] != truth[:])
    return clock.seconds, clock.core_seconds, watch.peak / GB, 100 * wrong


def scale(work: Path, n_rows: int) -> None:
    store = rings_store(work, n_rows)
    in_new_process(write_sources, store)
    plain, weak = (in_new_process(zarr_to_zarr, store, with_sources) for with_sources in (False, True))
    lines = [("no sources", *plain), ("two sources", *weak), ("ratio", *np.divide(weak[:3], plain[:3]), "")]
    table(["fit", "seconds", "core seconds", "peak GB", "error %"], lines)


def cleanlab_scores(data: UserSet, given: np.ndarray) -> np.ndarray:
    """As its guide has it: label quality, from a logistic regression's out-of-sample probabilities."""
    from cleanlab.rank import get_label_quality_scores

    spoken, scores = np.flatnonzero(given >= 0), np.zeros(len(given))
    X = (data.X - data.X.mean(axis=0))[spoken] / (data.X.std(axis=0) + 1e-9 if data.grid else 1)
    X, codes = X / np.sqrt(np.mean(np.sum(X**2, axis=1))), np.unique(given[spoken], return_inverse=True)[1]
    proba = np.zeros((len(X), codes.max() + 1))
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        model = LogisticRegression(C=3, max_iter=300).fit(X[train], codes[train])
        proba[np.ix_(test, model.classes_)] = model.predict_proba(X[test])
    scores[spoken] = 1 - get_label_quality_scores(codes, proba)
    return scores


def ranked(data: UserSet, weak: np.ndarray, seed: int) -> tuple[float, float]:
    """Both see the same trusted labels, and are scored on the other rows."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(data.truth >= 0))[:TRUSTED]
    y, ours = np.full(len(weak), -1), np.zeros(len(weak))
    y[rows] = data.truth[rows]
    X = xr.DataArray(data.X.reshape(*data.grid, -1), dims=("y", "x", "band")) if data.grid else data.X
    found = ECBClassifier(random_state=0).fit(X, y, weak=weak).label_issues_.query("source != 'trusted'")
    ours[found["row"]] = found["score"]
    scored = (weak >= 0) & (data.truth >= 0) & (y < 0)
    wrong, theirs = (weak != data.truth)[scored], cleanlab_scores(data, np.where(y >= 0, y, weak))
    return average_precision_score(wrong, ours[scored]), average_precision_score(wrong, theirs[scored])


def issues(folder: Path, draws: int) -> None:
    def lines():
        found = []
        for path in sorted(folder.glob("*.npz")):
            stored = np.load(path)
            if "weak" in stored and stored["weak"].shape[1] == 1:
                base = folder.parent / "users" / f"{stored['base']}.npz" if "base" in stored else path
                data, weak = UserSet.read(base), np.int64(stored["weak"][:, 0])
                found.append(100 * np.mean([ranked(data, weak, seed) for seed in range(draws)], axis=0))
                yield path.stem, *found[-1]
        yield "mean", *np.mean(found, axis=0)

    table(["set", "average precision %", "cleanlab's"], lines())


def add_flags(flags: ArgumentParser) -> None:
    add_work_folder(flags)
    flags.add_argument("part", choices=["scale", "issues"])
    flags.add_argument("--data", type=Path)
    flags.add_argument("--rows", type=int, default=5_000_000)
    flags.add_argument("--draws", type=int, default=DRAWS)


def run(args: Namespace) -> None:
    warnings.simplefilter("ignore")
    if args.part == "scale":
        scale(args.work, args.rows)
    elif args.data is None:
        raise SystemExit("issues needs --data")
    else:
        issues(args.data, args.draws)
