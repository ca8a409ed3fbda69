"""What a user would pick instead. They need the `peers` extra, and are imported when they are called."""

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.semi_supervised import LabelSpreading


def principal_components(X: np.ndarray, count: int = 50) -> np.ndarray:
    if X.shape[1] > count:
        X = PCA(count, random_state=0).fit(_sample(X, 20_000)).transform(X)
    return np.ascontiguousarray(X, np.float32)


def faiss_neighbors(X: np.ndarray, k: int, probes: int) -> tuple[np.ndarray, np.ndarray]:
    """k + 1 indices, the row's own among them, and squared distances, from √n inverted lists."""
    import faiss

    n_lists = int(len(X) ** 0.5)
    lists = faiss.IndexIVFFlat(faiss.IndexFlatL2(X.shape[1]), X.shape[1], n_lists)
    lists.train(_sample(X, 64 * n_lists))
    lists.add(X)
    lists.nprobe = probes
    return lists.search(X, k + 1)[::-1]


def pynndescent_neighbors(X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    from pynndescent import NNDescent

    return NNDescent(X, n_neighbors=k + 1, random_state=0).neighbor_graph


def poisson_fast(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Poisson learning (Calder et al. 2020) on faiss's 10 neighbours among 50 principal components."""
    import graphlearning

    indices, squared = faiss_neighbors(principal_components(X), 10, probes=4)
    rows = np.indices(indices.shape)[0]
    squared = np.where(indices < 0, 0, squared).astype(np.float64)  # faiss pads short lists with -1
    weights = np.exp(-4 * squared / squared[:, -1:].clip(1e-12))
    edges = (indices >= 0) & (indices != rows)
    graph = sp.csr_matrix((weights[edges] / 2, (rows[edges], indices[edges])), shape=(len(X), len(X)))
    labelled = np.flatnonzero(y >= 0)
    classes, codes = np.unique(y[labelled], return_inverse=True)
    learner = graphlearning.ssl.poisson(graph + graph.T, solver="gradient_descent")
    return classes[learner.fit_predict(labelled, codes)]


def label_spreading(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    model = LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=200, n_jobs=-1)
    return model.fit(X, y).transduction_


def dask_ml_clusters(X, n_clusters: int, gamma: float, kmeans: str = "sklearn-kmeans") -> np.ndarray:
    from dask_ml.cluster import SpectralClustering

    model = SpectralClustering(
        n_clusters, gamma=gamma, assign_labels=kmeans, persist_embedding=True, random_state=0
    )
    return np.asarray(model.fit(X).labels_)


def _sample(X: np.ndarray, size: int) -> np.ndarray:
    return X[np.random.default_rng(0).permutation(len(X))[:size]]
