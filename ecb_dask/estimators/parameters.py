"""The values that parameters may take. A name means the same in every estimator that has it."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ecb_dask.algorithms.embedding.units import METRICS
from ecb_dask.errors import InputError
from ecb_dask.io.labels.classes import markers

MAX_LANDMARKS = 5000  # their Gram matrix is factorised in one task


class Rule(NamedTuple):
    """A test of a parameter's value, and the words for what it allows. `a | b` allows what either does."""

    description: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description}, or {other.description}", lambda v: self.allows(v) or other.allows(v)
        )

    def check(self, name: str, value: Any) -> None:
        if not self.allows(value):
            raise InputError(f"{name} is {value!r}, but must be {self.description}.")


def whole(least: int, most: float = math.inf) -> Rule:
    limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    return Rule(f"a whole number {limits}", lambda v: _is(v, Integral) and least <= v <= most)


def positive(most: float = math.inf) -> Rule:
    description = "a number above 0" + (f" and at most {most}" if most < math.inf else "")
    return Rule(description, lambda v: _is(v, Real) and 0 < v <= most and math.isfinite(v))


def at_least(least: float) -> Rule:
    return Rule(f"a number of at least {least}", lambda v: _is(v, Real) and least <= v < math.inf)


def one_of(*options: Any) -> Rule:
    return Rule(" or ".join(map(repr, options)), lambda v: pd.api.types.is_scalar(v) and v in options)


def as_seed(random_state: Any) -> int:
    """Turn a `random_state` into a whole number."""
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    return int(np.random.default_rng(random_state).integers(2**31 - 1))


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


NONE = one_of(None)

RULES = {
    "n_estimators": whole(0),
    "learning_rate": positive(),
    "n_neighbors": whole(1),
    "n_clusters": whole(1),
    "sample_size": whole(1),
    "n_centers": whole(1),
    "n_landmarks": whole(2, MAX_LANDMARKS),
    "unlabelled_weight": positive(),
    "metric": one_of(*METRICS),
    "structure": one_of("auto", "lsc"),
    "neighbor_search": one_of("auto", "exact", "pynndescent"),
    "missing": one_of("auto", "error", "impute", "skip"),
    "unlabelled": Rule(
        "a number or a string, or a list of them", lambda v: all(map(pd.api.types.is_scalar, markers(v)))
    ),
    "n_jobs": Rule("a whole number other than 0", lambda v: _is(v, Integral) and v != 0) | NONE,
    "verbose": one_of(None, False, True) | whole(0),
    "random_state": Rule("a whole number from 0 to 2**32 - 1", lambda v: _is(v, Integral) and 0 <= v < 2**32)
    | Rule("a NumPy generator", lambda v: isinstance(v, np.random.RandomState | np.random.Generator))
    | NONE,
}
