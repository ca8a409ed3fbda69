"""Shows in Jupyter what a fitted model found."""

from html import escape
from typing import Any

import numpy as np

from ecb_dask.models.prediction import NOVEL
from ecb_dask.review.held_out import cautions, gain_in_words, has_estimate, suspect_labels
from ecb_dask.review.issues import source_quality

MOST_LISTED = 8


def findings_html(estimator: Any) -> str:
    """Return a table of a fitted model's estimates, labels and cautions."""
    model, labels = estimator.model_, estimator.labels_
    assessment, (low, high) = model.assessment, model.assessment.error_interval
    given = zip(labels.classes.tolist(), np.bincount(labels.codes, minlength=labels.n_classes), strict=True)
    views = sorted(assessment.view_weights.items(), key=lambda view: -view[1])
    unreached = np.average(model.novelty.unreached > NOVEL, weights=model.landmarks.mass)
    suspects = assessment.judged.rows[suspect_labels(assessment)]
    facts = {
        "estimated error": f"{assessment.estimated_error:.1%} (90% interval {low:.1%} to {high:.1%})",
        "labels alone": f"{assessment.supervised_error:.1%}. {gain_in_words(assessment)}",
        "labels": f"{len(labels.rows):,}: " + _listed([f"{name} ({count:,})" for name, count in given]),
        "views trusted": _listed([f"{name} {weight:.0%}" for name, weight in views if weight >= 0.005]),
        "learners": f"{len(model.history.losses)} ({model.history.stop_reason})",
        "cut off from the labels": f"about {unreached:.1%} of the rows; novelty() also looks nearer",
        "rows whose label is worth a check": _listed(list(map(str, suspects))) or "none",
    }
    if not has_estimate(assessment):
        facts["estimated error"] = facts["labels alone"] = "unknown"
    if len(quality := source_quality(model)):
        accuracies = zip(quality["source"], quality["estimated_accuracy"], strict=True)
        known = [
            f"{name} {'unknown' if np.isnan(accuracy) else format(accuracy, '.0%')}"
            for name, accuracy in accuracies
        ]
        facts["sources' accuracy"] = _listed(known)
    if notes := cautions(assessment):
        facts["caution"] = " ".join(notes)
    cells = "".join(
        f'<tr><th style="text-align:left">{name}</th><td style="text-align:left">{escape(text)}</td></tr>'
        for name, text in facts.items()
    )
    return f'<table class="tex2jax_ignore mathjax_ignore">{cells}</table>'


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - MOST_LISTED:,} more" if len(items) > MOST_LISTED else ""
    return ", ".join(items[:MOST_LISTED]) + more
