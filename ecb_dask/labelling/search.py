"""Finds rows for the person to look at: by their text, by their likeness, or by what the model guesses."""

from collections.abc import Collection, Sequence

import numpy as np

from ecb_dask.algorithms.settings import Settings
from ecb_dask.blocks import Executor, Rows, task
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.values import as_text, folded
from ecb_dask.kernels.arrays import Array, Matrix, squared_norms
from ecb_dask.kernels.draws import keyed_integers
from ecb_dask.labelling.projection import points_in
from ecb_dask.labelling.refit import Refit
from ecb_dask.labelling.session import Session
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import Prediction
from ecb_dask.models.space import Space
from ecb_dask.review.issues import TRUSTED, label_issues
from ecb_dask.review.search import find_like

MOST_ROWS = 1000  # that one search brings to the page


def with_text(session: Session, query: str, among: Collection[int] | None = None) -> list[int]:
    """Find the rows whose number, id or shown columns match the query, with exact matches first.

    A row also matches if one cell has all the query's words. Without `among`, it finds at most `MOST_ROWS`.
    """
    dataset, text = session.project.dataset, folded(query)
    found = [(False, int(text))] if text.isdecimal() and int(text) < dataset.rows.n_rows else []
    wanted = None if among is None else np.fromiter(among, np.int64)
    columns = [column for column in (dataset.ids, *session.maker.shown.values()) if column is not None]
    scans = (column.scan("search", session.executor, _matches, (text, wanted)) for column in columns)
    found += sorted(match for scan in scans for part in scan for match in part)
    rows = list(dict.fromkeys(row for _, row in found))
    return rows[:MOST_ROWS] if among is None else [row for row in rows if row in among]


def nearest_to(session: Session, row: int) -> list[int]:
    """List the other rows, the nearest first."""
    projection, executor = session.projection, session.executor
    [point] = projection.points([row], executor)
    parts = projection.rows.map("search", _nearest, projection.reference.space, point)
    rows, distances = map(np.concatenate, zip(*executor.compute(parts), strict=True))
    nearest = rows[np.argsort(distances, kind="stable")[:MOST_ROWS]]
    return list(nearest[nearest != row].tolist())


def guessed_as(codes: Sequence[int], refit: Refit) -> list[int]:
    """List the sampled rows with no label that the refit puts in these classes, in a random order."""
    sample = refit.sample
    rows = sample.rows[np.isin(sample.proba.argmax(axis=1), codes) & ~sample.labelled]
    return list(rows[np.argsort(keyed_integers(0, "grid", rows))].tolist())


def like_labelled(session: Session, name: str) -> list[int]:
    """List unlabelled rows like those labelled `name`, the likeliest first. It needs no fit."""
    labels = session.labels
    rows = np.array(sorted(labels), np.int64)
    is_like = np.array([labels[row] == name for row in rows.tolist()], np.int32)
    binary = Labels(rows, is_like, np.array([0, 1]))
    return list(
        find_like(session.projection.rows, binary, 1, MOST_ROWS, session.executor, Settings()).tolist()
    )


def doubtful_weak_labels(refit: Refit, executor: Executor) -> dict[int, tuple[str, str]]:
    """Give the likelier class, and what the source said, for each probably wrong weak label."""
    rows = refit.rows
    chunks = [task("issues", _proba, part) for part in predict_blocks(rows, refit.fitted, refit.labels)]
    proba = Rows.from_chunks(chunks, rows.bounds, len(refit.names))
    issues = label_issues(refit.fitted.model, rows.weak, proba, executor, MOST_ROWS, refit.labels.rows)
    issues = issues[(issues["source"] != TRUSTED) & (issues["score"] > 0.5)].drop_duplicates("row")
    return {
        int(issue.row): (as_text(issue.suggested), f"{issue.source} said {as_text(issue.given)}")
        for issue in issues.itertuples()
    }


def _matches(cells: Array, first_row: int, shared: tuple[str, Array | None]) -> list[tuple[bool, int]]:
    """Return (is inexact, row) for each matching cell, so that exact matches sort first."""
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
