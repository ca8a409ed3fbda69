"""Which labels are likely to be wrong, and how good each source is."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ecb_dask.blocks import Executor, Rows, tree_reduce
from ecb_dask.blocks.weak import WeakLabels
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.votes import chief_words, statements
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.weak import Sources
from ecb_dask.review.held_out import suspect_labels

TRUSTED = "trusted"  # what the table calls the source of the trusted labels
LEAST_SCORE = 0.05  # of a weak label that is listed
SLIPS = 0.05  # the share of trusted labels that are taken to be wrong, before the model has its say
MOST_ISSUES = 1_000_000  # are brought to the driver
_FIELDS = [("row", np.int64), ("word", np.int32), ("suggested", np.int32), ("score", np.float32)]


def label_issues(
    model: Any,
    weak: WeakLabels | None = None,
    proba: Rows | None = None,
    executor: Executor | None = None,
    most: int = MOST_ISSUES,
    trusted: ArrayLike = (),
) -> pd.DataFrame:
    """The `most` doubtful labels, likeliest mistake first: row, source, given, suggested, score.

    The score is the probability that the label is wrong, and `suggested` is the likeliest other class. For
    the `weak` labels, `proba` has the fit's probabilities. They need no checking on the rows that have a
    `trusted` label, so there only that label can be an issue.
    """
    tables = [_trusted_issues(model.assessment)]
    if weak is not None and len(weak.words):
        assert proba is not None
        assert executor is not None
        votes = [weak.votes(*span) for span in pairwise(proba.bounds.tolist())]
        parts = proba.map("issues", _weak_issues, model.sources, trusted, each=votes)
        [found] = executor.compute([tree_reduce("issues", partial(_worst, most), parts)], watch=parts)
        names, words = model.assessment.judged.classes, found["word"]
        spelt = np.where(weak.classes >= 0, names.astype(object)[weak.classes], weak.words)
        sources = np.array(weak.names, object)[weak.sources[words]]
        tables.append(_table(found["row"], sources, spelt[words], names[found["suggested"]], found["score"]))
    table = pd.concat([part for part in tables if len(part)] or tables[:1]).infer_objects()
    return table.sort_values(["score", "row"], ascending=[False, True], ignore_index=True).head(most)


def source_quality(model: Any) -> pd.DataFrame:
    """A row for each source of weak labels; `ECBClassifier.source_quality_` describes the columns."""
    columns = ["source", "coverage", "estimated_accuracy", "agreement", "n_trusted"]
    if (sources := getattr(model, "sources", None)) is None:
        return pd.DataFrame(columns=columns)
    values = list(sources.names), sources.coverage, sources.accuracy, sources.agreement, sources.n_trusted
    return pd.DataFrame(dict(zip(columns, values, strict=True)))


def _table(rows: Array, sources: Any, given: Array, suggested: Array, scores: Array) -> pd.DataFrame:
    return pd.DataFrame(
        {"row": rows, "source": sources, "given": given, "suggested": suggested, "score": scores}
    )


def _trusted_issues(assessment: Assessment) -> pd.DataFrame:
    """Bayes' rule, for a label that is a slip to any other class with the probability `SLIPS`."""
    places = suspect_labels(assessment)
    labels, proba = assessment.judged.subset(places), assessment.held_out[places]
    given = proba[np.arange(len(places)), labels.codes]
    wrong = SLIPS * (1 - given) / (labels.n_classes - 1)
    scores = wrong / (wrong + (1 - SLIPS) * given)
    return _table(
        labels.rows, TRUSTED, labels.classes[labels.codes], labels.classes[proba.argmax(axis=1)], scores
    )


def _weak_issues(proba: Array, start: int, sources: Sources, trusted: ArrayLike, votes: Matrix) -> Array:
    rows, said = statements(votes, sources.of_words)
    words = chief_words(said)
    scores = 1 - proba[rows, sources.classes[words]]
    kept = (scores >= LEAST_SCORE) & (sources.classes[words] >= 0)  # A row with no answer has NaN.
    kept &= ~np.isin(start + rows, trusted)
    rows, words = rows[kept], words[kept]
    others = proba[rows]
    others[np.arange(len(rows)), sources.classes[words]] = -1
    return np.rec.fromarrays([start + rows, words, others.argmax(axis=1), scores[kept]], _FIELDS)


def _worst(most: int, parts: list[Array]) -> Array:
    found = np.concatenate(parts)
    return found if len(found) <= most else found[np.argsort(-found["score"], kind="stable")[:most]]
