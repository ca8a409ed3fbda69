"""`weak` and `prototypes`: the sources' legends, and their votes."""

import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ecb_dask.blocks import Executor, Rows, share, task
from ecb_dask.blocks.weak import VoteParts, WeakLabels
from ecb_dask.errors import InputError
from ecb_dask.io.labels.classes import (
    FEW_CLASSES,
    UNLABELLED,
    factorize,
    is_labelled,
)
from ecb_dask.io.labels.weak_classes import codes_of, new_classes, with_classes, word_key
from ecb_dask.io.labels.weak_tables import Table, open_tables
from ecb_dask.io.limits import Limit
from ecb_dask.io.locations import digest
from ecb_dask.io.values import as_text, some, warn
from ecb_dask.kernels.arrays import Array, Matrix, canonical, dense, stochastic_rows
from ecb_dask.models.labels import Labels
from ecb_dask.models.weak import Sources

WORDS = Limit(2000, "distinct values", "give classes, or probabilities that sum to 1 along each row")
ROUNDING = 0.05  # by which a row of probabilities may miss a sum of 1


class Survey(NamedTuple):
    """What one part of a table holds."""

    n_rows: int
    n_columns: int
    n_probabilities: int | None  # the rows that have any; None if the columns are not probabilities
    counts: list[Counter[Any]]  # of each column's values
    checksum: str


class Found(NamedTuple):
    """One source of a table, with its legend."""

    name: str | None
    words: list[Any]
    n_spoken: int
    n_votes: list[int]  # for each word; with probabilities, all rows count for each


def read_weak(
    weak: Any,
    names: list[Any],
    rows: Rows,
    given: tuple[Array, Array, Array | None],
    executor: Executor,
    unlabelled: Any = UNLABELLED,
    X: Any = None,
    renamed: Callable[[Any], Any] = lambda word: word,
) -> tuple[Rows, Labels]:
    """The rows with their `weak` field, and the trusted labels, whose classes now include those with none.

    `weak_tables.open_tables` says what `weak` may be. `names` are the classes that will get a prototype.
    `given` is the trusted labels' rows, values and groups, and may be empty. `renamed` gives the present
    name of a class that a source may know by an earlier one.
    """
    labels = with_classes(given, names, rows.n_rows, unlabelled)
    tables = [] if weak is None else open_tables(weak, rows, X)
    found, n_votes = _read(
        tables, rows, executor, unlabelled, [] if labels is None else labels.classes.tolist()
    )
    if not (len(found.words) or names):
        if labels is None:
            raise InputError("Neither y nor weak has labels of two classes; label some rows of each class.")
        warn(
            "The weak labels say nothing of any row, so only the trusted ones are fitted; check `unlabelled`."
        )
        return rows, labels
    present = replace(found, words=np.array(list(map(renamed, found.words)), object))
    if more := new_classes(present, n_votes, labels, rows, executor, closed=bool(names)):
        labels = with_classes(given, more, rows.n_rows, unlabelled)
    if labels is None:
        raise InputError("The labels, the sources and the prototypes name only one class; give another.")
    return replace(rows, weak=replace(found, classes=codes_of(present.words, labels))), labels


def with_prototypes(rows: Rows, labels: Labels, vectors: Mapping[Any, Array]) -> Rows:
    """`rows` and `labels` are from `read_weak`, which was given the keys of `vectors`."""
    if rows.weak is None:
        return rows
    by_code = dict(zip(codes_of(list(vectors), labels).tolist(), vectors.values(), strict=True))
    return replace(rows, weak=replace(rows.weak, prototypes=by_code))


def read_weak_like(
    weak: Any, rows: Rows, fitted: Sources, executor: Executor, unlabelled: Any = UNLABELLED, X: Any = None
) -> Rows:
    """New rows with their `weak` field, in the words of the `fitted` sources. Any may be left out."""
    return replace(rows, weak=_read(open_tables(weak, rows, X), rows, executor, unlabelled, [], fitted)[0])


def _read(
    tables: list[Table],
    rows: Rows,
    executor: Executor,
    unlabelled: Any,
    classes: list[Any],
    fitted: Sources | None = None,
) -> tuple[WeakLabels, Array]:
    """The sources, and how often each word is said. One pass finds the words; the votes stay lazy."""
    surveyed = [task("weak-labels", _survey, part, unlabelled) for table in tables for part in table.parts]
    stream = iter(executor.compute(surveyed))
    surveys = [[next(stream) for _ in table.parts] for table in tables]
    by_table = [
        _sources(table, of_table, rows.n_rows, classes)
        for table, of_table in zip(tables, surveys, strict=True)
    ]
    found = [source for sources in by_table for source in sources]
    if fitted is None:
        names = tuple(str(i) if source.name is None else source.name for i, source in enumerate(found))
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"Two sources are called {some(twice, 1)}; give each a name of its own.")
        of_words = np.repeat(np.arange(len(found)), [len(source.words) for source in found])
        words = np.array([word for source in found for word in source.words], object)
        places = list(range(len(found)))
    else:
        names, of_words, words, places = fitted.names, fitted.of_words, fitted.words, _matched(found, fitted)

    coverage, parts, numbered = np.zeros(len(names)), [], iter(places)
    for table, of_table, sources in zip(tables, surveys, by_table, strict=True):
        lookups, is_soft = [], _are_probabilities(of_table)
        for source, place in zip(sources, numbered, strict=False):
            coverage[place] = source.n_spoken / rows.n_rows
            by_position = is_soft and table.columns is None
            lookups.append(
                _lookup(source, np.flatnonzero(of_words == place), words, names[place], by_position)
            )
        code, shared = _probability_votes if is_soft else _label_votes, share(lookups)
        coded = [task("weak-labels", code, part, shared, len(words)) for part in table.parts]
        parts.append(VoteParts(coded, np.cumsum([0, *(survey.n_rows for survey in of_table)])))
    checksum = digest(
        [names, words.tolist(), *(survey.checksum for of_table in surveys for survey in of_table)]
    )
    weak = WeakLabels(names, of_words, words, coverage, parts, checksum, np.full(len(words), -1), {})
    return weak, np.array([count for source in found for count in source.n_votes])


def _survey(columns: list[Any], unlabelled: Any) -> Survey:
    proba, counts, hashed = _probabilities(columns), [], []
    n_spoken = None if proba is None else int(proba.any(axis=1).sum())
    if proba is not None and (proba % 1).any():
        return Survey(len(proba), len(columns), n_spoken, [], str(zlib.crc32(proba.tobytes())))
    for codes, values in map(_factorized, columns):
        WORDS.check(len(values), "A source of weak labels")
        tally = np.bincount(codes + 1, minlength=len(values) + 1)[1:] * is_labelled(values, unlabelled)
        counts.append(+Counter(dict(zip(map(_plain, values), tally.tolist(), strict=True))))
        hashed += [zlib.crc32(codes.astype(np.int16).tobytes()), values.tolist()]
    return Survey(len(columns[0]), len(columns), n_spoken, counts, digest(hashed))


def _factorized(column: Any) -> tuple[Array, Array]:
    if not np.ma.is_masked(column):
        return factorize(column)
    codes, values = factorize(np.ma.getdata(column))
    return np.where(column.mask, -1, codes), values


def _plain(value: Any) -> Any:
    """A Python value, in which 7.0 is 7."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _probabilities(columns: list[Any]) -> Array | None:
    """The columns as a matrix, with 0 on a silent row; or None unless every other row sums to 1."""
    if len(columns) < 2:
        return None
    try:
        numbers = [
            np.where(column.mask, np.nan, column.data) if np.ma.isMaskedArray(column) else column
            for column in columns
        ]
        proba = np.column_stack(
            [pd.Series(column).to_numpy(np.float32, na_value=np.nan) for column in numbers]
        )
    except (TypeError, ValueError):
        return None
    proba[np.isnan(proba) | (proba == -1).all(axis=1, keepdims=True)] = 0
    totals = proba.sum(axis=1)
    return proba if (proba >= 0).all() and ((totals == 0) | (np.abs(totals - 1) <= ROUNDING)).all() else None


def _are_probabilities(surveys: list[Survey]) -> bool:
    """Whole numbers are, only if every row has a single 1: rules that are mostly silent may look so too."""
    if any(part.n_probabilities is None for part in surveys):
        return False
    is_one_hot = all(part.n_probabilities == part.n_rows for part in surveys)
    has_gaps = any(column.total() < part.n_rows for part in surveys for column in part.counts)
    return any(not part.counts for part in surveys) or (is_one_hot and not has_gaps)


def _sources(table: Table, surveys: list[Survey], n_rows: int, classes: list[Any]) -> list[Found]:
    subject = "weak" if table.name is None else f"The source {table.name!r}"
    if (length := sum(part.n_rows for part in surveys)) != n_rows:
        raise InputError(
            f"{subject} has {length:,} rows, but the data has {n_rows:,}; give one value a row and one "
            "column a source, with -1 where the source says nothing."
        )
    if _are_probabilities(surveys):
        words = table.columns or list(range(surveys[0].n_columns))
        words = classes if table.columns is None and len(classes) == len(words) else words
        n_spoken = sum(part.n_probabilities or 0 for part in surveys)
        return [Found(table.name, list(map(_plain, words)), n_spoken, [n_spoken] * len(words))]
    found = []
    for place in range(surveys[0].n_columns):
        counts = sum((part.counts[place] for part in surveys if part.counts), Counter[Any]())
        fractions = [word for word in counts if isinstance(word, float)]
        are_scores = len(fractions) > (FEW_CLASSES if surveys[0].n_columns == 1 else 0)
        if (are_scores and not set(fractions) <= set(classes)) or not all(part.counts for part in surveys):
            raise InputError(
                f"{subject} has fractions, but its rows do not all sum to 1; give labels, or a column of "
                "probabilities for every class. Several models' probabilities go in a dict."
            )
        WORDS.check(len(counts), subject)
        column = None if table.columns is None else str(table.columns[place])
        name = column or table.name
        if table.name is not None and surveys[0].n_columns > 1:
            name = f"{table.name}/{column or place}"
        spelt = {
            as_text(word): word for word in sorted(counts, key=lambda word: (as_text(word), str(type(word))))
        }
        found.append(
            Found(name, list(spelt.values()), counts.total(), [counts[word] for word in spelt.values()])
        )
    return found


def _matched(found: list[Found], fitted: Sources) -> list[int]:
    """Each source's place among the fitted ones: by its name, or by position if either side has none."""
    if all(source.name in fitted.names for source in found):
        return [fitted.names.index(source.name) for source in found]
    unnamed = all(source.name is None for source in found) or all(map(str.isdecimal, fitted.names))
    if len(found) == len(fitted.names) and (unnamed or len(found) == 1):
        return list(range(len(found)))
    raise InputError(
        f"weak has the sources {some([source.name or i for i, source in enumerate(found)])}, but the model "
        f"was fitted with {some(fitted.names) or 'none'}; give all of those in order, or any of them by name."
    )


def _lookup(source: Found, places: Array, words: Array, name: str, by_position: bool) -> dict[str, int]:
    """From the text of each of the source's words to its place among all `words`, or to -1."""
    if by_position and len(places) != len(source.words):
        raise InputError(
            f"The source {name!r} has {len(source.words)} columns of probabilities, but had {len(places)} "
            "when it was fitted; give the same, or name the columns."
        )
    if by_position:
        return dict(zip(map(as_text, source.words), places.tolist(), strict=True))
    exact, alike = ({key(words[place]): place for place in places.tolist()} for key in (as_text, word_key))
    lookup = {as_text(word): exact.get(as_text(word), alike.get(word_key(word), -1)) for word in source.words}
    if unseen := [word for word, place in lookup.items() if place < 0]:
        warn(
            f"The source {name!r} never said {some(unseen)} in the fit, so it counts as silent on those rows."
        )
    return lookup


def _label_votes(columns: list[Any], lookups: list[dict[str, int]], n_words: int) -> Matrix:
    words = np.empty((len(columns[0]), len(columns)), np.int32)
    for place, ((codes, values), lookup) in enumerate(zip(map(_factorized, columns), lookups, strict=True)):
        words[:, place] = np.array([*(lookup.get(as_text(value), -1) for value in values), -1])[codes]
    spoken = words >= 0
    offsets = np.append(0, (spoken @ np.ones(len(columns), np.int32)).cumsum()).astype(np.int32)
    return sp.csr_array((np.ones(offsets[-1], np.float32), words[spoken], offsets), (len(words), n_words))


def _probability_votes(columns: list[Any], lookups: list[dict[str, int]], n_words: int) -> Matrix:
    places, proba = np.array(list(lookups[0].values())), _probabilities(columns)
    if proba is None:
        raise InputError(
            "The weak labels changed while they were read; fit again once nothing writes to them."
        )
    votes = sp.csr_array(stochastic_rows(proba[:, places >= 0]))
    return canonical(
        sp.csr_array((votes.data, places[places >= 0][votes.indices], votes.indptr), (len(proba), n_words))
    )


def checked_prototypes(prototypes: Any, n_features: int) -> dict[Any, Array]:
    if prototypes is None:
        return {}
    if not isinstance(prototypes, Mapping) or not prototypes:
        raise InputError("prototypes must be a dict with a vector for each class, such as its embedded name.")
    vectors = {}
    for name, given in prototypes.items():
        vector = np.asarray(dense(given)).ravel()
        if vector.dtype.kind not in "biuf" or len(vector) != n_features or not np.isfinite(vector).all():
            raise InputError(
                f"The prototype of {some([name])} is not {n_features:,} finite numbers, as a row of X is; "
                "embed the class's name in the same way as the rows."
            )
        vectors[_plain(name)] = vector
    return vectors
