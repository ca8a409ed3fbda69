"""The error with tens of thousands of labels, beside the best of three supervised models.

    python -m benchmarks many-labels --data FOLDER [--sets mnist fashion] [--labels 10000 50000]

The labels are drawn at random. The peers see 100 principal components of wide data, and the standardised
columns of a table.
"""

from argparse import ArgumentParser, Namespace

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from benchmarks.common.datasets import add_data_folder, hide, load
from benchmarks.common.measure import error, table, timed
from ecb_dask import ECBClassifier


def line(name: str, X: np.ndarray, truth: np.ndarray, n_labels: int) -> list:
    given = np.flatnonzero(np.random.default_rng(0).permutation(len(truth)) < n_labels)
    ours = timed(ECBClassifier(random_state=0).fit, X, hide(truth, given))
    if X.shape[1] > 100:
        components = PCA(100, random_state=0).fit_transform(X)
        features = components / components.std()
    else:
        features = scale(X)
    peers = (
        SVC(C=10),
        HistGradientBoostingClassifier(max_iter=300, random_state=0),
        LogisticRegression(max_iter=300),
    )
    best = min(
        error(peer.fit(features[given], truth[given]).predict(features), truth, given) for peer in peers
    )
    return [name, n_labels, 100 * error(ours.value.transduction_, truth, given), 100 * best, ours.seconds]


def add_flags(flags: ArgumentParser) -> None:
    add_data_folder(flags)
    flags.add_argument("--sets", nargs="+", default=["mnist", "fashion", "covertype"])
    flags.add_argument("--labels", type=int, nargs="+", default=[10_000, 50_000])


def run(args: Namespace) -> None:
    sets = ((name, load(args.data, name)) for name in args.sets)
    lines = (line(name, data.X, data.y, n) for name, data in sets for n in args.labels if n < len(data.y))
    table(["set", "labels", "error %", "best peer %", "seconds"], lines)
