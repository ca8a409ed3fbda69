"""The data as a flat map, and a cube's classes as an image."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from sklearn.manifold import TSNE

from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.distances import nearest
from ecb_dask.models.colours import PALETTE
from ecb_dask.models.labels import Labels
from ecb_dask.models.space import Space
from ecb_dask.plot.style import ALERT, INK, class_colours, plain_names, prepared
from ecb_dask.review.regions import Region
from ecb_dask.review.stratified import StratifiedSample

MAP_ROWS = 2000
MAX_MARKS = 500
MAX_LEGEND = 20
MAX_NAMED = 100
NAME_LENGTH, NAME_WIDTH = 51, 18  # in all, and of a line
SIDES = (  # of its place, where a name may stand: the offset in points, and the alignments
    ((0, 5), "center", "bottom"),
    ((0, -5), "center", "top"),
    ((6, 0), "left", "center"),
    ((-6, 0), "right", "center"),
)
MAX_REGIONS = 10
UNREACHED = (0.62, 0.64, 0.67)
BACKING = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.75, "linewidth": 0}


def draw_map(
    ax: Axes | None,
    sample: StratifiedSample,
    space: Space,
    labels: Labels,
    regions: Sequence[Region],
    places: Array | None = None,
    palette: Sequence[str] | None = None,
) -> Axes:
    """`places` are the sample's in a layout that the data has already. `palette` are the classes' colours."""
    ax, colours = prepared(ax, spines=()), class_colours(labels.n_classes, palette)
    places = _flatten(sample, space) if places is None else places
    codes, labelled = sample.proba.argmax(axis=1), sample.labelled
    codes[labelled] = labels.codes[np.searchsorted(labels.rows, sample.rows[labelled])]
    novel = np.isin(np.arange(len(codes)), [place for region in regions for place in region.members])
    fills = np.where(novel[:, None], UNREACHED, colours[codes])
    size = np.clip(25_000 / len(places), 9, 30)
    _dots(ax, places[~labelled], s=size, c=fills[~labelled], alpha=0.7, linewidths=0)
    _mark_labels(ax, places[labelled], fills[labelled])
    for number, region in enumerate(regions[:MAX_REGIONS], 1):
        _write(ax, places[region.typical], f"region {number}", SIDES[0], color=ALERT, fontweight="bold")
    if labels.n_classes > len(PALETTE):
        _name_in_place(ax, places[~novel], codes[~novel], labels.classes)
    _legend(ax, labels, colours, list_classes=labels.n_classes <= len(PALETTE), novel=bool(novel.any()))
    ax.set(xticks=[], yticks=[])
    return ax


def draw_image(
    ax: Axes | None,
    codes: Array,
    shape: Sequence[int],
    labels: Labels,
    palette: Sequence[str] | None = None,
    is_south_up: bool = False,
) -> Axes:
    """`codes` are the classes of evenly spaced pixels of a cube of this `shape`, with -1 for no answer."""
    ax, colours = prepared(ax, spines=()), class_colours(labels.n_classes, palette)
    extent = (-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5)
    ax.imshow(np.vstack([colours, [1, 1, 1]])[codes], interpolation="nearest", extent=extent)
    marked = labels.subset(np.arange(0, len(labels.rows), -(-len(labels.rows) // MAX_MARKS) or 1))
    _mark_labels(
        ax, np.column_stack(np.divmod(marked.rows, shape[1])[::-1]), colours[marked.codes], ring=True
    )
    _legend(ax, labels, colours, list_classes=labels.n_classes <= MAX_LEGEND, novel=False)
    ax.set(xlabel="column", ylabel="line")
    ax.yaxis.set_inverted(not is_south_up)
    return ax


def _flatten(sample: StratifiedSample, space: Space) -> Array:
    """One or two features keep their own axes; more are laid out by t-SNE."""
    width = len(space.axes)
    if width <= 2:
        return np.column_stack([sample.points @ space.axes.T, sample.rows])[:, :2]
    if min(len(np.unique(sample.points, axis=0)) - 3, sample.points.shape[1]) < 2:
        return np.column_stack([sample.points, sample.rows])[:, :2]
    return tsne(sample.points)


def tsne(points: Array) -> Array:
    """Lay up to a few thousand points out on a plane, in a few seconds."""
    perplexity = min(30, (len(points) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=0).fit_transform(points)


def densest(places: Array) -> Array:
    """Find the place with a third of the others closest around it, which a few twins cannot be."""
    places = places.astype(np.float64)
    return places[nearest(places, places, -(-len(places) // 3))[1][:, -1].argmin()]


def _dots(ax: Axes, places: Array, **style: Any) -> None:
    ax.scatter(places[:, 0], places[:, 1], rasterized=True, **style)


def _mark_labels(ax: Axes, places: Array, fills: Array, ring: bool = False) -> None:
    size = np.clip(3000 / max(len(places), 1), 10, 40)
    if ring:
        _dots(ax, places, s=2 * size, c="white", marker="D", linewidths=0)
    _dots(ax, places, s=size, c=fills, marker="D", edgecolors="black", linewidths=0.7)


def _name_in_place(ax: Axes, places: Array, codes: Array, classes: Array) -> None:
    """So many colours cannot be told apart in a legend: write each name where its class is densest.

    The largest classes go first, and a name that would cover another is left out.
    """
    ax.autoscale_view()
    taken = [text.get_window_extent() for text in ax.texts]
    sizes = np.bincount(codes, minlength=len(classes))
    for code in np.argsort(-sizes)[: min(MAX_NAMED, np.count_nonzero(sizes))]:
        place = densest(places[codes == code])
        name = _wrapped(plain_names([classes[code]], NAME_LENGTH)[0])
        for side in SIDES:
            text = _write(ax, place, name, side, color=INK, fontsize=7)
            if not (box := text.get_window_extent().padded(1)).count_overlaps(taken):
                taken.append(box)
                break
            text.remove()


def _wrapped(name: str) -> str:
    """Lines end between words, which underscores may part too."""
    lines = [""]
    for word in re.split("(?<=[ _/])", name):
        if lines[-1] and len(lines[-1] + word) > NAME_WIDTH:
            lines.append("")
        lines[-1] += word
    return "\n".join(map(str.strip, lines))


def _write(ax: Axes, place: Array, text: str, side: tuple[Any, str, str], **style: Any) -> Annotation:
    offset, ha, va = side
    style |= {"ha": ha, "va": va, "bbox": BACKING}
    return ax.annotate(text, tuple(place), offset, textcoords="offset points", **style)


def _legend(ax: Axes, labels: Labels, colours: Array, list_classes: bool, novel: bool) -> None:
    def dot(colour: Any, marker: str = "o", edge: str = "none") -> Line2D:
        return Line2D([], [], linestyle="", marker=marker, mfc=colour, mec=edge, markersize=7)

    entries = [(dot("white", "D", "black"), "given label")]
    if novel:
        entries.append((dot(UNREACHED), "no label reaches it"))
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 2}
    if list_classes:
        dots = map(dot, colours)
        entries = [*zip(dots, plain_names(labels.classes), strict=True), *entries]
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    handles, names = zip(*entries, strict=True)
    ax.legend(handles, names, frameon=False, handletextpad=0.1, **place)
