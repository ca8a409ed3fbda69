"""The scikit-learn interface that all our classifiers share."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ecb_dask.algorithms.batches import KEPT_VALUES, link_batches
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Lazy, Rows, share, task
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.estimators import auditing
from ecb_dask.estimators.base import Estimator, gather
from ecb_dask.estimators.input_checks import aligned, check_labelled_rows, check_order, report_missing
from ecb_dask.estimators.new_rows import as_fitted
from ecb_dask.estimators.parameters import as_seed, whole
from ecb_dask.estimators.recognition import check_basis, describe_fitted
from ecb_dask.inference.answers import Fitted
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.inference.fitted_rows import fitted_proba
from ecb_dask.io.data.batches import with_batch
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.in_python import as_rows, encoded_rows
from ecb_dask.io.labels.classes import UNLABELLED, as_labels, given_labels, markers, values_at
from ecb_dask.io.labels.weak import checked_prototypes, read_weak, read_weak_like, with_prototypes
from ecb_dask.io.values import spelling_key
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import best_codes
from ecb_dask.models.weak import WeakModel
from ecb_dask.review import drift
from ecb_dask.review.audit import tags
from ecb_dask.review.audit.audits import AUDIT_ROWS, Truth, draw_audit, proven_threshold
from ecb_dask.review.audit.population import Result
from ecb_dask.review.audit.scores import score_table

ESTIMATES = ("estimated_error", "error_interval", "supervised_error", "view_weights")  # in every summary
CHECKED_BLOCKS = 16  # of lazy data, so that the first block's answers wait for no whole pass


@dataclass(kw_only=True, eq=False, repr=False)
class SemiSupervisedClassifier(ClassifierMixin, Estimator):
    """A classifier that learns from unlabelled rows too. A subclass has its parameters, and `_learn`.

    Data in memory gives NumPy arrays, with no cluster. Dask or zarr data gives lazy Dask arrays, and is
    fitted on the current `Client` if there is one.
    """

    unlabelled: Any = UNLABELLED

    _takes_weak = False

    def fit(
        self, X: Any, y: Any, groups: Any = None, batch: Any = None, weak: Any = None, prototypes: Any = None
    ) -> Self:
        """Learn from all rows of X, from the labels that some of them have, and from any weaker hints.

        Parameters
        ----------
        X : array, sparse array or DataFrame, in memory or in Dask, zarr or xarray
        y : one number or string a row; -1, None, NaN or "" where there is no label
            With `weak` or `prototypes` it may hold no label, or be None. The error is then unknown.
        groups : one value a row, optional
            Labels that share one, such as a polygon or a patient, are held out together.
        batch : one value a row, optional
            Each row's donor, site or day. Batches are laid over one another where shared populations bear
            that out. `predict` then takes each new row's batch too.
        weak : array, DataFrame or dict of them, optional
            Imperfect labels: a column for each source, with y's markers where it says nothing. Columns whose
            rows sum to 1 are one model's probabilities. `y` maps a source that has a legend of its own.
        prototypes : dict, optional
            For some classes or all, a vector like a row of X, such as the class's embedded name.
            Only `ECBClassifier` takes these two.
        """
        with self._fitting(X, y, groups, batch, weak, prototypes) as (rows, fitted, stages):
            parts = fitted_proba(rows, fitted, self.labels_)
            with stages.stage("predict") if rows.in_memory else nullcontext():
                proba = gather(X, rows, parts, self.classes_.shape, np.float32, stages.executor)
        self.label_distributions_, self.transduction_ = proba, self._name_classes(proba)
        return self

    @cached_property
    def transduction_(self) -> Any:
        """Each fitted row's class: its label if it has one, or else the fit's answer."""
        raise self._not_kept("transduction_", "predict")

    @cached_property
    def label_distributions_(self) -> Any:
        """Each fitted row's probabilities. A labelled row has 1 for its label."""
        raise self._not_kept("label_distributions_", "predict_proba")

    def predict(self, X: Any, batch: Any = None, weak: Any = None) -> Any:
        """Return each row's likeliest class, and warn if the rows differ from the fitted ones beyond chance.

        Parameters
        ----------
        X : as for `fit`, with the fitted columns
        batch : one value a row, or one for all, optional
            Each row's batch, if the fit had batches.
        weak : as for `fit`, optional
            What any of the fitted sources of weak labels say of these rows.

        Returns
        -------
        array of shape (n_rows,)
            It is lazy unless X is in memory. A row with no answer has the marker for no label.
        """
        return self._name_classes(self.predict_proba(X, batch, weak))

    def predict_proba(self, X: Any, batch: Any = None, weak: Any = None) -> Any:
        """Return each row's probability of each class. The parameters are those of `predict`.

        Returns
        -------
        array of shape (n_rows, n_classes)
            The columns are in the order of `classes_`. A novel row's probabilities are more even, and those
            of a row with no answer are NaN.
        """
        read = self._new_rows(X)
        rows = self._with_sources(self._placed(read, batch, X), weak, X)
        # A row's answer does not depend on the other rows of its call, but a pixel's does.
        rows = rows if rows.grid else replace(rows, new=True)
        parts, executor = predict_blocks(rows, self.model_), self._executor(rows)
        is_whole = rows.in_memory or len(parts) <= CHECKED_BLOCKS
        checks = check_basis(self, read) if is_whole else []
        if rows.n_rows < drift.FEW_ROWS:
            checks.append(task("drift", drift.warning_for_few, parts[0]))
            executor = Executor(n_jobs=1)  # Starting threads takes longer than answering a few rows.
        else:
            compared = drift.find_drift(rows, self.model_, None if is_whole else CHECKED_BLOCKS)
            checks.append(task("drift", drift.Drift.warning, compared))
        parts = _proba(parts)
        parts[0] = task("proba", _after_warnings, parts[0], checks)  # so lazy answers warn when computed
        return gather(X, rows, parts, self.classes_.shape, np.float32, executor)

    def novelty(self, X: Any, batch: Any = None) -> Any:
        """Measure how far each row lies from the labels. `X` and `batch` are as for `predict`.

        Returns
        -------
        array of shape (n_rows,)
            It runs from 0 to 1, and grows with the distance from the rows that labels spread to. Unless X is
            the fitted data, it also grows with the distance from the fitted rows.
        """
        rows = self._placed(self._new_rows(X), batch, X, by_pixel=True)
        parts = [task("novelty", getattr, part, "novelty") for part in predict_blocks(rows, self.model_)]
        return gather(X, rows, parts, (), np.float32, self._executor(rows))

    def score(self, X: Any, y: Any, sample_weight: Any = None, batch: Any = None) -> float:
        """Return the accuracy on the rows that have a label. A row with no answer counts as wrong.

        Parameters
        ----------
        X, batch : as for `predict`
        y : as for `fit`
        sample_weight : one number a row, optional
        """
        rows = replace(self._placed(self._new_rows(X), batch, X), new=False)  # Novelty changes no class.
        labelled, truth = given_labels(aligned(y, X, "y"), rows.n_rows, self.unlabelled)
        if len(labelled) == 0:
            raise InputError("y has no label to score; in cross-validation, use stratified folds.")
        if sample_weight is not None:
            sample_weight = values_at(sample_weight, labelled, rows.n_rows, "sample_weight")
        unfitted, proba = self.labels_.subset(labelled[:0]), _proba(predict_blocks(rows, self.model_))
        codes = auditing.result_of(proba, rows.bounds, unfitted, self._executor(rows)).codes_at(labelled)
        # A class is found by its value, or by its text if a table was read as strings.
        known = {key: code for code, name in enumerate(self.classes_) for key in (spelling_key(name), name)}
        right = codes == [known.get(value, known.get(spelling_key(value), len(known))) for value in truth]
        return float(np.average(right, weights=sample_weight))

    def audit(
        self,
        X: Any,
        n: int = AUDIT_ROWS,
        *,
        stratified: bool = True,
        random_state: Any = 0,
        batch: Any = None,
    ) -> pd.DataFrame:
        """Draw rows whose true labels will tell how good all the answers for X are.

        Parameters
        ----------
        X, batch : as for `predict`; the rows may be the fitted ones or new
        n : int
            How many rows to draw.
        stratified : bool
            Whether the draw is stratified by answer and confidence, or else uniform.
        random_state : int
            Fixes the draw.

        Returns
        -------
        DataFrame
            Fill in its `label` for each `row`, keep its `audit` column, and give it to `evaluate` or
            `confidence_threshold`.
        """
        whole(1).check("n", n)
        rows, design = draw_audit(self._result(X, batch), int(n), bool(stratified), as_seed(random_state))
        return pd.DataFrame({"row": rows, "label": np.full(len(rows), None), tags.COLUMN: design})

    def evaluate(self, X: Any, truth: Any, batch: Any = None) -> dict[str, Any]:
        """Score the answers for X against true labels.

        Parameters
        ----------
        X, batch : as for `predict`; the rows may be the fitted ones or new
        truth : DataFrame with the columns `row` and `label`, or a vector like the `y` of `fit`

        Returns
        -------
        dict
            It has the keys of `ecb evaluate --json`. The figures under "audit" have 90% intervals if `truth`
            is a table from `audit`.
        """
        return score_table(*self._against(X, truth, batch), auditing.hectares_of(X))

    def confidence_threshold(
        self, X: Any, audit: pd.DataFrame, max_error: float = 0.05, batch: Any = None
    ) -> float:
        """Find the least confidence at which an audit proves that few of the answers are wrong.

        Parameters
        ----------
        X, batch : as they were given to `audit`
        audit : DataFrame
            The table from `audit`, filled in.
        max_error : float
            With 90% confidence, at most this share of the kept answers are wrong.

        Returns
        -------
        float
            Keep the rows whose largest probability is at least this. It applies to `label_distributions_`;
            or, for new rows and in a saved model, to `predict_proba`. It is infinite if no row can be kept.
        """
        return proven_threshold(*self._against(X, audit, batch), max_error).confidence

    def _learn(self, rows: Rows, labels: Labels, stages: Stages) -> Fitted:
        raise NotImplementedError

    def _check_size(self, rows: Rows, labels: Labels) -> None:
        """Refuse too many rows before any is read, in a method that holds them all in memory."""

    @contextmanager
    def _fitting(
        self, X: Any, y: Any, groups: Any, batch: Any, weak: Any, prototypes: Any
    ) -> Iterator[tuple[Rows, Fitted, Stages]]:
        """Read the arguments of `fit`, and fit. Progress shows until the caller has answered the rows."""
        self._check_parameters()
        y, groups = aligned(y, X, "y"), aligned(groups, X, "groups")
        rows, encoding = encoded_rows(X)
        if weak is None and prototypes is None:
            labels = as_labels(y, rows.n_rows, groups, self.unlabelled)
        else:
            rows, labels = self._read_hints(rows, X, y, groups, weak, prototypes)
        with self._stages(rows) as stages:
            rows = with_batch(rows, aligned(batch, X, "batch"), stages.executor)
            yield *self._fit_rows(rows, labels, stages, encoding), stages

    def _read_hints(
        self, rows: Rows, X: Any, y: Any, groups: Any, weak: Any, prototypes: Any
    ) -> tuple[Rows, Labels]:
        """Return the rows with their weak labels and prototypes, and the trusted labels, if there are any."""
        if not self._takes_weak:
            raise InputError(f"{type(self).__name__} takes no weak labels or prototypes; use ECBClassifier.")
        _check_order_of_sources(weak, X)
        numbers, values = np.empty(0, np.int64), np.empty(0)
        if y is not None:
            numbers, values = given_labels(y, rows.n_rows, self.unlabelled)
        given = numbers, values, None if groups is None else values_at(groups, numbers, rows.n_rows, "groups")
        vectors = checked_prototypes(prototypes, rows.n_features)
        rows, labels = read_weak(weak, list(vectors), rows, given, self._executor(rows), self.unlabelled, X)
        return with_prototypes(rows, labels, vectors), labels

    @property
    def _has_sources(self) -> bool:
        return isinstance(self.model_, WeakModel) and bool(self.model_.sources.names)

    def _with_sources(self, rows: Rows, weak: Any, X: Any) -> Rows:
        if weak is None:
            return rows
        if not self._has_sources:
            raise InputError("The model was fitted without weak labels; leave them out, or fit with them.")
        _check_order_of_sources(weak, X)
        return read_weak_like(weak, rows, self.model_.sources, self._executor(rows), self.unlabelled, X)

    def _fit_rows(
        self, rows: Rows, labels: Labels, stages: Stages, encoding: Encoding | None = None
    ) -> tuple[Rows, Fitted]:
        """Fit, for Python and the commands alike. Return the rows as the model sees them, and the result."""
        self._check_parameters()
        self._check_size(rows, labels)
        executor, linked, shifts = stages.executor, rows, None
        if rows.batch is not None:
            rows, linked, shifts = link_batches(stages, rows, labels, self._seed())
        kept = linked
        if 0 < len(labels.rows) * rows.n_features <= KEPT_VALUES:
            kept = linked.keeping("labelled-rows", labels.rows, executor)
        check_labelled_rows(kept, labels, self.missing, executor)
        fitted = self._learn(kept, labels, stages)
        # Either has read its labelled rows by now.
        known = describe_fitted(rows if rows.batch else kept, labels, executor)

        for name in ("transduction_", "label_distributions_", "batch_shifts_"):
            self.__dict__.pop(name, None)
        self.model_ = cast(Any, fitted.model)
        self.labels_, self.classes_, (self.fitted_data_, self.known_row_) = labels, labels.classes, known
        self._batch = rows.batch  # as long as the data, so it is not saved
        if shifts is not None:
            self.batch_shifts_ = shifts
        self._remember_columns(rows, encoding)
        report_missing(self.model_.space.scaling, rows)
        return linked, fitted

    def _placed(self, rows: Rows, batch: Any, X: Any, by_pixel: bool = False) -> Rows:
        """Return X's rows as the model is to answer them. Their `new` is a task that tells if they are new.

        The fitted data needs no `batch` until the model is saved.
        """
        if self.fitted_data_ is None:  # An older model knows only its labels' rows.
            new = share(rows.n_rows <= self.labels_.rows[-1])
        else:
            new = self.fitted_data_.differs_from(rows)
        executor, fitted_batch = self._executor(rows), getattr(self, "_batch", None)
        if batch is None and fitted_batch is not None and not executor.compute([new])[0]:
            rows = replace(rows, batch=fitted_batch)
        rows = with_batch(rows, aligned(batch, X, "batch"), executor)
        return replace(as_fitted(self, rows, executor, by_pixel), new=new)

    def _reviewed(self, X: Any, batch: Any = None) -> tuple[Rows, Labels]:
        """Return the fitted data with its labels, or new rows with none."""
        rows, labels = self._placed(self._new_rows(X), batch, X), self.labels_
        [new] = self._executor(rows).compute([cast(Lazy, rows.new)])
        return replace(rows, new=bool(new)), labels.subset(labels.rows[:0]) if new else labels

    def _result(self, X: Any, batch: Any) -> Result:
        """Return the answers that the user has for X: the fit's if they are kept, or else `predict`'s."""
        rows, labels = self._reviewed(X, batch)
        executor = self._executor(rows)
        if not rows.new and "label_distributions_" in vars(self):
            kept = as_rows(self.label_distributions_)
            result = auditing.result_of(kept.as_blocks(), kept.bounds, labels, executor)
        else:
            predictions = predict_blocks(rows if rows.grid else replace(rows, new=True), self.model_)
            result = auditing.result_of(_proba(predictions), rows.bounds, labels, executor)
        if rows.in_memory or executor.client:  # Otherwise they may not fit, and each pass makes them again.
            return replace(result, parts=executor.persist(result.parts))
        return result

    def _against(self, X: Any, truth: Any, batch: Any) -> tuple[Result, Truth]:
        result = self._result(X, batch)
        return result, auditing.read_truth(truth, X, int(result.bounds[-1]), self.unlabelled)

    def _name_classes(self, proba: Any) -> Any:
        """Return each row's likeliest class, or the marker for no label if it has no answer."""
        classes, marker = self.classes_, markers(self.unlabelled)[0]
        if self.missing == "auto" and classes.dtype.kind == "U" and not isinstance(marker, str):
            marker = ""  # so that an array of strings stays one
        if isinstance(proba, np.ndarray):
            return _likeliest(proba, classes, marker)
        if self.missing != "error":  # Every block must have the type that one with a marker needs.
            classes = _with_marker(classes, marker)[:-1]
        name = partial(_likeliest, classes=classes, marker=marker)
        return proba.map_blocks(name, drop_axis=1, meta=classes[:0])

    def _findings(self) -> dict[str, Any]:
        """Return what every summary says of the fit's labels, and any estimates that the method makes."""
        counts = np.bincount(self.labels_.codes, minlength=len(self.classes_))
        estimates = {name: getattr(self, f"{name}_", None) for name in (*ESTIMATES, "estimated_precision")}
        return {"classes": self.classes_.tolist(), "label_counts": counts} | estimates

    def _not_kept(self, name: str, method: str) -> AttributeError:
        check_is_fitted(self)
        return AttributeError(f"A saved model has no {name}, which is as long as the data; call {method}(X).")


def _check_order_of_sources(weak: Any, X: Any) -> None:
    tables = {"weak": weak}
    if isinstance(weak, Mapping | list | tuple):
        named = weak.items() if isinstance(weak, Mapping) else enumerate(weak)
        tables = {f"weak[{key!r}]": table for key, table in named if hasattr(table, "iloc")}
    for name, table in tables.items():
        check_order(table, X, name)


def _proba(predictions: list[Lazy]) -> list[Lazy]:
    return [task("proba", getattr, part, "proba") for part in predictions]


def _after_warnings(result: Array, messages: list[str | None]) -> Array:
    """Give the first warning, which from a cluster's worker reaches the client, and pass the result on."""
    if message := next(filter(None, messages), None):
        sys.modules.get("distributed", warnings).warn(message, InputWarning)
    return result


def _likeliest(proba: Array, classes: Array, marker: Any) -> Array:
    codes = best_codes(proba)
    return (_with_marker(classes, marker) if (codes < 0).any() else classes)[codes]


def _with_marker(classes: Array, marker: Any) -> Array:
    """Return the classes and then the marker, in a type that changes neither."""
    if classes.dtype.kind in "iuf" and isinstance(marker, Real):
        dtype = np.min_scalar_type(marker) if isinstance(marker, int) else None
        return np.append(classes, np.array(marker, dtype))
    is_text = classes.dtype.kind == "U" and isinstance(marker, str)
    return np.append(classes, marker) if is_text else np.array([*classes.tolist(), marker], object)
