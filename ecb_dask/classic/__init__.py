"""The papers' other methods. They run in memory, and ECB's pipeline imports none of this."""

from collections.abc import Iterator, Mapping

import ecb_dask

_NAMES = {
    "clusterreg": "ClusterRegClassifier",
    "cboost": "CBoostClassifier",
    "consistency": "ConsistencyClassifier",
    "harmonic": "HarmonicClassifier",
    "lds": "LDSClassifier",
}


class _Methods(Mapping[str, type]):
    """Maps each `--method` name to its class, which is imported only when it is looked up."""

    def __getitem__(self, method: str) -> type:
        return getattr(ecb_dask, _NAMES[method])

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


METHODS: Mapping[str, type] = _Methods()
