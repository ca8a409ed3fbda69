"""The run's finished result, which the page shows for as long as it is that of the present labels."""

from typing import Any, NamedTuple

from ecb_dask.errors import InputError
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.io.values import as_text
from ecb_dask.labelling.project import Project
from ecb_dask.workflow.run import Run


class Result(NamedTuple):
    predictions: Predictions
    summary: dict[str, Any]
    labels: dict[int, str]  # the very dict of the page's that it was fitted on


def current_result(project: Project) -> Result | None:
    """Open the run's result. Return None if there is no sound one of the page's data and labels."""
    try:
        run = Run(project.folder.url)
        run.dataset()  # It refuses data that has changed.
        fitted, inputs, labels = run.model.labels_, run.summary["inputs"], project.sheet.labels
        names = map(as_text, fitted.classes[fitted.codes].tolist())
        if labels != dict(zip(fitted.rows.tolist(), names, strict=True)):
            return None
        if project.has_weak_labels != bool(inputs.get("weak") or inputs.get("classes")):
            return None
        return Result(run.predictions, run.summary, labels)
    except InputError:
        return None
