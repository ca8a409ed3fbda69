"""What a model costs once it is fitted: the time of one row's `predict`, and its size when saved.

python benchmarks/new_rows.py

Run it on two versions to compare them. The data is made: five classes, in several shapes.
"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from measure import parser, table
from sklearn.datasets import make_blobs

from ecb_dask import ECBClassifier, save

SHAPES = [(200, 4), (300, 2000), (5000, 50), (5000, 400)]
CALLS = 100


def line(n_rows: int, n_features: int) -> tuple:
    X, truth = make_blobs(n_rows + CALLS, n_features, centers=5, cluster_std=n_features**0.5, random_state=0)
    y = np.where(np.arange(n_rows) < 50, truth[:n_rows], -1)
    model, seconds = ECBClassifier(random_state=0).fit(X[:n_rows], y), []
    for row in X[n_rows:]:
        start = time.process_time()
        model.predict(row[None])
        seconds.append(time.process_time() - start)
    with tempfile.TemporaryDirectory() as folder:
        save(model, f"{folder}/model")
        size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    return n_rows, n_features, 1000 * float(np.median(seconds)), size / 1000


def main() -> None:
    parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    table(["rows", "features", "one row, CPU ms", "saved, kB"], (line(*shape) for shape in SHAPES))


if __name__ == "__main__":
    main()
