"""The papers' other methods. They run in memory, and ECB's pipeline imports none of this."""

from ecb_dask.classic.cluster_estimators import CBoostClassifier, ClusterRegClassifier
from ecb_dask.classic.graph_estimators import ConsistencyClassifier, HarmonicClassifier, LDSClassifier

METHODS: dict[str, type] = {  # by their names in `--method`
    "clusterreg": ClusterRegClassifier,
    "cboost": CBoostClassifier,
    "consistency": ConsistencyClassifier,
    "harmonic": HarmonicClassifier,
    "lds": LDSClassifier,
}
