"""What a lasso has caught: what sets its rows apart, and the few of them that stand for it as labels."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans

from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.labelling.maps.colouring import Colouring
from ecb_dask.labelling.maps.features import Features, Marker

MAX_LABELS = 20
MAX_CANDIDATES = 1000
NEIGHBOURS = 10
N_EXAMPLES = 6
N_SHARES = 4


class Lassoed(NamedTuple):
    rows: list[int]  # to label
    title: str
    facts: dict[str, Any]
    examples: list[int]


def describe(
    rows: Array,
    inside: Array,
    points: Array,
    features: Features | None,
    colourings: Mapping[str, Colouring],
    labels: Mapping[int, str],
    groups: Mapping[int, str],
) -> Lassoed:
    """Describe the rows `inside` a lasso, and choose those to label. `rows` are all those on the map.

    The labels of earlier lassos are replaced, but no others.
    """
    is_labelled, is_lassoed = (inside & np.isin(rows, list(known)) for known in (labels, groups))
    wanted = min(math.ceil(math.sqrt(inside.sum())), MAX_LABELS)
    earlier = rows[is_lassoed].tolist()
    typical = rows[typical_places(points, inside, ~is_labelled, wanted)].tolist()
    chosen = [*earlier, *typical[: max(wanted - len(earlier), 0)]]

    facts: dict[str, Any] = {}
    if features is not None and (markers := features.markers(inside)):
        facts |= _of_genes(markers, features.are_counts) if features.are_genes else _of_features(markers)
    facts |= {heading: _shares(shown, inside) for heading, shown in colourings.items() if len(shown.names)}
    note = f"A lasso is rough, so a class goes to {len(chosen)} typical ones, and the model decides the rest."
    if kept := int((is_labelled & ~is_lassoed).sum()):
        note += f" The labels that {kept:,} of them have already are kept."
    facts[note] = []  # a heading alone
    examples = [*typical, *rows[is_labelled].tolist()][:N_EXAMPLES]
    return Lassoed(chosen, f"{inside.sum():,} in the lasso", facts, examples)


def typical_places(points: Array, inside: Array, is_free: Array, n: int) -> Array:
    """Up to `n` free rows that are spread over the lasso, those of its largest parts first.

    A flat map puts some rows among strangers, and a hand catches strays. So only the half with most of their
    true neighbours inside may be chosen.
    """
    known = np.flatnonzero(~np.isnan(points[:, 0]))
    candidates = generator(0, "lasso").permutation(known[(inside & is_free)[known]])[:MAX_CANDIDATES]
    if len(candidates) <= n:
        return candidates
    index, _ = nearest(points[candidates], points[known], min(NEIGHBOURS, len(known)))
    agreement = inside[known][index].mean(axis=1)
    candidates = candidates[agreement >= np.median(agreement)]
    pool = points[candidates]
    clusters = KMeans(min(n, len(np.unique(pool, axis=0))), n_init=1, random_state=0).fit(pool)
    largest_first = np.argsort(-np.bincount(clusters.labels_), kind="stable")
    central = clusters.transform(pool).argmin(axis=0)[largest_first]
    return candidates[list(dict.fromkeys(central))]


def _of_genes(markers: list[Marker], are_counts: bool) -> dict[str, Any]:
    unit = "mean log(1 + count per 10,000)" if are_counts else "mean"
    lines = [
        (name, f"{mean:.2f} vs {other_mean:.2f} · {share:.0%} vs {other_share:.0%}", share)
        for name, mean, other_mean, share, other_share in markers
    ]
    return {f"Marker genes, here vs elsewhere: {unit} · cells over 0": lines}


def _of_features(markers: list[Marker]) -> dict[str, Any]:
    lines = [
        (name, f"{mean:.4g} vs {other_mean:.4g}", abs(mean) / (abs(mean) + abs(other_mean)))
        for name, mean, other_mean, *_ in markers
    ]
    return {"What sets them apart: the mean here vs elsewhere": lines}


def _shares(colouring: Colouring, inside: Array) -> list[tuple[str, str, float]]:
    codes = colouring.codes[inside]
    shares = np.bincount(codes[codes >= 0], minlength=1) / len(codes)
    commonest = np.argsort(-shares, kind="stable")[:N_SHARES]
    return [
        (colouring.names[i], f"{shares[i]:.0%}", float(shares[i])) for i in commonest if shares[i] >= 0.005
    ]
