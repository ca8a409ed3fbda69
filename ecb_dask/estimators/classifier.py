"""The scikit-learn front that all classifiers share."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ecb_dask.algorithms.embedding.sample import missing_setting
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Rows, as_dask_array, task
from ecb_dask.errors import InputError
from ecb_dask.estimators import answers, input_checks
from ecb_dask.estimators.auditing import Auditable
from ecb_dask.inference.answers import Fitted
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.data.batches import read_batch
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.in_python import encoded_rows, row_values
from ecb_dask.io.labels.classes import UNLABELLED, as_labels, given_labels, markers, values_at
from ecb_dask.io.values import as_text
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import NOVEL, Predictor


class SemiSupervisedClassifier(ClassifierMixin, Auditable):
    """A subclass writes `__init__` and `_learn`.

    Data in memory gives NumPy arrays, with no cluster. Dask or zarr data gives lazy Dask arrays, and is
    fitted on the current `Client` if there is one.
    """

    def fit(self, X: Any, y: Any, groups: Any = None, batch: Any = None) -> Self:
        """Learn from all rows of X, and from the labels that some of them have.

        Parameters
        ----------
        X : array, sparse array or DataFrame, in memory or in Dask, zarr or xarray
        y : one number or string a row; -1, None, NaN or "" where there is no label
        groups : one value a row, optional
            Labels that share one, such as a polygon or a patient, are held out together.
        batch : one value a row, optional
            Each row's donor, site or day. Batches are laid over one another where shared populations bear
            that out. `predict` needs none, and takes its rows for one new batch.
        """
        self._check_parameters()
        input_checks.check_order(y, X, "y")
        input_checks.check_order(groups, X, "groups")
        input_checks.check_order(batch, X, "batch")
        rows, encoding = encoded_rows(X)
        labels = as_labels(
            row_values(y, X, "y"), rows.n_rows, row_values(groups, X, "groups"), self._unlabelled
        )
        with self._stages(rows) as stages:
            if batch is not None:
                rows = replace(
                    rows, batch=read_batch(row_values(batch, X, "batch"), rows.n_rows, stages.executor)
                )
            rows = self._link_batches(rows, labels, stages)
            fitted = self._transduce(rows, labels, stages, encoding)
            parts = [task("proba", getattr, part, "proba") for part in predict_blocks(rows, fitted, labels)]
            proba: Any
            if rows.in_memory:
                with stages.stage("predict"):
                    proba = np.concatenate(stages.executor.compute(parts, watch=parts))
            else:
                proba = as_dask_array(parts, rows.bounds, (labels.n_classes,), np.float32, "proba")
        self.label_distributions_, self.transduction_ = proba, self._name_classes(proba)
        return self

    @cached_property
    def transduction_(self) -> Any:
        """Each fitted row's class: its given label, a large pool's answer, or else what `predict` says."""
        raise self._not_kept("transduction_", "predict")

    @cached_property
    def label_distributions_(self) -> Any:
        """Each fitted row's probabilities, of which a given label has all."""
        raise self._not_kept("label_distributions_", "predict_proba")

    def predict(self, X: Any) -> Any:
        """Each row's likeliest class. A row with no answer gets the marker for no label."""
        return self._name_classes(self.predict_proba(X))

    def predict_proba(self, X: Any) -> Any:
        """Each row's probabilities, in the order of `classes_`. A row with no answer gets NaN."""
        rows = self._new_rows(X)
        parts = predict_blocks(self._as_new_batch(rows), self.model_)
        if not rows.in_memory:
            parts = [task("proba", getattr, part, "proba") for part in parts]
            return self._gather(rows, parts, (len(self.classes_),), np.float32)
        found = self._executor(rows).compute(parts)
        input_checks.warn_of_own_basis(self, rows, self._executor(rows))
        answers.warn_if_novel(sum(int((own.novelty > NOVEL).sum()) for own in found), rows.n_rows)
        return np.concatenate([own.proba for own in found])

    def novelty(self, X: Any) -> Any:
        """From 0 to 1, growing with each row's distance from anything that a label reaches."""
        rows = self._as_new_batch(self._new_rows(X))
        parts = [task("novelty", getattr, part, "novelty") for part in predict_blocks(rows, self.model_)]
        return self._gather(rows, parts, (), np.float32)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label. A row with no answer counts as wrong."""
        rows = self._as_new_batch(self._new_rows(X))
        input_checks.check_order(y, X, "y")
        labelled, truth = given_labels(row_values(y, X, "y"), rows.n_rows, self._unlabelled)
        if len(labelled) == 0:
            raise InputError("y has no label to score; in cross-validation, use stratified folds.")
        weights = (
            None
            if sample_weight is None
            else values_at(sample_weight, labelled, rows.n_rows, "sample_weight")
        )
        cuts = np.searchsorted(labelled, rows.bounds)
        blocks = np.flatnonzero(np.diff(cuts))
        wanted = [labelled[cuts[i] : cuts[i + 1]] - rows.bounds[i] for i in blocks]
        found = zip(predict_blocks(rows, self.model_, blocks=blocks), wanted, strict=True)
        parts = [task("score", answers.codes_at, *pair) for pair in found]
        codes = np.concatenate(self._executor(rows).compute(parts))
        # A class is found by its value, or by its text if a table was read as strings.
        known = {key: code for code, name in enumerate(self.classes_) for key in (as_text(name), name)}
        right = codes == [known.get(value, known.get(as_text(value), len(known))) for value in truth]
        return float(np.average(right, weights=weights))

    def _learn(self, rows: Rows, labels: Labels, stages: Stages) -> Predictor | Fitted:
        raise NotImplementedError

    def _fit(self, rows: Rows, labels: Labels, stages: Stages, encoding: Encoding | None = None) -> Self:
        """Learn the model, and predict nothing."""
        self._transduce(rows, labels, stages, encoding)
        return self

    def _transduce(self, rows: Rows, labels: Labels, stages: Stages, encoding: Encoding | None) -> Fitted:
        """Learn the model, and return what answers for these very rows."""
        self._check_parameters()
        skip = missing_setting(getattr(self, "missing", "error"), rows) == "skip"
        rows, known_row = input_checks.inspect_labelled(rows, labels, skip, stages.executor)
        learnt = self._learn(rows, labels, stages)
        fitted = learnt if isinstance(learnt, Fitted) else Fitted(learnt)
        input_checks.report_missing(fitted.model.space.scaling, rows)  # type: ignore[attr-defined]
        for name in ("transduction_", "label_distributions_"):
            self.__dict__.pop(name, None)
        self.model_, self.labels_, self.classes_ = fitted.model, labels, labels.classes
        self.known_row_ = known_row
        self._remember_columns(rows, encoding)
        return fitted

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
