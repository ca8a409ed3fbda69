"""Ten times the features, the classes and the labels, one at a time, and ten times a sparse matrix's rows.

    python -m benchmarks growth [--rows 20000]

Each fit has a process of its own. Its memory is the peak beyond what held the libraries and X.
"""

from argparse import ArgumentParser, Namespace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from benchmarks.common.datasets import hide
from benchmarks.common.measure import GB, Watch, error, in_new_process, table, timed
from ecb_dask import ECBClassifier

LATENT = 20
WORDS = 50  # in a sparse row


class Shape(NamedTuple):
    rows: int
    features: int = 784
    classes: int = 10
    labels: int = 1000
    sparse: bool = False


def make(shape: Shape) -> tuple[np.ndarray | sp.csr_array, np.ndarray]:
    rng, y = np.random.default_rng(0), np.arange(shape.rows) % shape.classes
    if shape.sparse:
        # Zipf's law, where a third of the words come from the class's own order of the vocabulary.
        ranks = (shape.features ** rng.random((shape.rows, WORDS))).astype(int)
        words = (ranks + (rng.random(ranks.shape) < 1 / 3) * (y[:, None] + 1) * 997) % shape.features
        cells = np.ones(words.size, np.float32), (np.arange(shape.rows).repeat(WORDS), words.ravel())
        return sp.csr_array(cells, shape=(shape.rows, shape.features)), y
    latent = rng.normal(size=(shape.classes, LATENT))[y] + rng.normal(size=(shape.rows, LATENT))
    X = latent.astype(np.float32) @ rng.standard_normal((LATENT, shape.features), np.float32)
    for part in np.array_split(X, 100):
        part += rng.standard_normal(part.shape, np.float32)
    return X, y


def fit(shape: Shape) -> tuple[float, float, float]:
    X, truth = make(shape)
    labelled = np.arange(shape.labels)
    with Watch() as watch:
        call = timed(ECBClassifier(random_state=0).fit, X, hide(truth, labelled))
    return (
        call.seconds,
        (watch.peak - watch.first) / GB,
        100 * error(call.value.transduction_, truth, labelled),
    )


def lines(rows: int):
    dense, sparse = Shape(rows, labels=rows // 20), Shape(rows, 50_000, labels=rows // 20, sparse=True)
    for usual, sizes in ((dense, ("features", "classes", "labels")), (sparse, ("rows",))):
        seconds, memory, wrong = in_new_process(fit, usual)
        yield "sparse" if usual.sparse else "dense", *usual[:4], seconds, "", memory, "", wrong
        for size in sizes:
            larger = usual._replace(**{size: 10 * getattr(usual, size)})
            longer, more, wrong = in_new_process(fit, larger)
            yield f"10 × the {size}", *larger[:4], longer, longer / seconds, more, more / memory, wrong


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--rows", type=int, default=20_000, help="of the usual sets; one in 20 has a label")


def run(args: Namespace) -> None:
    rows = args.rows
    table(["data", *Shape._fields[:4], "seconds", "×", "GB", "×", "error %"], lines(rows))
    print(f"\nMade dense, the last would take {10 * rows * 50_000 * 4 / GB:.0f} GB.")
