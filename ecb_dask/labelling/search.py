"""Finds rows for the person to look at: by their text, by their likeness, or by what the model guesses."""

from collections.abc import Collection, Sequence

import numpy as np

from ecb_dask.algorithms.settings import Settings
from ecb_dask.blocks import Executor, Rows, task
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.data.columns import Column
from ecb_dask.io.values import as_text, folded
from ecb_dask.kernels.arrays import Array, Matrix, squared_norms
from ecb_dask.kernels.draws import keyed_integers
from ecb_dask.labelling.findings import Findings
from ecb_dask.labelling.guesses import Places, points_in
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import Prediction
from ecb_dask.models.space import Space
from ecb_dask.review.issues import TRUSTED, label_issues
from ecb_dask.review.search import find_like

MOST_ROWS = 1000  # that one search brings to the page


def with_text(
    query: str,
    columns: Sequence[Column],
    n_rows: int,
    executor: Executor,
    among: Collection[int] | None = None,
) -> list[int]:
    """The row of that number, the rows with a cell that is the query, and then those with all its words.

    Unless they are `among` given rows, there are at most `MOST_ROWS`.
    """
    text = folded(query)
    found = [(False, int(text))] if text.isdecimal() and int(text) < n_rows else []
    wanted = None if among is None else np.fromiter(among, np.int64)
    parts = [own for column in columns for own in column.scan("search", executor, _matches, (text, wanted))]
    found += sorted(match for own in parts for match in own)
    rows = list(dict.fromkeys(row for _, row in found))
    return rows[:MOST_ROWS] if among is None else [row for row in rows if row in among]


def nearest_to(row: int, places: Places) -> list[int]:
    """The other rows, the nearest first."""
    parts = places.rows.map("search", _nearest, places.reference.space, places.of([row])[0])
    rows, distances = map(np.concatenate, zip(*places.executor.compute(parts), strict=True))
    return [own for own in rows[np.argsort(distances, kind="stable")[:MOST_ROWS]].tolist() if own != row]


def guessed_as(codes: Sequence[int], findings: Findings) -> list[int]:
    """Unlabelled rows that the refit puts in those classes, in a random order."""
    sample = findings.sample
    rows = sample.rows[np.isin(sample.proba.argmax(axis=1), codes) & ~sample.labelled]
    return list(rows[np.argsort(keyed_integers(0, "grid", rows))].tolist())


def like_labelled(name: str, labels: dict[int, str], rows: Rows, executor: Executor) -> list[int]:
    """Unlabelled rows like those labelled `name`, the likeliest first. It needs no fit."""
    given = np.array(sorted(labels), np.int64)
    is_like = np.array([labels[row] == name for row in given.tolist()], np.int32)
    two = Labels(given, is_like, np.array([0, 1]))
    return list(find_like(rows, two, 1, MOST_ROWS, executor, Settings()).tolist())


def doubtful_weak_labels(findings: Findings, executor: Executor) -> dict[int, tuple[str, str]]:
    """For each row on which a source is probably wrong, the likelier class and what the source said."""
    rows = findings.rows
    chunks = [task("issues", _proba, own) for own in predict_blocks(rows, findings.fitted, findings.labels)]
    proba = Rows.from_chunks(chunks, rows.bounds, len(findings.names))
    issues = label_issues(findings.fitted.model, rows.weak, proba, executor, MOST_ROWS)
    issues = issues[(issues["source"] != TRUSTED) & (issues["score"] > 0.5)].drop_duplicates("row")
    return {
        int(own.row): (as_text(own.suggested), f"{own.source} said {as_text(own.given)}")
        for own in issues.itertuples()
    }


def _matches(cells: Array, first_row: int, shared: tuple[str, Array | None]) -> list[tuple[bool, int]]:
    """Each matching row, after whether it only holds the words."""
    query, wanted = shared
    places = np.flatnonzero(~np.ma.getmaskarray(cells))
    places = places if wanted is None else places[np.isin(first_row + places, wanted)]
    words, texts = query.split(), map(folded, np.ma.getdata(cells)[places].tolist())
    found = sorted(
        (text != query, first_row + place)
        for place, text in zip(places.tolist(), texts, strict=True)
        if all(word in text for word in words)
    )
    return found[:MOST_ROWS] if wanted is None else found


def _nearest(block: Matrix, first_row: int, space: Space, point: Array) -> tuple[Array, Array]:
    distances = squared_norms(points_in(space, block) - point)
    best = np.argsort(distances, kind="stable")[:MOST_ROWS]
    best = best[~np.isnan(distances[best])]
    return first_row + best, distances[best]


def _proba(prediction: Prediction) -> Array:
    return prediction.proba
