"""LandmarkSpectralClustering against dask-ml's SpectralClustering, on one Dask array and local threads.

    python benchmarks/clustering.py [--rows 1000000] [--skip-slow]

dask-ml needs its kernel's width, so it is given the best of several on 10,000 rows, at no charge. It ends
with its own k-means by default, and is much faster with scikit-learn's; both are run.
"""

from contextlib import suppress

import dask.array as da
import numpy as np
from measure import parser, table, timed
from peers import dask_ml_clusters
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from stores import ring_rows

from ecb_dask import LandmarkSpectralClustering

TUNING_ROWS = 10_000


def landmark_clusters(X: da.Array, n_clusters: int) -> np.ndarray:
    return np.asarray(LandmarkSpectralClustering(n_clusters, random_state=0).fit(X).labels_)


def best_gamma(X: np.ndarray, truth: np.ndarray, n_clusters: int) -> float:
    scores = {}
    for gamma in np.array([1, 10, 100]) / X.var(axis=0).sum():
        with suppress(ValueError, np.linalg.LinAlgError):  # too narrow a kernel gives NaN
            scores[gamma] = adjusted_rand_score(truth, dask_ml_clusters(da.from_array(X), n_clusters, gamma))
    return float(max(scores, key=scores.get))


def lines(n_rows: int, endings: list[str]):
    sets = {
        "8 blobs": make_blobs(n_rows, 32, centers=8, cluster_std=4, random_state=0),
        "4 rings": ring_rows(0, n_rows),
    }
    for name, (values, truth) in sets.items():
        values, count = values.astype(np.float32), int(truth.max()) + 1
        X, gamma = (
            da.from_array(values, (100_000, -1)),
            best_gamma(values[:TUNING_ROWS], truth[:TUNING_ROWS], count),
        )
        calls = {"LandmarkSpectralClustering": timed(landmark_clusters, X, count)}
        calls |= {
            f"dask-ml, {kmeans}": timed(dask_ml_clusters, X, count, gamma, kmeans) for kmeans in endings
        }
        for method, call in calls.items():
            ratio = call.seconds / calls["LandmarkSpectralClustering"].seconds
            yield name, n_rows, method, call.seconds, ratio, f"{adjusted_rand_score(truth, call.value):.3f}"


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--rows", type=int, default=1_000_000)
    flags.add_argument("--skip-slow", action="store_true", help="leave out dask-ml's own k-means")
    args = flags.parse_args()
    endings = ["sklearn-kmeans"] if args.skip_slow else ["sklearn-kmeans", "kmeans"]
    table(["data", "rows", "method", "seconds", "× ours", "adjusted Rand index"], lines(args.rows, endings))


if __name__ == "__main__":
    main()
