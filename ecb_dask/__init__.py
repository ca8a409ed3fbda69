"""Label millions of rows from a few hundred labels."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

__version__ = version("ecb-dask")

# Names load on first use, so that `ecb --help` imports neither Dask nor scikit-learn.
_HOMES = {
    "ECBClassifier": "estimators.ecb",
    "ClusterRegClassifier": "classic.cluster_estimators",
    "CBoostClassifier": "classic.cluster_estimators",
    "ConsistencyClassifier": "classic.graph_estimators",
    "HarmonicClassifier": "classic.graph_estimators",
    "LDSClassifier": "classic.graph_estimators",
    "LandmarkSpectralClustering": "estimators.lsc",
    "nearest_neighbors": "estimators.neighbors",
    "embed": "estimators.embedding",
    "search": "estimators.search",
    "annotate": "estimators.cells",
    "label": "labelling.page",
    "save": "estimators.storage",
    "load": "estimators.storage",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
