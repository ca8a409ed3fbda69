"""The scikit-learn interface that all our classifiers share."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ecb_dask.algorithms.batches import shifted
from ecb_dask.algorithms.stages import Event, Stages
from ecb_dask.blocks import Executor, Rows, as_dask_array, task
from ecb_dask.errors import InputError
from ecb_dask.estimators import answers, auditing, new_rows
from ecb_dask.estimators.base import Estimator, gather
from ecb_dask.estimators.batches import link_batches
from ecb_dask.estimators.input_checks import aligned, can_keep, check_order, inspect_labelled, report_missing
from ecb_dask.estimators.parameters import as_seed, whole
from ecb_dask.estimators.recognition import FittedData
from ecb_dask.inference.answers import Fitted
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.inference.fitted_rows import fitted_proba
from ecb_dask.io.data.batches import read_batch
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.in_python import encoded_rows
from ecb_dask.io.labels.classes import UNLABELLED, as_labels, given_labels, markers, values_at
from ecb_dask.io.labels.weak import checked_prototypes, read_weak, read_weak_like, with_prototypes
from ecb_dask.io.values import spelling_key
from ecb_dask.models.batches import BatchShifts
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import Predictor
from ecb_dask.models.weak import WeakModel
from ecb_dask.review import drift
from ecb_dask.review.audit import tags
from ecb_dask.review.audit.audits import AUDIT_ROWS, Truth, draw_audit, proven_threshold
from ecb_dask.review.audit.population import Result
from ecb_dask.review.audit.scores import score_table

CHECKED_BLOCKS = 16  # of lazy data, so that the first block's answers wait for no whole pass


class SemiSupervisedClassifier(ClassifierMixin, Estimator):
    """A classifier that learns from unlabelled rows too. A subclass has `__init__` and `_learn`.

    Data in memory gives NumPy arrays, with no cluster. Dask or zarr data gives lazy Dask arrays, and is
    fitted on the current `Client` if there is one.
    """

    model_: Any
    fitted_data_: FittedData
    batch_shifts_: BatchShifts  # only after a fit with batches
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
        rows, labels, encoding = self._read(X, y, groups, weak, prototypes)
        with self._stages(rows) as stages:
            if not rows.in_memory:  # Reading the labelled rows can be long, and comes before any stage.
                stages.report(Event("sample", "started", 0.0, "reading the labelled rows"))
            given = _with_batch(rows, batch, X, stages.executor)
            linked, fitted = self._fit_rows(given, labels, stages, encoding)
            parts = fitted_proba(linked, fitted, labels)
            with stages.stage("predict") if rows.in_memory else nullcontext():
                proba = gather(rows, parts, (labels.n_classes,), np.float32, stages.executor)
        self.label_distributions_ = answers.beside(X, rows, proba)
        self.transduction_ = self._name_classes(self.label_distributions_)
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
        return self._proba(X, self._with_sources(self._rows(X, batch), weak, X))

    def novelty(self, X: Any, batch: Any = None) -> Any:
        """Measure how far each row lies from the labels. `X` and `batch` are as for `predict`.

        Returns
        -------
        array of shape (n_rows,)
            It runs from 0 to 1, and grows with the distance from the rows that labels spread to. Unless X is
            the fitted data, it also grows with the distance from the fitted rows.
        """
        rows = self._recognised(self._rows(X, batch, by_pixel=True))
        parts = [task("novelty", getattr, part, "novelty") for part in predict_blocks(rows, self.model_)]
        return answers.beside(X, rows, gather(rows, parts, (), np.float32, self._executor(rows)))

    def score(self, X: Any, y: Any, sample_weight: Any = None, batch: Any = None) -> float:
        """Return the accuracy on the rows that have a label. A row with no answer counts as wrong.

        Parameters
        ----------
        X, batch : as for `predict`
        y : as for `fit`
        sample_weight : one number a row, optional
        """
        rows = replace(self._rows(X, batch), new=False)  # Novelty changes no row's class.
        labelled, truth = given_labels(aligned(y, X, "y"), rows.n_rows, self._unlabelled)
        if len(labelled) == 0:
            raise InputError("y has no label to score; in cross-validation, use stratified folds.")
        if sample_weight is not None:
            sample_weight = values_at(sample_weight, labelled, rows.n_rows, "sample_weight")
        cuts = np.searchsorted(labelled, rows.bounds)
        blocks = np.flatnonzero(np.diff(cuts))
        wanted = [labelled[cuts[i] : cuts[i + 1]] - rows.bounds[i] for i in blocks]
        found = zip(predict_blocks(rows, self.model_, blocks=blocks), wanted, strict=True)
        parts = [task("score", answers.codes_at, *pair) for pair in found]
        codes = np.concatenate(self._executor(rows).compute(parts))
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

    def _learn(self, rows: Rows, labels: Labels, stages: Stages) -> Predictor | Fitted:
        raise NotImplementedError

    def _check_size(self, rows: Rows, labels: Labels) -> None:
        """Refuse too many rows before any is read, in a method that holds them all in memory."""

    def _read(
        self, X: Any, y: Any, groups: Any, weak: Any = None, prototypes: Any = None
    ) -> tuple[Rows, Labels, Encoding | None]:
        """Check the arguments of `fit`, and return the rows, the labels and the columns' encoding."""
        self._check_parameters()
        y, groups = aligned(y, X, "y"), aligned(groups, X, "groups")
        rows, encoding = encoded_rows(X)
        if weak is None and prototypes is None:
            return rows, as_labels(y, rows.n_rows, groups, self._unlabelled), encoding
        if not self._takes_weak:
            raise InputError(f"{type(self).__name__} takes no weak labels or prototypes; use ECBClassifier.")
        _check_order_of_sources(weak, X)
        numbers, values = np.empty(0, np.int64), np.empty(0)
        if y is not None:
            numbers, values = given_labels(y, rows.n_rows, self._unlabelled)
        given = numbers, values, None if groups is None else values_at(groups, numbers, rows.n_rows, "groups")
        vectors = checked_prototypes(prototypes, rows.n_features)
        rows, labels = read_weak(weak, list(vectors), rows, given, self._executor(rows), self._unlabelled, X)
        return with_prototypes(rows, labels, vectors), labels, encoding

    @property
    def _has_sources(self) -> bool:
        return isinstance(self.model_, WeakModel) and bool(self.model_.sources.names)

    def _with_sources(self, rows: Rows, weak: Any, X: Any) -> Rows:
        if weak is None:
            return rows
        if not self._has_sources:
            raise InputError("The model was fitted without weak labels; leave them out, or fit with them.")
        _check_order_of_sources(weak, X)
        return read_weak_like(weak, rows, self.model_.sources, self._executor(rows), self._unlabelled, X)

    def _fit_rows(
        self, rows: Rows, labels: Labels, stages: Stages, encoding: Encoding | None = None
    ) -> tuple[Rows, Fitted]:
        """Fit, for Python and the commands alike. Return the rows as the model sees them, and the result."""
        self._check_parameters()
        self._check_size(rows, labels)
        facts: dict[str, Any] = {"_batch": rows.batch}  # as long as the data, so it is not saved
        if rows.batch is not None:
            rows, facts["batch_shifts_"] = link_batches(stages, rows, labels, self._seed())
        executor, missing = stages.executor, getattr(self, "missing", "error")
        kept = rows.keeping("labelled-rows", labels.rows, executor) if can_keep(rows, labels) else rows
        facts["known_row_"] = inspect_labelled(kept, labels, missing, executor)
        learnt = self._learn(kept, labels, stages)
        fitted = learnt if isinstance(learnt, Fitted) else Fitted(learnt)
        facts["fitted_data_"] = FittedData.of(kept, labels, executor)

        for name in ("transduction_", "label_distributions_", "batch_shifts_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(facts)
        self.model_, self.labels_, self.classes_ = fitted.model, labels, labels.classes
        self._remember_columns(rows, encoding)
        report_missing(self.model_.space.scaling, rows)
        return rows, fitted

    def _rows(self, X: Any, batch: Any, by_pixel: bool = False) -> Rows:
        """Return X as the model is to answer it.

        The fitted data needs no `batch` until the model is saved.
        """
        rows = self._new_rows(X)
        executor, fitted_batch = self._executor(rows), getattr(self, "_batch", None)
        if batch is None and fitted_batch is not None and fitted_batch.bounds[-1] == rows.n_rows:
            linked = shifted(replace(rows, batch=fitted_batch, new=True), self.batch_shifts_)
            if self.fitted_data_.matches(linked, executor):
                return linked
        return new_rows.as_fitted(self, _with_batch(rows, batch, X, executor), executor, by_pixel)

    def _reviewed(self, X: Any, batch: Any = None) -> tuple[Rows, Labels]:
        """Return the fitted data with its labels, or new rows with none."""
        rows, labels = self._rows(X, batch), self.labels_
        if hasattr(self, "fitted_data_"):
            is_fitted = self.fitted_data_.matches(rows, self._executor(rows))
        else:  # An older model knows only its labels' rows.
            is_fitted = rows.n_rows > labels.rows[-1]
        return (replace(rows, new=False), labels) if is_fitted else (rows, labels.subset(labels.rows[:0]))

    def _recognised(self, rows: Rows) -> Rows:
        """Mark the rows as new only if they turn out, when read, not to be the fitted data."""
        return (
            replace(rows, new=self.fitted_data_.differs_from(rows)) if hasattr(self, "fitted_data_") else rows
        )

    def _proba(self, X: Any, rows: Rows) -> Any:
        """Return the probabilities.

        The checks for drift are tasks too, so lazy answers warn when computed.
        """
        # A row's answer does not depend on the other rows of its call, but a pixel's does.
        parts = predict_blocks(rows if rows.grid is None else self._recognised(rows), self.model_)
        is_whole = rows.in_memory or len(parts) <= CHECKED_BLOCKS
        messages = new_rows.check_basis(self, rows) if is_whole else []
        if rows.n_rows < drift.FEW_ROWS:
            messages.append(task("drift", drift.warning_for_few, parts[0]))
        else:
            compared = drift.find_drift(rows, self.model_, None if is_whole else CHECKED_BLOCKS)
            messages.append(task("drift", drift.Drift.warning, compared))
        parts = [task("proba", getattr, part, "proba") for part in parts]
        if rows.in_memory:
            # Starting threads takes longer than answering a few rows.
            executor = self._executor(rows) if rows.n_rows >= drift.FEW_ROWS else Executor(n_jobs=1)
            found = executor.compute([*parts, *messages])
            return new_rows.after_warnings(np.concatenate(found[: len(parts)]), found[len(parts) :])
        parts[0] = task("proba", new_rows.after_warnings, parts[0], messages)
        proba = as_dask_array(parts, rows.bounds, (len(self.classes_),), np.float32, "proba")
        return answers.beside(X, rows, proba)

    def _result(self, X: Any, batch: Any) -> Result:
        rows, labels = self._reviewed(X, batch)
        return auditing.result_of(self, rows, labels, self._executor(rows))

    def _against(self, X: Any, truth: Any, batch: Any) -> tuple[Result, Truth]:
        result = self._result(X, batch)
        return result, auditing.read_truth(truth, X, int(result.bounds[-1]), self._unlabelled)

    @property
    def _unlabelled(self) -> Any:
        return getattr(self, "unlabelled", UNLABELLED)

    def _name_classes(self, proba: Any) -> Any:
        classes, marker = self.classes_, markers(self._unlabelled)[0]
        missing = getattr(self, "missing", "error")
        if missing == "auto" and classes.dtype.kind == "U" and not isinstance(marker, str):
            marker = ""  # so that an array of strings stays one
        if isinstance(proba, np.ndarray):
            return answers.name_classes(proba, classes, marker)
        if missing != "error":
            # Every block must have the type that one with a marker needs.
            classes = answers.with_marker(classes, marker)[:-1]
        parts = [
            task("label", answers.name_classes, part, classes, marker) for part in proba.to_delayed()[:, 0]
        ]
        return as_dask_array(parts, np.cumsum([0, *proba.chunks[0]]), (), classes.dtype, "label")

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


def _with_batch(rows: Rows, batch: Any, X: Any, executor: Executor) -> Rows:
    if batch is None:
        return rows
    values = batch if np.isscalar(batch) else aligned(batch, X, "batch")
    return replace(rows, batch=read_batch(values, rows.n_rows, executor))
