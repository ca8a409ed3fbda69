"""Landmark spectral clustering on its own."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from ecb_dask.algorithms.embedding.spectral import assign_clusters, cluster_rows
from ecb_dask.algorithms.settings import Settings
from ecb_dask.blocks import Rows
from ecb_dask.errors import InputError
from ecb_dask.estimators.base import Estimator, gather
from ecb_dask.io.data.in_python import encoded_rows


@dataclass(eq=False, repr=False)
class LandmarkSpectralClustering(ClusterMixin, Estimator):
    """Spectral clustering through landmarks (Chen and Cai 2011), in time linear in the rows.

    Parameters
    ----------
    n_clusters : int
        K, the number of clusters.
    n_landmarks : int
        P, the number of landmarks, which is cut to half the rows.
    metric, missing, n_jobs, verbose, random_state
        As in `ECBClassifier`.

    Attributes
    ----------
    labels_ : each fitted row's cluster, or -1 if it was skipped; a lazy Dask array unless X is in memory
    """

    n_clusters: int = 8
    n_landmarks: int = 500

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is there for scikit-learn's pipelines."""
        self._check_parameters()
        rows, encoding = encoded_rows(X)
        if self.n_clusters > self.n_landmarks:
            raise InputError(f"n_clusters is {self.n_clusters}, more than n_landmarks; raise n_landmarks.")
        if rows.n_rows < max(self.n_clusters, 2):
            raise InputError(
                f"X has {rows.n_rows} sample(s), too few for {self.n_clusters} clusters; add rows."
            )
        with self._stages(rows) as stages:
            settings = Settings(
                "lsc",
                n_landmarks=self.n_landmarks,
                metric=self.metric,
                missing=self.missing,
                seed=self._seed(),
            )
            self.model_ = cluster_rows(stages, rows, self.n_clusters, settings)
        self._remember_columns(rows, encoding)
        self.labels_ = self._assign(X, rows)
        return self

    def predict(self, X: Any) -> Any:
        """Return each row's cluster, as a lazy Dask array unless X is in memory."""
        return self._assign(X, self._new_rows(X))

    def _assign(self, X: Any, rows: Rows) -> Any:
        parts = rows.map("assign-clusters", assign_clusters, self.model_)
        return gather(X, rows, parts, (), np.int64, self._executor(rows))
