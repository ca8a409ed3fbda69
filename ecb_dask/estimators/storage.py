"""Save and load fitted estimators, as JSON and arrays."""

import os
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_clusterer
from sklearn.utils.validation import check_is_fitted

import ecb_dask
from ecb_dask.errors import InputError
from ecb_dask.io.locations import locate
from ecb_dask.io.results.model_store import damaged, read_model, write_model


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a zarr group.

    Results as long as the data, such as `transduction_`, are left out. The model holds some rows of the data.

    Parameters
    ----------
    model : one of this package's estimators, fitted
    path : path or fsspec URL
        A model that is there already is replaced, and stays whole if saving fails. Anything else is never
        overwritten.
    """
    name = type(model).__name__
    if name not in ecb_dask.__all__ or getattr(ecb_dask, name) is not type(model):
        raise InputError(
            f"Only ecb_dask's own estimators can be saved, not a {name}; call save(model, path)."
        )
    check_is_fitted(model)
    long = {"labels_"} if is_clusterer(model) else {"transduction_", "label_distributions_"}
    fitted = {key: value for key, value in vars(model).items() if key.endswith("_") and key not in long}
    parameters = {key: _plain(value) for key, value in model.get_params(deep=False).items()}
    lists = [key for key, value in parameters.items() if isinstance(value, list)]
    content = {"estimator": name, "parameters": parameters, "lists": lists, "fitted": fitted}
    write_model(content, locate(path))


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote. Nothing in it is run as code.

    Parameters
    ----------
    path : path or fsspec URL
        For a run of `ecb fit`, it is `RUN/model.zarr`.

    Returns
    -------
    estimator
        It can predict, but has no results as long as the data, such as `transduction_`.
    """
    # Importing an estimator also registers the kinds of value in its model.
    estimators = {name: getattr(ecb_dask, name) for name in ecb_dask.__all__}
    content = read_model(locate(path))
    try:
        kind = estimators[content["estimator"]]
        if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
            raise KeyError(content["estimator"])
        parameters = content["parameters"]
        model = kind(**{**parameters, **{key: list(parameters[key]) for key in content["lists"]}})
        vars(model).update(content["fitted"])
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(locate(path), error) from error
    if is_classifier(model) and "fitted_data_" not in vars(model):  # Versions up to 0.2.0 kept none.
        # With batches, the row that they knew had been shifted, so the fitted data does not have it.
        model.known_row_ = None if hasattr(model, "batch_shifts_") else getattr(model, "known_row_", None)
        model.fitted_data_ = None
    return model


def _plain(value: Any) -> Any:
    """Turn a parameter into plain data. An estimator keeps only its name, and a random generator nothing."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if isinstance(value, list | set | range):
        return [_plain(item) for item in value]
    if isinstance(value, tuple):
        return tuple(_plain(item) for item in value)
    if value is None or isinstance(value, str | int | float | dict | np.generic | np.ndarray):
        return value
    return type(value).__name__ if hasattr(value, "fit") else getattr(value, "__name__", None)
