"""What every estimator does around its algorithm: check parameters, read X, and run or defer the tasks."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Lazy, Rows, as_dask_array
from ecb_dask.estimators.new_rows import with_fitted_columns
from ecb_dask.estimators.parameters import RULES, Rule, as_seed
from ecb_dask.estimators.progress import live_progress
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.in_python import as_rows


class Estimator(BaseEstimator):
    """The base of all our estimators. It checks parameters, and remembers the fitted columns."""

    _rules: ClassVar[Mapping[str, Rule]] = {}  # for parameters that `RULES` lacks, or that differ here

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "missing", "error") != "error"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def _check_parameters(self) -> None:
        """Refuse a parameter that breaks its rule. A default is always allowed."""
        rules = {**RULES, **self._rules}
        for name, parameter in inspect.signature(type(self)).parameters.items():
            value, default = getattr(self, name), parameter.default
            is_default = type(value) is type(default) and value == default
            if name in rules and not is_default:
                rules[name].check(name, value)

    def _seed(self) -> int:
        return as_seed(getattr(self, "random_state", None))

    def _executor(self, rows: Rows) -> Executor:
        return Executor.choose(rows.in_memory, getattr(self, "n_jobs", None))

    @contextmanager
    def _stages(self, rows: Rows) -> Iterator[Stages]:
        executor = self._executor(rows)
        with live_progress(getattr(self, "verbose", False), executor.client) as progress:
            yield Stages(executor, progress=progress)

    def _remember_columns(self, rows: Rows, encoding: Encoding | None) -> None:
        self.encoding_ = encoding
        self.n_features_in_ = rows.n_features if encoding is None else len(encoding.columns)

    @property
    def feature_names_in_(self) -> Any:
        if getattr(self, "encoding_", None) is None:
            raise AttributeError(f"This {type(self).__name__} was not fitted on named columns.")
        return np.array(self.encoding_.names, object)  # type: ignore[union-attr]

    def _new_rows(self, X: Any) -> Rows:
        """Return X with the columns that the model was fitted on."""
        check_is_fitted(self)
        return with_fitted_columns(self, lambda like: as_rows(X, like), "X")


def gather(
    rows: Rows, parts: Sequence[Lazy], trailing: tuple[int, ...], dtype: DTypeLike, executor: Executor
) -> Any:
    """Join one result a block: as a NumPy array if the rows are in memory, or else as a lazy Dask array."""
    if rows.in_memory:
        return np.concatenate(executor.compute(parts, watch=parts))
    return as_dask_array(parts, rows.bounds, trailing, dtype, "result")
