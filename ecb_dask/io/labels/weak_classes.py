"""Finds which class each word of a weak source names, and which words are classes with no trusted label."""

import re
from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import power_divergence

from ecb_dask.blocks import Executor, Rows
from ecb_dask.blocks.weak import WeakLabels
from ecb_dask.errors import InputError
from ecb_dask.io.labels.classes import MARKER_WORDS, factorize, make_labels
from ecb_dask.io.labels.tables import label_values
from ecb_dask.io.values import as_text, folded, some, spelling_key, warn
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.votes import chief_words, statements
from ecb_dask.models.labels import Labels

LEAST_AGREEMENT = 1 / 3  # with the trusted labels, for a source's other values to be taken as classes
LEAST_VOTES = 5  # for such a value; a language model's stray answers are rarer
LEAST_SHARE = 0.01  # of the rows, which does as well in small data with no trusted labels
CLASS_ODDS = 10  # that such a value is a class, and not another word for a trusted one
_JOINTS = re.compile(r"(?<=[^\W\d_])[_-](?=[^\W\d_])")  # between letters only: `1_1` is not `11`


def word_key(value: Any) -> str:
    """Return the same key for `top_up`, `Top-up` and `"Top up."`, as a language model writes in many ways."""
    bare = _JOINTS.sub("", as_text(value)).strip().rstrip(".").strip("\"'`*")
    return spelling_key(bare or value)


def codes_of(values: Any, labels: Labels) -> Array:
    """Return the code of the class that is spelt like each value, or -1."""
    exact, alike = (
        {key(name): code for code, name in enumerate(labels.classes)} for key in (spelling_key, word_key)
    )
    return np.array(
        [exact.get(spelling_key(value), alike.get(word_key(value), -1)) for value in values], np.intp
    )


def with_classes(
    given: tuple[Array, Array, Array | None], more: list[Any], n_rows: int, unlabelled: Any
) -> Labels | None:
    """Return the labels with `more` among their classes, or None if that makes fewer than two."""
    rows, values, groups = given
    classes = {spelling_key(value): value for value in factorize(values)[1]}
    taken = set(map(word_key, classes.values()))
    are_text = any(isinstance(value, str) for value in classes.values())
    if classes and not are_text:  # A table's text may stand for numbers.
        more = label_values(np.array(more, object), None).tolist()
    new = {
        spelling_key(name): as_text(name) if are_text else name
        for name in more
        if word_key(name) not in taken
    }
    if len(classes) + len(new) < 2:
        return None
    if not new:
        return make_labels(rows, values, n_rows, groups, unlabelled)
    # Each new class is put on a row beyond the data, so that it is checked and sorted like the others.
    labels = make_labels(
        np.append(rows, n_rows + np.arange(len(new))),
        np.array([*values, *new.values()], object),
        n_rows,
        None if groups is None else np.array([*groups, *[None] * len(new)], object),
        unlabelled,
    )
    return labels.subset(labels.rows < n_rows)


def new_classes(
    weak: WeakLabels, n_votes: Array, labels: Labels | None, rows: Rows, executor: Executor, closed: bool
) -> list[Any]:
    """Find the classes with no trusted label: words that are not "unknown", a slip, a synonym or a code.

    A source has a legend of its own if it tells several classes apart and still has no word for a trusted
    one, or if its words are numbers that random trusted labels mostly contradict. If the classes are
    `closed`, as by a list of names, there are none, and the words that nothing explains are only warned of.
    """
    is_name = np.array([not re.fullmatch(MARKER_WORDS, folded(word)) for word in weak.words])
    if not len(is_name) or (closed and labels is None):
        return []
    if labels is None:
        _check_one_legend(weak, is_name)
        return _common_words(weak.words[is_name], n_votes[is_name], rows.n_rows)
    named = codes_of(weak.words, labels)
    if not (candidates := (named < 0) & is_name & (n_votes >= LEAST_VOTES)).any():
        return []
    [votes] = executor.compute([weak.take(labels.rows, rows.bounds)])
    places, said = statements(votes, weak.sources)
    chief, codes, is_new = chief_words(said), labels.codes[places], np.zeros(len(named), bool)
    for source, name in enumerate(weak.names):
        legend = (weak.sources == source) & is_name
        agreed, n_named = (named[chief] == codes)[legend[chief]], len(set(named[legend]) - {-1})
        is_rule = legend.sum() == 1 or (legend.sum() == 2 and n_named == 1)
        may_add = not closed and (is_rule or n_named == labels.n_classes)
        shares_names = n_named > 1 and labels.classes.dtype.kind in "OUT"
        # Corrections contradict any source, so only a fair sample of its words can show another numbering.
        if may_add and (
            shares_names
            or agreed.sum() >= LEAST_AGREEMENT * len(agreed)
            or not _is_fair(np.bincount(chief, minlength=len(named))[legend], n_votes[legend])
        ):
            is_new |= (
                legend & candidates & ~_are_synonyms(legend & (named >= 0), named, n_votes, chief, codes)
            )
        elif len(unmapped := np.setdiff1d(np.flatnonzero(legend & candidates), chief)):
            outcome = "its meaning is guessed from the classes' names" if closed else "it counts for little"
            warn(
                f"The source {name!r} says {some(weak.words[unmapped])}, which is no class and is on no "
                f"labelled row, so {outcome}; label some of those rows."
            )
    return _common_words(weak.words[is_new], n_votes[is_new], rows.n_rows)


def _is_fair(met: Array, n_votes: Array) -> bool:
    """Tell whether labels that `met` each word so often are a few a word, and look random (a G-test)."""
    due = met.sum() * (n_votes + 1) / (n_votes + 1).sum()
    return met.mean() >= 3 and bool(power_divergence(met, due, lambda_="log-likelihood").pvalue > 0.01)


def _common_words(words: Array, n_votes: Array, n_rows: int) -> list[Any]:
    """Return the commonest spelling of each word. One that is hardly ever used is a slip, and is left out."""
    totals, spellings = Counter[str](), dict[str, Any]()
    for place in np.argsort(-n_votes, kind="stable"):
        totals[key := word_key(words[place])] += n_votes[place]
        spellings.setdefault(key, words[place])
    least = min(LEAST_VOTES, LEAST_SHARE * min(n_rows, totals.total()))
    if rare := [word for key, word in spellings.items() if totals[key] < least]:
        warn(
            f"The weak labels say {some(rare)} too seldom for a class; to keep one, give it a trusted label."
        )
    return [word for key, word in spellings.items() if totals[key] >= least]


def _are_synonyms(usual: Array, named: Array, n_votes: Array, said: Array, codes: Array) -> Array:
    """Tell which words are another name for a trusted class, such as `pos` beside `positive`.

    Such a word meets that class's labels as often as the source's `usual` words meet any label. A class of
    its own meets them only by the source's mistakes. The counts are taken to be Poisson. The source `said`
    these words on labels with these `codes`, and `named` is the class that each word names.
    """
    met = usual[said]
    if not met.any():
        return np.zeros(len(usual), bool)
    counts = np.zeros((len(usual), codes.max() + 1))
    np.add.at(counts, (said, codes), 1)
    error = (np.sum(named[said[met]] != codes[met]) + 1) / (met.sum() + 2)
    expected = n_votes * met.sum() / n_votes[usual].sum()
    return -counts.max(axis=1) * np.log(error) - (1 - error) * expected > np.log(CLASS_ODDS)


def _check_one_legend(weak: WeakLabels, is_name: Array) -> None:
    """Two sources that speak of the same rows, and have no word in common, would make two sets of classes."""
    legends = [set(map(word_key, weak.words[(weak.sources == i) & is_name])) for i in range(len(weak.names))]
    for i, j in combinations([i for i, legend in enumerate(legends) if len(legend) > 1], 2):
        if legends[i].isdisjoint(legends[j]) and weak.coverage[i] + weak.coverage[j] > 1:
            raise InputError(
                f"The sources {weak.names[i]!r} and {weak.names[j]!r} have no class in common; "
                "spell the classes alike, or give trusted labels, which map one legend to the other."
            )
