"""Fills the page's template, and writes it."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import exists, filesystem
from ecb_dask.io.values import some
from ecb_dask.models.labels import Labels
from ecb_dask.plot.charts import MAX_BARS
from ecb_dask.report.figures import draw_figures
from ecb_dask.report.findings import Listing, gather
from ecb_dask.review.audit import wording
from ecb_dask.review.audit.scores import Scores
from ecb_dask.review.held_out import NO_ESTIMATE, cautions, gain_in_words, has_estimate
from ecb_dask.workflow import files
from ecb_dask.workflow.identifiers import Columns
from ecb_dask.workflow.run import Run

GENERATOR = '<meta name="generator" content="ecb report, format 1">'
MAX_MISTAKES = 12
MAX_PRECISIONS = 20


def check_target(target: str) -> None:
    """Only an earlier report is replaced."""
    fs, path = filesystem(target)
    if exists(target) and (fs.isdir(path) or GENERATOR.encode() not in fs.head(path)):
        raise InputError(f"{target} is there already, and is not a report; choose another --out")


def write_report(
    run: Run,
    dataset: Dataset | None,
    target: str,
    executor: Executor,
    shown: dict[str, Column],
    scores: Scores | None,
    colours: Sequence[str],
) -> None:
    """Without the `dataset`, the page lacks the map, the unreached regions and the ids."""
    found, summary = gather(run, dataset, executor, shown), run.summary
    # The held-out labels say nothing of new rows.
    assessment = None if run.has_new_rows else getattr(run.model.model_, "assessment", None)
    page = _template().render(
        generator=GENERATOR,
        summary=summary,
        name=PurePosixPath(summary["inputs"]["data"]).name,  # a mailed page should not tell the whole path
        assessment=assessment,
        drift=summary.get("drift"),
        no_estimate=assessment and not has_estimate(assessment) and NO_ESTIMATE,
        gain=assessment and gain_in_words(assessment),
        cautions=cautions(assessment) if assessment else [],
        precision=None if scores else _precision(summary),
        n_lonely=_count_lonely(run.model.labels_),
        unused="" if run.has_new_rows else _unused(summary, assessment.starved if assessment else ()),
        most_bars=MAX_BARS,
        found=found,
        truth=scores and _against_truth(scores),
        figures=draw_figures(run, found, colours),
    )
    files.write(target, page.encode())


def _count_lonely(labels: Labels) -> int:
    """The classes with a single label, or a single group of them."""
    groups = labels.rows if labels.groups is None else labels.groups
    return int(np.sum(np.bincount(np.unique([labels.codes, groups], axis=1)[0]) == 1))


def _unused(summary: dict[str, Any], starved: Sequence[int]) -> str:
    """The classes that only their own labels have. The `starved` have a caution already."""
    gained = np.subtract(summary["class_counts"], summary["label_counts"])
    names = [summary["classes"][code] for code in np.flatnonzero(gained <= 0) if code not in starved]
    return some(names, 12) if names and gained.any() else ""


def _precision(summary: dict[str, Any]) -> Listing | None:
    """The least precise classes first. A run of an earlier version has no such estimate."""
    if not summary.get("estimated_precision"):
        return None
    lines = zip(summary["estimated_precision"], summary["classes"], summary["class_counts"], strict=True)
    shown = sorted(lines, key=lambda line: line[0] or 0)[:MAX_PRECISIONS]
    columns = {
        "class": [name for _, name, _ in shown],
        "rows": [f"{count:,}" for _, _, count in shown],
        "estimated precision": ["too few rows" if share is None else f"{share:.0%}" for share, _, _ in shown],
    }
    return Listing(columns, len(summary["classes"]))


def _against_truth(scores: Scores) -> dict[str, Any]:
    def listing(columns: Columns, most: int) -> Listing:
        return Listing(
            {name: cells[:most] for name, cells in columns.items()}, len(next(iter(columns.values())))
        )

    return scores["audit"] | {
        "n_scored": scores["n_scored"] - scores["n_unanswered"],
        "basis": wording.basis(scores),
        "class_table": listing(wording.class_columns(scores), MAX_BARS),
        "mistake_table": listing(wording.mistake_columns(scores), MAX_MISTAKES),
    }


def _template() -> Any:
    loader = PackageLoader("ecb_dask.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters.update(number="{:,}".format, percent="{:.1%}".format)
    return environment.get_template("page.html")
