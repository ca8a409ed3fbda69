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
from ecb_dask.kernels.folds import groups_a_class
from ecb_dask.models.labels import Labels
from ecb_dask.plot.charts import MAX_BARS
from ecb_dask.report.figures import draw_figures
from ecb_dask.report.findings import Listing, gather
from ecb_dask.review.audit import wording
from ecb_dask.review.audit.scores import Scores
from ecb_dask.review.held_out import NO_ESTIMATE, cautions, gain_in_words, suspect_labels, tested_labels
from ecb_dask.review.verdict import Verdict, in_plain_words
from ecb_dask.workflow import files
from ecb_dask.workflow.identifiers import Columns
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.summary import estimates

GENERATOR = '<meta name="generator" content="ecb report, format 1">'
AUDIT = "To measure the error, label the rows of `ecb suggest --audit`."
MAX_MISTAKES = 12
MAX_PRECISIONS = 20


def check_target(target: str) -> None:
    """Refuse to write over anything but an earlier report."""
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
    """Write the report. Without the `dataset`, it lacks the map, the unreached regions and the ids."""
    found, summary = gather(run, dataset, executor, shown), run.summary
    # The held-out labels say nothing of new rows.
    assessment = None if run.has_new_rows else getattr(run.model.model_, "assessment", None)
    page = _template().render(
        generator=GENERATOR,
        summary=summary,
        name=PurePosixPath(summary["inputs"]["data"]).name,  # a mailed page should not tell the whole path
        assessment=assessment,
        drift=summary.get("drift"),
        verdict=_verdict(run, scores),
        estimate=estimates(summary),
        n_tested=assessment and len(tested_labels(assessment)),
        n_mistakes=assessment and len(suspect_labels(assessment)),
        sources=_sources(summary),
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


def _verdict(run: Run, scores: Scores | None) -> Verdict:
    """Judge the result by the best evidence that there is: the truth, or else the fit's own estimate."""
    if scores is not None:
        return _verdict_of_truth(scores)
    estimate = estimates(run.summary)
    if estimate["estimated_error"] is None:
        if run.summary["method"] != "ecb":
            why = f"The method {run.summary['method']} does not estimate its own error."
        elif run.has_new_rows or not run.summary["inputs"]["n_labels"]:
            why = "No trusted label has tested the answers."
        else:
            why = f"There is no estimate, as {NO_ESTIMATE}. Label more rows (`ecb suggest`)."
        return Verdict("The error is not known", f"{why} {AUDIT}")
    if estimate["error_interval"] is None or (run.has_new_rows and run.summary["drift"]["differs"]):
        return Verdict(
            f"An estimated {estimate['estimated_error']:.1%} of the answers are wrong, or far more",
            f"Label some of these rows (`ecb suggest`), and fit again. {AUDIT}",
        )
    return in_plain_words(estimate["estimated_error"], *estimate["error_interval"])


def _verdict_of_truth(scores: Scores) -> Verdict:
    audit, (error, low, high) = (
        scores["audit"],
        map(scores["audit"]["error"].get, ("estimate", "low", "high")),
    )
    if error is None:
        return Verdict("None of the scored rows has an answer", AUDIT)
    if audit["design"] == "complete":
        advice = "If that is too many, label more rows (`ecb suggest`)."
        return Verdict(f"{error:.1%} of the answers are wrong", advice)
    if audit["level"]:
        return in_plain_words(error, low, high, audited=True)
    if audit["design"]:
        return Verdict(f"An earlier audit suggests that {error:.1%} of the answers are wrong", AUDIT)
    return Verdict(
        f"{error:.1%} of the {scores['n_scored'] - scores['n_unanswered']:,} scored answers are wrong", AUDIT
    )


def _sources(summary: dict[str, Any]) -> Listing | None:
    """List the sources of weak labels, those that label most rows first."""
    if not (sources := summary.get("sources")):
        return None
    shown = sorted(sources, key=lambda source: -source["coverage"])[:MAX_BARS]

    def shares(name: str) -> list[str]:
        return ["unknown" if source[name] is None else f"{source[name]:.0%}" for source in shown]

    columns = {
        "source": [PurePosixPath(str(source["source"])).name for source in shown],
        "rows that it labels": shares("coverage"),
        "estimated share right": shares("estimated_accuracy"),
        "agrees with the result": shares("agreement"),
        "trusted labels that test it": [f"{source['n_trusted']:,}" for source in shown],
    }
    return Listing(columns, len(sources))


def _count_lonely(labels: Labels) -> int:
    """Count the classes with a single label, or a single group of them."""
    groups = labels.rows if labels.groups is None else labels.groups
    return int(np.sum(groups_a_class(labels.codes, groups) == 1))


def _unused(summary: dict[str, Any], starved: Sequence[int]) -> str:
    """Name the classes that no unlabelled row was given. The `starved` have a caution already."""
    gained = np.subtract(summary["class_counts"], summary["label_counts"])
    names = [summary["classes"][code] for code in np.flatnonzero(gained <= 0) if code not in starved]
    return some(names, 12) if names and gained.any() else ""


def _precision(summary: dict[str, Any]) -> Listing | None:
    """List the classes, the least precise first. A run of an earlier version has no such estimate."""
    if not summary.get("estimated_precision"):
        return None
    lines = zip(summary["estimated_precision"], summary["classes"], summary["class_counts"], strict=True)
    shown = sorted(lines, key=lambda line: line[0] or 0)[:MAX_PRECISIONS]
    columns = {
        "class": [name for _, name, _ in shown],
        "rows": [f"{count:,}" for _, _, count in shown],
        "estimated precision": [
            "too few labels to tell" if share is None else f"{share:.0%}" for share, _, _ in shown
        ],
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
