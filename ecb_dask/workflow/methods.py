"""Makes an estimator from a method's name and the user's settings."""

from difflib import get_close_matches
from typing import Any

from ecb_dask.classic import METHODS
from ecb_dask.errors import InputError
from ecb_dask.estimators.ecb import ECBClassifier

# Parameters that a flag stands for, since the estimator is not the one that reads or schedules here.
FLAGS = {"n_jobs": "--workers", "unlabelled": "--unlabelled", "verbose": "--quiet"}


def make_estimator(method: str, settings: dict[str, Any]) -> Any:
    """Make a checked estimator. `settings` must be its parameters."""
    estimator = ECBClassifier() if method == "ecb" else METHODS[method]()
    names = list(parameters(estimator))
    for name in settings:
        if name in FLAGS:
            raise InputError(f"{name} has no effect in `ecb fit`; use {FLAGS[name]}")
        if name not in names:
            close = get_close_matches(name, names, n=1)
            remedy = f"did you mean {close[0]}?" if close else f"it has {', '.join(names)}"
            raise InputError(f"--set: the method {method} has no parameter {name!r}; {remedy}")
    estimator.set_params(**settings)
    estimator._check_parameters()
    return estimator


def parameters(estimator: Any) -> dict[str, Any]:
    """Return the estimator's parameters that bear on the result."""
    return {name: value for name, value in estimator.get_params().items() if name not in FLAGS}
