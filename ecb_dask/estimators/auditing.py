"""Audits in Python: the same draw and the same figures as `ecb suggest --audit`, `evaluate` and `export`."""

from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.algorithms import settings
from ecb_dask.blocks import Lazy, Rows, share, task
from ecb_dask.errors import InputError
from ecb_dask.estimators.batches import BatchAware
from ecb_dask.estimators.parameters import as_seed, whole
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.data.grid import Grid, spatial_dims
from ecb_dask.io.data.in_python import row_values
from ecb_dask.io.labels.classes import UNLABELLED, given_labels
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import best_codes
from ecb_dask.review.audit import tags
from ecb_dask.review.audit.area import pixel_hectares
from ecb_dask.review.audit.audits import AUDIT_ROWS, Truth, draw_audit, proven_threshold
from ecb_dask.review.audit.population import Answers, Result
from ecb_dask.review.audit.scores import score_table


class Auditable(BatchAware):
    model_: Any
    labels_: Labels

    def audit(
        self, X: Any, n: int = AUDIT_ROWS, *, stratified: bool = True, random_state: Any = 0
    ) -> pd.DataFrame:
        """Draw `n` rows of the fitted data X, whose true labels will tell how good all the answers are.

        Fill in the table's `label` for each `row`, keep its `audit` column, and give it to `evaluate` or
        `confidence_threshold`. The draw is stratified by answer and confidence, or else uniform.
        """
        if not whole(1).allows(n):
            raise InputError(f"n is {n!r}, but must be {whole(1).description}.")
        rows, design = draw_audit(self._result(X), int(n), bool(stratified), as_seed(random_state))
        return pd.DataFrame({"row": rows, "label": np.full(len(rows), None), tags.COLUMN: design})

    def evaluate(self, X: Any, truth: Any) -> dict[str, Any]:
        """The answers for the fitted data X against true labels, with the keys of `ecb evaluate --json`.

        `truth` is a table with the columns `row` and `label`, or is like `fit`'s y. The figures under "audit"
        have 90% intervals if it is a table from `audit`.
        """
        result = self._result(X)
        return score_table(result, self._truth(X, truth, int(result.bounds[-1])), _hectares(X))

    def confidence_threshold(self, X: Any, audit: pd.DataFrame, max_error: float = 0.05) -> float:
        """The least confidence to keep, so that with 90% confidence at most `max_error` of those are wrong.

        It is for `label_distributions_.max(axis=1)`, and is infinite if the `audit` can vouch for no answer.
        """
        result = self._result(X)
        return proven_threshold(result, self._truth(X, audit, int(result.bounds[-1])), max_error).confidence

    def _result(self, X: Any) -> Result:
        rows = self._fitted_rows(X)
        fitted = getattr(self, "transduction_", None)  # A saved model knows only its labels' rows.
        if rows.n_rows <= self.labels_.rows[-1] or (fitted is not None and fitted.size != rows.n_rows):
            raise InputError(
                f"X has {rows.n_rows:,} rows, so it is not what was fitted; give the fitted data."
            )
        executor, given = self._executor(rows), share(self.labels_.rows)
        blocks = zip(self._fitted_proba(rows), rows.bounds.tolist(), strict=False)
        parts = [task("answers", _answers, *block, given) for block in blocks]
        # With no cluster to hold them, answers that may not fit in memory are made again for each pass.
        kept = executor.persist(parts) if rows.in_memory or executor.client else parts
        return Result(kept, rows.bounds, self.labels_, executor)

    def _fitted_proba(self, rows: Rows) -> list[Lazy]:
        """A large pool's rows have the graph's answers, which the model cannot repeat."""
        proba = getattr(self, "label_distributions_", None)
        if proba is None or rows.grid is not None or not self._has_large_pool():
            predictions = predict_blocks(rows, self.model_, self.labels_)
            return [task("proba", getattr, part, "proba") for part in predictions]
        if isinstance(proba, np.ndarray):
            return [share(part) for part in np.split(proba, rows.bounds[1:-1])]
        return list(proba.rechunk((tuple(np.diff(rows.bounds)), -1)).to_delayed(optimize_graph=False)[:, 0])

    def _has_large_pool(self) -> bool:
        n_linked = getattr(getattr(self.model_, "history", None), "n_linked", None)
        return (n_linked or 0) > settings.SAMPLED_POOL_ROWS

    def _truth(self, X: Any, truth: Any, n_rows: int) -> Truth:
        unlabelled = getattr(self, "unlabelled", UNLABELLED)
        if not isinstance(truth, pd.DataFrame):
            rows, labels = given_labels(row_values(truth, X, "truth"), n_rows, unlabelled)
            return Truth.of("the truth", rows, labels, None, unlabelled)
        if not {"row", "label"} <= set(truth.columns):
            raise InputError("The table needs the columns `row` and `label`, as `audit` gives them.")
        numbers = pd.to_numeric(truth["row"], errors="coerce")
        if not (numbers.between(0, n_rows - 1) & (numbers % 1 == 0)).all() or numbers.duplicated().any():
            raise InputError(f"The table's `row` must hold whole numbers from 0 to {n_rows - 1}, each once.")
        design = truth[tags.COLUMN].to_numpy(object) if tags.COLUMN in truth else None
        return Truth.of(
            "the table", numbers.to_numpy(np.int64), truth["label"].to_numpy(object), design, unlabelled
        )


def _answers(proba: Array, first_row: int, fitted: Array) -> Answers:
    return Answers.of(first_row, best_codes(proba), proba.max(axis=1), fitted)


def _hectares(X: Any) -> float | None:
    if "spatial_ref" not in getattr(X, "coords", ()) or not (dims := spatial_dims(tuple(X.dims))):
        return None
    return pixel_hectares(Grid(dims, (X.sizes[dims[0]], X.sizes[dims[1]]), X.coords.to_dataset()))
