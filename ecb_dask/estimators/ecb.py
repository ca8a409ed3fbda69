"""Efficient Cluster-based Boosting as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ecb_dask.algorithms.pipeline import fit_ecb
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.spatial.pipeline import fit_image
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.weak.pipeline import fit_weak
from ecb_dask.blocks import Rows
from ecb_dask.blocks.weak import WeakLabels
from ecb_dask.errors import InputError
from ecb_dask.estimators.classifier import SemiSupervisedClassifier
from ecb_dask.estimators.html import findings_html
from ecb_dask.estimators.parameters import NONE, Rule, one_of, positive, whole
from ecb_dask.inference.answers import Fitted
from ecb_dask.io.data.in_python import as_rows
from ecb_dask.io.values import warn
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.weak import WeakModel
from ecb_dask.review.held_out import cautions, has_estimate
from ecb_dask.review.issues import label_issues, source_quality
from ecb_dask.review.search import find_like
from ecb_dask.review.stratified import Reference
from ecb_dask.review.suggestions import suggest


def _are_shares(value: Any) -> bool:
    values = list(value.values()) if isinstance(value, Mapping) else value
    return np.ndim(values) == 1 and all(map(positive().allows, values))


@dataclass(kw_only=True, eq=False, repr=False)
class ECBClassifier(SemiSupervisedClassifier):
    """Label every row from a few labels, by Efficient Cluster-based Boosting (Soares 2014).

    Parameters
    ----------
    structure : {"auto", "lsc"}
        With "auto", the labels weigh several views of the data. "lsc" is the thesis's own structure.
    n_estimators : int
        T, the most learners to train. With "auto", the rounds stop once they no longer help.
        The learners, and so their parameters, bear on new rows and on any outside the graph.
    learning_rate : float
        η, the share of each learner's Newton step that is taken.
    unlabelled_weight : float, optional
        λ, the weight of all unlabelled rows against all labelled ones. By default it is 1 with "lsc", and
        with "auto" each sampled row counts as much as a label.
    n_neighbors : int, optional
        V, each row's neighbours in the graph. By default 10 with "auto", and 30 with "lsc".
    n_clusters : int, optional
        K, the number of clusters: by default twice that of the classes. With "auto", it sizes the mixtures.
    n_landmarks : int, optional
        P, the number of landmarks, at most half the rows. By default 1,000 with "auto", and 200 with "lsc".
    sample_size : int or None
        B, the unlabelled rows that each learner is trained on. None takes 3,000, and up to 24,000 as the
        pool grows.
    n_centers : int or None
        M, the most centres in a learner. None takes 200, and up to 800 as the pool grows.
    pool_size : "auto", int or None
        The rows that are linked in one graph, and that the rounds draw from; None takes all of them. "auto"
        takes 100,000, or up to 2,000,000 if the labels bear the graph out and show error left to remove.
    neighbor_search : {"auto", "exact", "pynndescent"}
    metric : {"auto", "euclidean", "seuclidean", "cosine"}
        "auto" chooses the scaling from the data, "euclidean" takes the columns as they are, and
        "seuclidean" standardises them.
    spatial : {"auto", False}
        With "auto", the pixels of a cube also learn from their surroundings, as far as the labels bear that
        out, and touching labels of one class are held out together. False goes pixel by pixel.
    class_prior : dict or sequence, optional
        Each class's share of all rows, where it is known: by class, or in the order of `classes_`.
    class_weight : "balanced" or dict, optional
        What a row of each class counts for. With "balanced", every class counts the same, however rare.
    missing : {"auto", "error", "impute", "skip"}
        "auto" fills NaN cells with the column's mean, but gives no answer to a row that is mostly missing or
        to a pixel with no-data. The others refuse such cells, fill them all, or leave their rows unanswered.
    unlabelled : number, string or list
        What marks a row of `y` as unlabelled, besides None, NaN and "".
    n_jobs : int, optional
        Threads, where no Dask client does the work. By default, one a core.
    verbose : bool, optional
        Whether to show progress. By default, only in Jupyter.
    random_state : int, optional
        Fixes the result, on any scheduler and any number of workers.

    Attributes
    ----------
    classes_ : the classes, as they were given
    transduction_ : each fitted row's class; it is the graph's own answer, so it may differ from `predict`
    label_distributions_ : each fitted row's probabilities

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_moons
    >>> X, truth = make_moons(1000, noise=0.05, random_state=0)
    >>> y = np.where(np.arange(1000) < 10, truth, -1)
    >>> model = ECBClassifier(random_state=0).fit(X, y)
    >>> float(np.mean(model.transduction_ == truth))
    1.0
    """

    structure: str = Settings.structure
    n_estimators: int = Settings.n_estimators
    learning_rate: float = Settings.learning_rate
    unlabelled_weight: float | None = None
    n_neighbors: int | None = None
    n_clusters: int | None = None
    n_landmarks: int | None = None
    sample_size: int | None = None
    n_centers: int | None = None
    pool_size: int | str | None = Settings.pool_size
    neighbor_search: str = Settings.neighbor_search
    spatial: str | bool = "auto"
    class_prior: Any = None
    class_weight: Any = None

    _takes_weak = True
    _rules: ClassVar[Mapping[str, Rule]] = {
        "pool_size": one_of("auto") | whole(2) | NONE,
        "spatial": Rule('"auto" or False', lambda value: value is False or value is np.False_),
        "class_prior": Rule("a share above 0 for each class, as a dict or a list", _are_shares),
        "class_weight": one_of("balanced")
        | Rule("a dict of weights above 0", lambda value: isinstance(value, Mapping) and _are_shares(value)),
    }

    @property
    def label_issues_(self) -> pd.DataFrame:
        """The doubtful labels, weak or trusted, likeliest mistake first. It is worked out when first read.

        The columns are `row`, `source`, `given`, `suggested` (the likeliest other class) and `score` (the
        probability that the label is wrong).
        """
        check_is_fitted(self)
        if not self._has_sources:
            return label_issues(self.model_)
        if "label_distributions_" not in vars(self):
            raise AttributeError("A saved model has no label_issues_, which is as long as the data.")
        if self._issues is None:
            proba = as_rows(self.label_distributions_)
            executor, trusted = self._executor(proba), self.labels_.rows
            self._issues: Any = label_issues(self.model_, self._weak, proba, executor, trusted=trusted)
        return self._issues

    @property
    def source_quality_(self) -> pd.DataFrame:
        """A table with a row for each `source` of weak labels.

        `coverage` is the share of the rows that it labels. Of those, `estimated_accuracy` is the share on
        which it is right, by its `n_trusted` trusted labels and the model; and `agreement` is the share on
        which it agrees with the answers. With no trusted label, the accuracy is NaN.
        """
        check_is_fitted(self)
        return source_quality(self.model_)

    @property
    def estimated_error_(self) -> float:
        """The share of unlabelled rows that are expected to be wrong: an estimate, and NaN if unknown."""
        return self.model_.assessment.estimated_error

    @property
    def error_interval_(self) -> tuple[float, float]:
        """A 90% interval for the error."""
        return self.model_.assessment.error_interval

    @property
    def estimated_precision_(self) -> Array | None:
        """For each of `classes_`, the share of the rows given to it that are expected to be right.

        It is NaN where too few labels would fall among those rows to tell.
        """
        return self.model_.assessment.precision

    @property
    def supervised_error_(self) -> float:
        """The estimated error of models that learn from the labelled rows alone."""
        return self.model_.assessment.supervised_error

    @property
    def view_weights_(self) -> dict[str, float]:
        """How far the labels trusted each view of the data. The weights sum to 1."""
        return dict(self.model_.assessment.view_weights)

    @property
    def n_estimators_(self) -> int:
        """The number of learners that were trained."""
        return len(self.model_.history.losses)

    def suggest(self, X: Any, n: int = 20, like: Any = None, batch: Any = None, weak: Any = None) -> Array:
        """Choose the rows that are most worth labelling next.

        They are spread out, and are typical rather than outliers. They go first to regions far from every
        label, and also to where the features contradict the weak labels.

        Parameters
        ----------
        X, batch : as for `predict`; the rows may be the fitted ones or new
        n : int
            How many rows to choose.
        like : a class, optional
            With this, the choice is instead of the unlabelled rows that are most like those of the class.
        weak : as for `predict`, optional
            The weak labels of new rows. The fitted rows have those of the fit.

        Returns
        -------
        ndarray of int
            The rows' numbers, best first.
        """
        rows, labels = self._reviewed(X, batch)
        whole(1).check("n", n)
        rows = self._with_sources(rows if rows.new else replace(rows, weak=vars(self).get("_weak")), weak, X)
        if like is not None:
            return find_like(rows, labels, like, int(n), self._executor(rows), self._settings(), self.model_)
        return suggest(rows, Reference.of(self.model_), labels, n, self._executor(rows), self._seed()).rows

    def _html_repr(self) -> str:
        return super()._html_repr() + (findings_html(self) if self.__sklearn_is_fitted__() else "")

    def _settings(self, classes: Array | None = None) -> Settings:
        given = {field.name: getattr(self, field.name) for field in fields(Settings) if field.name != "seed"}
        given["class_prior"] = None if classes is None else _shares(self.class_prior, classes)
        given["class_weight"] = None if classes is None else _weights(self.class_weight, classes)
        return Settings(**given, seed=self._seed())

    def _learn(self, rows: Rows, labels: Labels, stages: Stages) -> Fitted:
        fit = fit_image if self.spatial and rows.grid is not None else fit_ecb
        inputs = stages, rows, labels, self._settings(labels.classes)
        fitted = fit(*inputs) if rows.weak is None else fit_weak(*inputs, fit)
        self._weak: WeakLabels | None = rows.weak  # as long as the data, so it is not saved
        self._issues = None
        if rows.weak is not None and not has_estimate(cast(WeakModel, fitted.model).assessment):
            self._caution(
                "The error is unknown until there are trusted labels, two or more of a class, or an audit."
            )
        for caution in cautions(cast(ECBModel, fitted.model).assessment):
            self._caution(caution)
        return fitted

    def _caution(self, text: str) -> None:
        warn(text)


def _weights(weights: Any, classes: Array) -> Array | str | None:
    """Return a weight for each class. As in scikit-learn, a class that a dict leaves out weighs 1."""
    if not isinstance(weights, Mapping):
        return weights
    if unknown := set(weights) - set(names := classes.tolist()):
        raise InputError(f"class_weight names {sorted(map(str, unknown))}, but the classes are {names}.")
    return np.array([weights.get(name, 1) for name in names], np.float64)


def _shares(prior: Any, classes: Array) -> Array | None:
    """Return `class_prior` as shares that sum to 1, in the order of the classes."""
    if prior is None:
        return None
    names = classes.tolist()
    if len(prior) != len(names) or (isinstance(prior, Mapping) and set(prior) != set(names)):
        raise InputError(f"class_prior does not match the labels; give one share for each of {names}.")
    shares = np.array([prior[name] for name in names] if isinstance(prior, Mapping) else prior, np.float64)
    return shares / shares.sum()
