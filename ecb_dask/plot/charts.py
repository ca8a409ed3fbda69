"""Charts of counts, held-out labels, rounds and times, drawn from plain values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.stats import beta

from ecb_dask.kernels.arrays import Array
from ecb_dask.models.assessment import Assessment, History
from ecb_dask.models.labels import Labels
from ecb_dask.plot.style import ACCENT, ALERT, INK, MUTED, class_colours, plain_names, prepared
from ecb_dask.review.held_out import confusion_counts, tested_labels

MAX_BARS = 60
MAX_CONFUSED = 12
CONFIDENCE_EDGES = (0.5, 0.7, 0.85, 0.95)


def draw_class_sizes(
    ax: Axes | None,
    sizes: Array,
    labels: Labels,
    shown: Array | None = None,
    palette: Sequence[str] | None = None,
) -> Axes:
    """`shown` are the classes to draw; by default the largest. Bars are to scale whichever they are."""
    shown = largest_classes(sizes) if shown is None else shown
    n_labels = np.bincount(labels.codes, minlength=labels.n_classes)
    notes = [
        f"{sizes[c]:,} ({sizes[c] / max(sizes.sum(), 1):.1%}), {n_labels[c]:,} labelled"
        for c in shown.tolist()
    ]
    colours = class_colours(labels.n_classes, palette)[shown]
    ax = prepared(ax)
    room = 1.45 if ax.bbox.width > 6 * ax.figure.dpi else 2.8  # for the notes
    return _bars(ax, labels.classes[shown], sizes[shown], notes, colours, room * sizes.max())


def largest_classes(sizes: Array) -> Array:
    return np.argsort(-sizes, kind="stable")[:MAX_BARS]


def draw_view_weights(ax: Axes | None, weights: Mapping[str, float]) -> Axes:
    names, values = zip(*sorted(weights.items(), key=lambda view: -view[1]), strict=True)
    return _bars(ax, names, values, [f"{value:.0%}" for value in values], ACCENT, 1.15 * values[0])


def draw_stage_times(ax: Axes | None, stages: Mapping[str, Mapping[str, Any]]) -> Axes:
    seconds = [stage["seconds"] for stage in stages.values()]
    notes = ["reused" if stage["reused"] else f"{stage['seconds']:,.1f} s" for stage in stages.values()]
    return _bars(ax, stages, seconds, notes, ACCENT, 1.2 * max(seconds))


def draw_confusion(ax: Axes | None, assessment: Assessment) -> Axes:
    ax, counts = prepared(ax, spines=()), confusion_counts(assessment)
    shown = _most_confused(counts)
    shares = (counts / np.maximum(counts.sum(1, keepdims=True), 1))[np.ix_(shown, shown)]
    on_diagonal = np.eye(len(shown), dtype=bool)
    for hidden, colours in ((~on_diagonal, "Blues"), (on_diagonal, "Oranges")):
        cells = np.ma.masked_array(shares, hidden | (shares == 0))
        ax.pcolormesh(cells, cmap=colours, vmin=-0.25, vmax=1.25, edgecolor="#eef0f3", linewidth=0.5)
    for i, j in zip(*np.nonzero(shares), strict=True):
        colour = "white" if shares[i, j] > 0.6 else INK
        count = counts[shown[i], shown[j]]
        size = 9 if len(shown) * len(str(counts.max())) <= 30 else 6
        ax.text(j + 0.5, i + 0.5, str(count), ha="center", va="center", color=colour, fontsize=size)
    names, middles = plain_names(assessment.judged.classes[shown]), np.arange(len(shown)) + 0.5
    slanted = max(map(len, names)) * len(names) > 40
    ax.set_xticks(
        middles, names, rotation=45 * slanted, ha="right" if slanted else "center", rotation_mode="anchor"
    )
    ax.set_yticks(middles, names)
    ax.tick_params(length=0, labelsize=8 if slanted else None)
    part = f"\n({len(shown)} most confused of {len(counts)})" if len(shown) < len(counts) else ""
    ax.set(xlabel=f"taken for{part}", ylabel="labelled as", ylim=(len(shown), 0), aspect="equal")
    return ax


def _most_confused(counts: Array) -> Array:
    """The classes of the commonest mistakes, both sides of each."""
    wrong = counts - np.diag(np.diag(counts))
    pairs = np.argwhere(wrong)[np.argsort(-wrong[wrong > 0], kind="stable")]
    return np.sort(list(dict.fromkeys([*pairs.ravel(), *range(len(counts))]))[:MAX_CONFUSED])


def draw_calibration(ax: Axes | None, assessment: Assessment) -> Axes:
    """Each band of confidence has a place of its own, since the bands that matter crowd together near 1."""
    ax, tested = prepared(ax), tested_labels(assessment)
    judged, proba = assessment.judged.subset(tested), assessment.held_out[tested]
    confidence, right = proba.max(axis=1), proba.argmax(axis=1) == judged.codes
    places = np.digitize(confidence, CONFIDENCE_EDGES)
    bins = [np.flatnonzero(places == place) for place in np.unique(places)]
    stated = np.array([confidence[members].mean() for members in bins])
    hits, sizes = np.array([(right[members].sum(), len(members)) for members in bins]).T
    found = hits / sizes
    groups = judged.groups  # The pixels of one polygon are right or wrong together.
    trials = sizes if groups is None else np.array([len(np.unique(groups[members])) for members in bins])
    low, high = beta.interval(0.9, found * trials + 0.5, (1 - found) * trials + 0.5)  # Jeffreys' interval
    spread = np.maximum([found - low, high - found], 0)
    x = np.arange(len(bins))
    ax.hlines(stated, x - 0.3, x + 0.3, color=ALERT, linewidth=2, clip_on=False, label="claimed")
    ax.errorbar(x, found, spread, fmt="o", color=ACCENT, elinewidth=0.8, clip_on=False, label="found")
    ax.set_xticks(x, [f"{share:.0%}\n({size:,})" for share, size in zip(stated, sizes, strict=True)])
    ax.set(xlim=(-0.6, len(x) - 0.4), ylim=(max(min(stated.min(), low.min()) - 0.05, 0), 1))
    ax.set(xlabel="confidence (number of labels)", ylabel="share that was right")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1.01), ncols=2, frameon=False)
    return ax


def draw_rounds(ax: Axes | None, history: History) -> Axes:
    ax, rounds = prepared(ax), np.arange(1, len(history.losses) + 1)
    if not len(rounds):
        ax.text(0.5, 0.5, "no rounds were run", ha="center", color=MUTED, transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    changed = prepared(ax.twinx(), spines=("right",))
    changed.bar(rounds, history.changed, color=ALERT, alpha=0.3, linewidth=0)
    changed.set_ylabel("rows that changed class", color=ALERT)
    changed.set_ylim(bottom=0)
    changed.yaxis.set_major_formatter(PercentFormatter(1))
    ax.plot(rounds, history.losses, color=ACCENT, marker="o" if len(rounds) < 20 else "")
    ax.set_ylabel("loss on unseen rows", color=ACCENT)
    ax.set(xlabel="round", zorder=changed.get_zorder() + 1, facecolor="none")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def _bars(
    ax: Axes | None, names: Iterable[Any], values: Any, notes: Sequence[str], colours: Any, reach: float
) -> Axes:
    ax, places = prepared(ax, spines=("left",)), np.arange(len(values))
    ax.bar_label(ax.barh(places, values, 0.7, color=colours), notes, padding=4, color=MUTED)
    ax.set_yticks(places, plain_names(names))
    ax.set(xticks=[], xlim=(0, reach or 1), ylim=(len(values) - 0.4, -0.6))
    ax.tick_params(length=0)
    return ax
