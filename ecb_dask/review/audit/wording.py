"""Scores in words and cells of text, for the terminal and the report alike."""

import math
from collections.abc import Callable
from typing import Any

from ecb_dask.review.audit.intervals import RISK
from ecb_dask.review.audit.scores import Scores
from ecb_dask.review.audit.threshold import Threshold, least_rows


def basis(scores: Scores) -> str:
    """Say what the figures rest on, and so how far they hold."""
    audit = scores["audit"]
    answers = f"{audit['n_answered']:,} answers"
    if audit["design"] == "complete" and audit["error"]["estimate"] == 0:
        return (
            f"The truth repeats all {answers}. If it was copied from an export, it proves nothing; "
            "otherwise these figures are exact."
        )
    if audit["design"] == "complete":
        return f"The truth covers all {answers}, so these figures are exact."
    if audit["design"] is None:
        copied = "The truth repeats the run's answers. If it was copied from an export, it proves nothing. "
        return copied * (audit["error"]["estimate"] == 0) + (
            "These figures describe only the scored rows, which carry no audit's design; "
            "`ecb suggest --audit` draws rows that speak for all."
        )
    if audit["level"] is None:
        return f"These are estimates with no guarantee, from a {audit['design']} audit of earlier answers."
    promised = f"Each interval holds with {audit['level']:.0%} confidence."
    return f"From a {audit['design']} sample of the {answers}. {promised}"


def class_columns(scores: Scores) -> dict[str, list[str]]:
    """Return the table of classes as columns of text, with the worst class first."""
    classes = scores["audit"]["classes"]
    unfitted = {name for name, class_ in scores["classes"].items() if not class_["fitted"]}
    columns = {
        "class": [
            class_["name"] + " (no label was given)" * (class_["name"] in unfitted) for class_ in classes
        ],
        "precision": [with_interval(class_["precision"], _percent) for class_ in classes],
        "recall": [with_interval(class_["recall"], _percent) for class_ in classes],
        "answered": [f"{class_['answered']:,}" for class_ in classes],
    }
    if scores["audit"]["level"]:
        columns["true total"] = [with_interval(class_["total"], "{:,.0f}".format) for class_ in classes]
    if classes[0]["hectares"]:
        columns["hectares"] = [with_interval(class_["hectares"], _area) for class_ in classes]
    return columns


def mistake_columns(scores: Scores) -> dict[str, list[str]]:
    """Return the confusion matrix off its diagonal as columns of text, with the largest cell first."""
    cells = [cell for cell in scores["audit"]["confusion"] if cell["answer"] != cell["truth"]]
    return {
        "answer": [cell["answer"] for cell in cells],
        "truth": [cell["truth"] for cell in cells],
        "rows": [with_interval(cell["rows"], "{:,.0f}".format) for cell in cells],
    }


def with_interval(figure: dict[str, Any], written: Callable[[float], str]) -> str:
    text = "?" if figure["estimate"] is None else written(figure["estimate"])
    if figure["low"] == figure["high"] or (
        figure["estimate"] is None and figure["high"] - figure["low"] == 1
    ):
        return text
    return f"{text} ({written(figure['low'])} to {written(figure['high'])})"


def promise(threshold: Threshold, n_answers: int, max_error: float) -> str:
    """Say how many answers a threshold keeps, and what the audit proves of them."""
    limit = f"{100 * max_error:g}%"
    if not threshold.n_kept:
        return (
            "None of the answers is kept, only the given labels: the audit cannot show that any set of them "
            f"has at most {limit} wrong. Even with no mistake, that takes {least_rows(max_error):,} audited "
            "rows in the set. Allow more error, fit more labels, or draw a larger audit."
        )
    return (
        f"Besides the given labels, {threshold.n_kept:,} of the {n_answers:,} answers are kept "
        f"({threshold.n_kept / n_answers:.1%}), from a confidence of {threshold.confidence:.7g} up. "
        f"With {1 - RISK:.0%} confidence, at most {limit} of them are wrong."
    )


def _percent(share: float) -> str:
    """Rounding must not make "none" or "all"."""
    return "<1%" if 1e-9 < share <= 0.005 else ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def _area(hectares: float) -> str:
    """Three figures at least, since a drone's pixels are centimetres wide."""
    decimals = max(2 - math.floor(math.log10(hectares)), 0) if hectares > 0 else 0
    return f"{hectares:,.{decimals}f}"
