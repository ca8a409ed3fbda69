"""Where rows lie on the flat map: in the file's own UMAP, or else in a t-SNE of a sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.labelling.maps.answers import points_of
from ecb_dask.labelling.maps.subsets import Sample
from ecb_dask.labelling.session import Session
from ecb_dask.plot.maps import tsne
from ecb_dask.workflow.cells import own_umap

ANCHORS = 2000  # rows that t-SNE lays out, in a few seconds; the others are placed among them
NEIGHBOURS = 10
SAME_PLACE = 0.05  # of the map's width: a row is never put halfway between anchors that lie further apart


@dataclass(frozen=True, eq=False)
class Layout:
    """`places` has the x and y of each of the sample's rows, and `locate` those of any others, in order.

    A row that has no place has NaN.
    """

    name: str
    places: Array
    locate: Callable[[Array], Array]


def file_layout(session: Session, sample: Sample) -> Layout | None:
    """Read the data's own UMAP, if it has one that places all the sample's rows."""

    def locate(rows: Array) -> Array:
        places = own_umap(session.project.dataset, rows, session.executor)
        return np.full((len(rows), 2), np.nan) if places is None else places

    places = locate(sample.rows)
    return None if np.isnan(places).any() else Layout("The file's UMAP", places, locate)


def learnt_layout(session: Session, points: Array) -> Layout:
    """Lay out the sample, whose `points` come from `points_of`."""
    name, place = flat_map(points)
    return Layout(name, place(points), lambda rows: place(points_of(session, Sample(rows))))


def flat_map(points: Array) -> tuple[str, Callable[[Array], Array]]:
    """Return the method's name, and a function from any points of this space to places on a plane."""
    known = np.unique(points[~np.isnan(points[:, 0])], axis=0)
    if points.shape[1] <= 2 or len(known) <= NEIGHBOURS:
        return "The two main axes", lambda points: np.column_stack([points, 0 * points[:, 0]])[:, :2]
    anchors = generator(0, "anchors").permutation(known)[:ANCHORS]
    return "A t-SNE map", partial(_among, anchors, tsne(anchors))


def _among(anchors: Array, places: Array, points: Array) -> Array:
    """Place each point at a weighted mean of its nearest anchors' places. An anchor stays where it is."""
    found, known = np.full((len(points), 2), np.nan, np.float32), ~np.isnan(points[:, 0])
    if known.any():
        index, squared = nearest(points[known], anchors, NEIGHBOURS)
        near = places[index]
        is_close = np.linalg.norm(near - near[:, :1], axis=2) <= SAME_PLACE * np.ptp(places, axis=0).max()
        relative = squared / np.maximum(squared[:, -1:], 1e-30)
        weights = is_close / np.maximum(relative, 1e-4) ** 2
        found[known] = (weights[..., None] * near).sum(axis=1) / weights.sum(axis=1, keepdims=True)
    return found
