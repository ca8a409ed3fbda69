"""What people use on cells, embeddings and land cover today, after their field's own preparation."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import ndimage
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from benchmarks.common.field_sets import UserSet

BLURS = (0, 1, 2, 4)  # σ, in pixels
MAJORITY_WINDOW = 5


def answers(data: UserSet, y: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each peer's name, and its class for every row. `y` is -1 where there is no label."""
    X, given = prepared(data), y >= 0

    def trained(model, features: np.ndarray = X) -> np.ndarray:
        return model.fit(features[given], y[given]).predict(features)

    yield "logistic regression", trained(LogisticRegression(C=30, max_iter=300))
    for name, model in {"SVM": SVC(C=10), "forest": RandomForestClassifier(random_state=0)}.items():
        yield name, (plain := trained(model))
        if data.grid is not None:
            yield f"{name}, majority filter", majority(plain, data.grid)
            yield f"{name}, blurred bands", majority(trained(model, blurred(data)), data.grid)
    if data.grid is None:
        yield "class means", trained(NearestCentroid())
        yield "5 neighbours", trained(KNeighborsClassifier(weights="distance"))
        yield "self-training", self_trained(X, y)
        means = NearestCentroid().fit(X[given], y[given])
        clusters = KMeans(len(means.classes_), init=means.centroids_, max_iter=10).fit(X).labels_
        yield "seeded k-means", means.classes_[clusters]


@lru_cache(1)
def prepared(data: UserSet) -> np.ndarray:
    if data.name.endswith("counts"):
        logs = np.log1p(data.X / data.X.sum(axis=1, keepdims=True) * 10_000)
        variable = (-logs.var(axis=0)).argsort()[:2000]
        return _unit_spread(PCA(50, random_state=0).fit_transform(np.clip(scale(logs[:, variable]), -10, 10)))
    return _unit_spread(data.X if data.grid is None else scale(data.X))


@lru_cache(1)
def blurred(data: UserSet) -> np.ndarray:
    """The bands, or a hyperspectral scene's 30 whitened components, at several blurs."""
    bands = scale(data.X)
    if bands.shape[1] > 100:
        bands = PCA(30, whiten=True, random_state=0).fit_transform(bands)
    blurs = [ndimage.gaussian_filter(bands.reshape(*data.grid, -1), sigma, axes=(0, 1)) for sigma in BLURS]
    return _unit_spread(scale(np.hstack([blur.reshape(bands.shape) for blur in blurs])))


def majority(classes: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """The commonest class around each pixel, which keeps its own in a tie."""
    masks = [np.float64(classes.reshape(grid) == code) for code in range(classes.max() + 1)]
    votes = [ndimage.uniform_filter(mask, MAJORITY_WINDOW) + mask / 1000 for mask in masks]
    return np.argmax(votes, axis=0).ravel()


def self_trained(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Logistic regression, refitted on the surest 30% of each predicted class, and then on 60%."""

    def fitted(targets: np.ndarray) -> LogisticRegression:
        model = LogisticRegression(C=10, class_weight="balanced", max_iter=200)
        return model.fit(X[targets >= 0], targets[targets >= 0])

    model = fitted(y)
    for share in (0.3, 0.6):
        predicted, targets = model.predict(X), y.copy()
        surest_first = (-model.predict_proba(X).max(axis=1)).argsort()
        for name in model.classes_:
            own = surest_first[((predicted == name) & (y < 0))[surest_first]]
            targets[own[: int(share * own.size)]] = name
        model = fitted(targets)
    return model.predict(X)


def _unit_spread(X: np.ndarray) -> np.ndarray:
    """Centred, with a mean squared length of 1, so that one penalty suits every set."""
    return np.float32((X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum()))
