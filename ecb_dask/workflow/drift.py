"""Examines the rows of `ecb predict` for drift, and makes the summary that is kept with them."""

from typing import Any, NamedTuple

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.results.predictions import Tally
from ecb_dask.io.values import warn
from ecb_dask.models.novelty import SURE
from ecb_dask.review import drift
from ecb_dask.review.regions import unreached_regions
from ecb_dask.review.stratified import Reference, draw_stratified
from ecb_dask.workflow import same_data
from ecb_dask.workflow.identifiers import row_identifiers
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.summary import describe_answers, estimates

MOST_GROUPS = 5


class Findings(NamedTuple):
    drift: drift.Drift
    groups: list[dict[str, Any]]  # of novel rows, the largest first


def examine(model: Any, dataset: Dataset, executor: Executor) -> Findings:
    """Compare a sample of the rows with the fitted ones, and warn if they differ."""
    numbers, drawn, uniform = drift.sample_of(dataset.rows, 2 * drift.FAIR_BLOCKS)
    compared = drift.drift_of_sample(dataset.rows, model.model_, numbers, drawn, uniform)
    matrix, found = executor.compute([drawn, compared])
    if message := found.warning():
        warn(message)
    if not found.novel_share:
        return Findings(found, [])
    rows = Rows.from_matrix(matrix, new=True)
    sample = draw_stratified(rows, Reference.of(model.model_), None, len(numbers), Executor(), seed=0)
    regions = unreached_regions(sample)
    if (usual := model.model_.novelty.usual) is not None:  # One that the fit had too is not new.
        unusual = usual.novelty(model.model_.space.scaling.features(matrix[sample.rows])[0])
        regions = [region for region in regions if np.median(unusual[region.members]) > SURE]
    groups = [
        {
            "n_rows": round(region.size * dataset.rows.n_rows / len(numbers)),
            "answer": model.classes_.tolist()[sample.proba[region.members].sum(axis=0).argmax()],
            "typical": _identify(int(numbers[sample.rows[region.typical]]), dataset, executor),
        }
        for region in regions[:MOST_GROUPS]
    ]
    return Findings(found, groups)


def summarise_new_rows(
    run: Run, dataset: Dataset, tally: Tally, found: Findings, start: float, executor: Executor
) -> dict[str, Any]:
    """Return a summary like the run's, whose counts and estimates are those of the new rows."""
    fit = run.summary.get("fit") or estimates(run.summary) | {
        name: run.summary[name] for name in ("key", "class_counts")
    }
    rows, before = dataset.rows, np.array(fit["class_counts"])
    inputs: dict[str, Any] = {
        name: run.summary["inputs"][name] for name in ("unlabelled", "features", "n_features")
    } | {
        "data": dataset.path,
        "id": dataset.id,
        "fingerprint": rows.fingerprint,
        "n_rows": rows.n_rows,
        "labels": [],
        "n_labels": 0,
        "n_corrected": 0,
    }
    if same_data.is_small(rows):
        inputs["checksum"] = same_data.data_checksum(rows, executor)
    shares = before / max(before.sum(), 1), tally.counts / max(tally.counts.sum(), 1)
    kept = ("format_version", "versions", "method", "seed", "parameters", "classes", "view_weights")
    return {name: run.summary[name] for name in kept if name in run.summary} | {
        "fit": fit,
        "inputs": inputs,
        "label_counts": [0] * len(before),
        **describe_answers(tally, start, executor),
        **_estimates(fit, tally, found.drift),
        "supervised_error": None,
        "estimated_precision": None,
        **{name: run.summary.get(name) for name in ("n_estimators", "stop_reason")},
        "drift": {
            "differs": found.drift.differs,
            "columns": [{"name": name, "move": move} for name, move in found.drift.columns],
            "classes": [
                {"name": run.summary["classes"][code], "fitted": shares[0][code], "now": shares[1][code]}
                for code in drift.moved_classes(before, tally.counts)
            ],
            "groups": found.groups,
        },
        "stages": {},
    }


def _estimates(fit: dict[str, Any], tally: Tally, found: drift.Drift) -> dict[str, Any]:
    """Estimate the new rows' error. The fit's interval moves with it, but rows that drifted get none."""
    if fit["estimated_error"] is None or not tally.counts.sum():
        return {"estimated_error": None, "error_interval": None}
    error = float(np.clip(1 - tally.mean_confidence + found.added_error, 0, 1))
    (low, high), move = fit["error_interval"], error - fit["estimated_error"]
    interval = [max(low + min(move, 0), 0), min(high + max(move, 0), 1)]
    return {"estimated_error": error, "error_interval": None if found.differs else interval}


def _identify(row: int, dataset: Dataset, executor: Executor) -> str:
    names = row_identifiers(np.array([row]), dataset, executor)
    return f"id {names['id'][0]}" if "id" in names else f"row {row}"
