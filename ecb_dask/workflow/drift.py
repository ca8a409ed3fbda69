"""Says how the rows of `ecb predict` differ from the fitted ones, and how many answers may be wrong."""

from typing import Any

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.results.predictions import Tally
from ecb_dask.io.values import warn
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.novelty import SURE
from ecb_dask.review import drift
from ecb_dask.review.regions import unreached_regions
from ecb_dask.review.stratified import Reference, draw_stratified
from ecb_dask.workflow.identifiers import row_identifiers

MOST_GROUPS = 5


def describe_drift(
    model: Any, fit: dict[str, Any], dataset: Dataset, tally: Tally, executor: Executor
) -> dict[str, Any]:
    """Compare a sample of the rows with the fitted ones, warn if they differ, and return that for a summary.

    `fit` has the fit's estimates, and how many of its rows each class has.
    """
    numbers, drawn, uniform = drift.sample_of(dataset.rows, 2 * drift.FAIR_BLOCKS)
    compared = drift.drift_of_sample(dataset.rows, model.model_, numbers, drawn, uniform)
    matrix, found = executor.compute([drawn, compared])
    if message := found.warning():
        warn(message)
    classes, counts = model.classes_.tolist(), (np.array(fit["class_counts"]), tally.counts)
    before, now = (count / max(count.sum(), 1) for count in counts)
    facts = {
        "differs": found.differs,
        "columns": [{"name": name, "move": move} for name, move in found.columns],
        "classes": [
            {"name": classes[i], "fitted": before[i], "now": now[i]} for i in drift.moved_classes(*counts)
        ],
        "groups": _novel_groups(model, matrix, numbers, dataset, executor) if found.novel_share else [],
    }
    return {"drift": facts} | _estimates(fit, tally, found)


def _novel_groups(
    model: Any, matrix: Matrix, numbers: Array, dataset: Dataset, executor: Executor
) -> list[dict]:
    """Describe the largest groups of novel rows in a sample, whose rows have these `numbers` in the data."""
    rows = Rows.from_matrix(matrix, new=True)
    sample = draw_stratified(rows, Reference.of(model.model_), None, len(numbers), Executor(), seed=0)
    regions = unreached_regions(sample)
    if (usual := model.model_.novelty.usual) is not None:  # One that the fit had too is not new.
        unusual = usual.novelty(model.model_.space.scaling.features(matrix[sample.rows])[0])
        regions = [region for region in regions if np.median(unusual[region.members]) > SURE]
    return [
        {
            "n_rows": round(region.size * dataset.rows.n_rows / len(numbers)),
            "answer": model.classes_.tolist()[sample.proba[region.members].sum(axis=0).argmax()],
            "typical": _identify(int(numbers[sample.rows[region.typical]]), dataset, executor),
        }
        for region in regions[:MOST_GROUPS]
    ]


def _estimates(fit: dict[str, Any], tally: Tally, found: drift.Drift) -> dict[str, Any]:
    """Estimate the new rows' error. The fit's interval moves with it, but rows that drifted get none."""
    if fit["estimated_error"] is None or not tally.counts.sum():
        return {"estimated_error": None, "error_interval": None}
    error = float(np.clip(1 - tally.confidence.sum() / tally.counts.sum() + found.added_error, 0, 1))
    (low, high), move = fit["error_interval"], error - fit["estimated_error"]
    interval = [max(low + min(move, 0), 0), min(high + max(move, 0), 1)]
    return {"estimated_error": error, "error_interval": None if found.differs else interval}


def _identify(row: int, dataset: Dataset, executor: Executor) -> str:
    names = row_identifiers(np.array([row]), dataset, executor)
    return f"id {names['id'][0]}" if "id" in names else f"row {row}"
