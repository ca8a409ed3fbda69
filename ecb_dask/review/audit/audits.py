"""Draws an audit's rows, and matches the filled-in table with the draw."""

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.labels.classes import is_labelled
from ecb_dask.io.values import as_text, some, spelling_key
from ecb_dask.kernels.arrays import Array
from ecb_dask.review.audit.design import Design, Sample
from ecb_dask.review.audit.estimates import BLANK
from ecb_dask.review.audit.population import FITTED, Result
from ecb_dask.review.audit.tags import Draw, is_tag, read_tags, write_tags
from ecb_dask.review.audit.threshold import Threshold, safe_threshold

AUDIT_ROWS = 300


class Truth(NamedTuple):
    """The lines of a table of true labels that are filled in. `tags` is its `audit` column, if it has one."""

    source: str
    rows: Array
    names: Array  # of the true classes, as text
    tags: Array | None = None

    @classmethod
    def of(cls, source: str, rows: Array, labels: Array, tags: Array | None, unlabelled: Any) -> "Truth":
        known = is_labelled(labels, unlabelled)
        return cls(source, rows[known], as_names(labels[known]), None if tags is None else tags[known])


@dataclass(frozen=True)
class Audit:
    """A table of true labels that names its draw. `sample` is None if it was drawn for other answers."""

    stratified: bool
    truth: Truth  # only the lines that were drawn
    weights: Array  # of those lines
    sample: Sample | None
    notes: list[str]

    def warn(self) -> None:
        for note in self.notes:
            warnings.warn(note, InputWarning, stacklevel=2)

    def true_codes(self, names: list[str]) -> Array:
        """Return, for each of the sample's rows, its true class's position in `names`, or `BLANK`."""
        assert self.sample is not None
        lines = pd.Index(self.truth.rows).get_indexer(self.sample.answers.rows)
        return np.where(lines >= 0, pd.Index(names).get_indexer(self.truth.names)[lines], BLANK)


def draw_audit(result: Result, n: int, stratified: bool, seed: int) -> tuple[Array, list[str]]:
    """Return the rows to audit, in random order, and their tags. Fitted and unanswered rows are left out."""
    population = result.population
    if not population.size:
        return np.empty(0, np.int64), []
    draw = Draw(stratified, min(n, population.size), seed, population.digest)
    sample = _sample(result, draw)
    return sample.answers.rows, write_tags(draw, sample.answers.rows, sample.weights)


def match_audit(result: Result, truth: Truth) -> Audit | None:
    """Match a table with the draw that it names, or return None if it names none.

    The audit's notes say whatever weakens it.
    """
    if truth.tags is None or not (tagged := np.array([is_tag(tag) for tag in truth.tags], bool)).any():
        return None
    drawn = Truth(truth.source, truth.rows[tagged], spelled_as(class_names(result), truth.names[tagged]))
    draw, weights = read_tags(truth.tags[tagged], drawn.rows, truth.source)
    notes, sample = [], None
    if n_added := int(np.sum(~tagged)):
        notes.append(f"Labelled lines that the audit did not draw are left out: {n_added:,}.")
    if draw.digest == result.population.digest:
        sample = _sample(result, draw)
        if not np.isin(drawn.rows, sample.answers.rows).all():
            raise InputError(f"{truth.source} has rows that its audit does not draw; draw a new audit.")
    else:
        check_unfitted(result, drawn.rows, truth.source)
        notes.append("The answers have changed since this audit was drawn; draw a new one for a guarantee.")
    if n_blank := draw.n - len(drawn.rows):
        effect = "They are left out." if sample is None else "The bounds allow for the worst in each."
        notes.append(f"Audited rows with no label: {n_blank:,} of {draw.n:,}. {effect}")
    return Audit(draw.stratified, drawn, weights, sample, notes)


def proven_threshold(result: Result, truth: Truth, max_error: float) -> Threshold:
    """Return the threshold of confidence that an audit proves. Its blank rows count as wrong.

    Any table but an audit of these very answers is refused.
    """
    if not 0 < max_error < 1:
        raise InputError(f"The most error is a share between 0 and 1, such as 0.05, and not {max_error!r}.")
    audit = match_audit(result, truth)
    if audit is None or audit.sample is None:
        cause = "has no labelled line of an audit" if audit is None else "was drawn for other answers"
        raise InputError(
            f"{truth.source} {cause}, so it can guarantee no error; draw an audit of this fit, "
            "fill in its labels, and keep its `audit` column."
        )
    names = class_names(result)
    check_overlap(set(audit.truth.names), names, truth.source)
    audit.warn()
    wrong = audit.true_codes(names) != audit.sample.answers.codes
    return safe_threshold(result.population, audit.sample, wrong, max_error)


def check_unfitted(result: Result, drawn: Array, source: str) -> None:
    """Refuse an audit of which some rows have been fitted since.

    People fit the rows that an audit shows to be wrong, and those that are left then look far too good.
    """
    if n_fitted := int(np.sum(result.codes_at(drawn) == FITTED)):
        raise InputError(
            f"The error is unknown: {n_fitted:,} rows of the audit in {source} have been fitted, so the "
            "rest are no fair sample; draw a new audit."
        )


def as_names(labels: Array) -> Array:
    """Return the labels as text.

    Classes are compared so, since a table may change numbers to text or back.
    """
    codes, distinct = pd.factorize(labels.astype(object))
    return np.array([as_text(label) for label in distinct], object)[codes]


def class_names(result: Result) -> list[str]:
    return [as_text(name) for name in result.labels.classes.tolist()]


def check_overlap(true_names: set[str], names: list[str], source: str) -> None:
    """Refuse true labels that have no class in common with the fit."""
    if true_names.isdisjoint(names):
        raise InputError(
            f"{source} has the classes {some(sorted(true_names))}, but the run has {some(names)}; "
            "spell them alike"
        )


def _sample(result: Result, draw: Draw) -> Sample:
    return Design.plan(result.population, draw.n, draw.stratified).draw(result, draw.seed)


def spelled_as(names: list[str], true_names: Array) -> Array:
    """Respell each true class that differs from just one fitted class in letter case or spaces alone."""
    spellings = Counter(map(spelling_key, names))
    known = {spelling_key(name): name for name in names if spellings[spelling_key(name)] == 1}
    codes, distinct = pd.factorize(true_names)
    return np.array([known.get(spelling_key(name), name) for name in distinct], object)[codes]
