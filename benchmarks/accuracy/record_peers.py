"""Run the peers that `errors` compares with, and keep their errors in the data folder.

    python -m benchmarks record-peers --data FOLDER [--suites book100 graph] [--peers svm forest]

It writes {"NAME/L": {"peer": [each split's error]}} to peers.json after every peer, and keeps what that file
has for other sets and peers.
"""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC

from benchmarks.common import peers
from benchmarks.common.datasets import add_suite_flags, cases, hide
from benchmarks.common.measure import error, table

NEIGHBOURS = 10


def on_the_labels(model) -> Callable:
    def peer(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        labelled = np.flatnonzero(y >= 0)
        return model.fit(X[labelled], y[labelled]).predict(X)

    return peer


def self_training(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return SelfTrainingClassifier(LogisticRegression(max_iter=1000)).fit(X, y).predict(X)


def on_the_exact_graph(learner: str, **options: object) -> Callable:
    """A method of GraphLearning, with that package's weights: Gaussians as wide as the last neighbour."""

    def peer(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        import graphlearning

        graph = sp.csr_matrix(kneighbors_graph(X, NEIGHBOURS, mode="distance"), dtype=np.float64)
        squared = graph.data.reshape(-1, NEIGHBOURS) ** 2
        graph.data = np.exp(-4 * squared / squared.max(axis=1, keepdims=True).clip(1e-12)).ravel()
        model = getattr(graphlearning.ssl, learner)((graph + graph.T) / 2, **options)
        labelled = np.flatnonzero(y >= 0)
        classes, codes = np.unique(y[labelled], return_inverse=True)
        return classes[model.fit_predict(labelled, codes)]

    return peer


PEERS = {
    "logreg": on_the_labels(LogisticRegression(max_iter=1000)),
    "svm": on_the_labels(SVC(C=10)),
    "forest": on_the_labels(RandomForestClassifier(random_state=0)),
    "selftrain": self_training,
    "spreading": peers.label_spreading,
    "laplace": on_the_exact_graph("laplace", tau=1e-6),
    "poisson": on_the_exact_graph("poisson", solver="gradient_descent"),
}


def record(args, suite: str) -> Iterator[list]:
    path = args.data / "peers.json"
    recorded = json.loads(path.read_text()) if path.exists() else {}
    for case, data, splits in cases(args, suite):
        means = []
        for name in args.peers:
            errors = [100 * error(PEERS[name](data.X, hide(data.y, rows)), data.y, rows) for rows in splits]
            recorded.setdefault(case, {})[name] = np.round(errors, 2).tolist()
            path.write_text(json.dumps(recorded, sort_keys=True))
            means.append(np.mean(errors))
        yield [case, *means]


def add_flags(flags: ArgumentParser) -> None:
    add_suite_flags(flags)
    flags.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))


def run(args: Namespace) -> None:
    for suite in args.suites:
        table([f"{suite}, error %", *args.peers], record(args, suite))
