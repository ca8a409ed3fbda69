"""From a fitted estimator to the values that a plot draws."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from ecb_dask.errors import InputError
from ecb_dask.plot import charts, maps
from ecb_dask.review.held_out import tested_labels
from ecb_dask.review.regions import unreached_regions
from ecb_dask.review.stratified import Reference, draw_stratified


def data_map(model: Any, X: Any, ax: Axes | None = None) -> Axes:
    """Some 2,000 rows of X by class, with given labels and unreached regions marked."""
    (rows, labels), fitted = model._reviewed(X), model.model_
    sample = draw_stratified(rows, Reference.of(fitted), labels, maps.MAP_ROWS, model._executor(rows), seed=0)
    return maps.draw_map(ax, sample, fitted.space, labels, unreached_regions(sample))


def class_sizes(model: Any, ax: Axes | None = None) -> Axes:
    """How many of the fitted rows each class has, and how many labels. The 60 largest are drawn."""
    proba = model.label_distributions_
    answered, codes = ~np.isnan(proba[:, 0]), proba.argmax(axis=1)
    sizes = ((codes[:, None] == np.arange(proba.shape[1])) & answered[:, None]).sum(axis=0)
    return charts.draw_class_sizes(ax, np.asarray(sizes), model.labels_)


def confusion(model: Any, ax: Axes | None = None) -> Axes:
    """The given labels against what was predicted while each was held out, for up to 12 classes."""
    return charts.draw_confusion(ax, _held_out(model))


def calibration(model: Any, ax: Axes | None = None) -> Axes:
    """Stated confidence against the share of held-out labels that were right, with 90% intervals."""
    return charts.draw_calibration(ax, _held_out(model))


def view_weights(model: Any, ax: Axes | None = None) -> Axes:
    """How far the labels trusted each view of the data."""
    return charts.draw_view_weights(ax, _part(model, "assessment").view_weights)


def rounds(model: Any, ax: Axes | None = None) -> Axes:
    """The loss after each round of boosting, and the share of rows whose class the round changed."""
    return charts.draw_rounds(ax, _part(model, "history"))


def _held_out(model: Any) -> Any:
    if not len(tested_labels(assessment := _part(model, "assessment"))):
        raise InputError("No trusted label could be tested, so there is nothing to draw; give two a class.")
    return assessment


def _part(model: Any, name: str) -> Any:
    check_is_fitted(model)
    if not hasattr(model.model_, name):
        raise InputError(f"{type(model).__name__} keeps no {name} to plot; fit an ECBClassifier.")
    return getattr(model.model_, name)
