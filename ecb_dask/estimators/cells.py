"""Labels the cells of an AnnData in place, as scanpy's tools do."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.estimators.ecb import ECBClassifier
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.data.in_python import cell_matrix
from ecb_dask.io.locations import require
from ecb_dask.io.results.h5ad import KEY, obs_columns, obs_keys, uns_entry
from ecb_dask.io.results.predictions import Tally
from ecb_dask.io.values import is_instance, some
from ecb_dask.models.prediction import best_codes


def annotate(
    adata: Any,
    labels: str | None = None,
    *,
    weak: str | Sequence[str] = (),
    prototypes: Mapping[Any, Any] | None = None,
    use_rep: str | None = None,
    batch: str | None = None,
    key_added: str = KEY,
    **parameters: Any,
) -> ECBClassifier:
    """Give every cell a type, from the few that have one, and return the fitted model.

    It writes `obs["ecb_label"]`, `obs["ecb_confidence"]`, `obs["ecb_novelty"]`, `obsm["ecb_proba"]`, whose
    columns are `uns["ecb"]["classes"]`, and a summary in `uns["ecb"]`. No file is altered.

    Parameters
    ----------
    adata : AnnData, in memory, backed or lazy
    labels : str
        The column of `obs` with the known types, which is empty for the other cells. It is left as it is.
    weak : str or list of str, optional
        Imperfect annotations, such as an atlas's predictions: columns of `obs`, or keys of `obsm` that hold
        probabilities. With these or `prototypes`, `labels` may be left out, and the error is then unknown.
    prototypes : dict, optional
        For some types, a vector like a cell's in `use_rep`.
    use_rep : str, optional
        "X", or a key of `obsm` or `layers`. By default "X_pca" if it is there, and else "X".
    batch : str, optional
        The column of `obs` with each cell's donor, site or day.
    key_added : str
        Takes the place of "ecb" in the keys.
    **parameters
        Those of `ECBClassifier`, such as `unlabelled="Unknown"`. `random_state` is 0 unless given.
    """
    if not is_instance(adata, "anndata", "AnnData"):
        raise InputError(f"annotate takes an AnnData, not a {type(adata).__name__}; use ECBClassifier.fit.")
    if adata.isbacked and adata.is_view:
        raise InputError("A view of a backed AnnData cannot take the result; give adata.to_memory().")
    weak = list(weak) if isinstance(weak, list | tuple) else [weak]  # type: ignore[list-item]
    written = [*obs_keys(key_added), f"{key_added}_proba"]
    if taken := [name for name in (labels, batch, *weak) if isinstance(name, str) and name in written]:
        slot = "obsm" if taken[0] == written[-1] else "obs"
        raise InputError(f"The result would overwrite {slot}[{taken[0]!r}]; choose another key_added.")
    use_rep = use_rep or ("X_pca" if "X_pca" in adata.obsm else "X")
    X = _representation(adata, use_rep)
    y, batches = (None if name is None else _column(adata, name) for name in (labels, batch))
    sources = dict(zip(weak, [_source(adata, name) for name in weak], strict=True))
    model = ECBClassifier(**{"random_state": 0, **parameters})
    with model._fitting(X, y, None, batches, sources or None, prototypes) as (rows, fitted, stages):
        parts, executor = predict_blocks(rows, fitted, model.labels_), stages.executor
        with stages.stage("predict"):
            proba, novelty = map(np.concatenate, zip(*executor.compute(parts, watch=parts), strict=True))
    model.label_distributions_, model.transduction_ = proba, model._name_classes(proba)

    codes, confidence, classes = best_codes(proba), proba.max(axis=1), model.classes_.tolist()
    members = (
        [*executor.compute([rows.batch.codes(0, len(codes))]), len(rows.batch.names)] if rows.batch else []
    )
    tally = Tally.of(codes, confidence, novelty, len(classes), *members)
    summary = model._findings() | tally.summary(rows.batch, getattr(model, "batch_shifts_", None))
    for name, values in obs_columns(key_added, classes, codes, confidence, novelty).items():
        adata.obs[name] = values if isinstance(adata.obs, pd.DataFrame) else (adata.obs.index_dim, values)
    adata.obsm[f"{key_added}_proba"] = proba
    adata.uns[key_added] = uns_entry(summary, labels=labels, use_rep=use_rep, batch=batch, weak=weak or None)
    adata.uns.pop(f"{key_added}_label_colors", None)  # those of an earlier result's classes
    return model


def _column(adata: Any, name: str) -> Any:
    if not isinstance(name, str) or name not in adata.obs.columns:
        shown = repr(name) if isinstance(name, str) else f"given as a {type(name).__name__}"
        raise InputError(f"obs has no column {shown}; name one of {some(list(adata.obs.columns), 12)}.")
    column = adata.obs[name]
    return column.array if isinstance(column, pd.Series) else column.to_numpy()


def _source(adata: Any, name: str) -> Any:
    is_matrix = isinstance(name, str) and name in adata.obsm and name not in adata.obs.columns
    return _representation(adata, name) if is_matrix else _column(adata, name)


def _representation(adata: Any, name: str) -> Any:
    """Return the matrix that `name` stands for. Genes keep their names, so new cells can be matched."""
    anndata = require("anndata")
    if name in adata.obsm and name != "X":
        stored = adata.obsm[name]
        return stored.to_memory() if hasattr(stored, "to_memory") else stored
    matrix = cell_matrix(adata) if name == "X" else adata.layers.get(name)
    if matrix is None:
        offered = [key for key in ("X", *adata.obsm, *adata.layers) if key != name]
        raise InputError(f"The AnnData has no {name!r}; for use_rep, choose from {some(offered, 12)}.")
    return anndata.AnnData(matrix, var=pd.DataFrame(index=adata.var_names))
