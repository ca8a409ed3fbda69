"""What every estimator does around its algorithm: check parameters, read X, and run or defer the tasks."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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
from ecb_dask.io.values import is_instance


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator):
    """The base of all our estimators. It checks parameters, and remembers the fitted columns.

    An estimator is a dataclass whose fields are its parameters, as `ECBClassifier` describes them.
    """

    metric: str = "auto"
    missing: str = "auto"
    n_jobs: int | None = None
    verbose: bool | None = None
    random_state: Any = None

    _rules: ClassVar[Mapping[str, Rule]] = {}  # for parameters that `RULES` lacks, or that differ here

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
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
        return as_seed(self.random_state)

    def _executor(self, rows: Rows) -> Executor:
        return Executor.choose(rows.in_memory, self.n_jobs)

    @contextmanager
    def _stages(self, rows: Rows) -> Iterator[Stages]:
        executor = self._executor(rows)
        with live_progress(self.verbose, executor.client) as progress:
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
    X: Any, rows: Rows, parts: Sequence[Lazy], trailing: tuple[int, ...], dtype: DTypeLike, executor: Executor
) -> Any:
    """Join one result for each block of X: as a NumPy array if X is in memory, or else as a lazy Dask array.

    For a Dask DataFrame that has a chunk for each partition, so that it can be made a column.
    """
    if rows.in_memory:
        return np.concatenate(executor.compute(parts, watch=parts))
    result = as_dask_array(parts, rows.bounds, trailing, dtype, "result")
    if is_instance(X, "dask.dataframe", "DataFrame") and rows.chunk_bounds is not None:
        return result.rechunk({0: tuple(np.diff(rows.chunk_bounds).tolist())})
    return result
