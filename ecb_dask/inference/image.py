"""An image's answers, tile by tile. A tile reads a margin as wide as the model looks, so there is no seam.

Every block is read and answered pixel by pixel once. What the tiles share are its *layers*: for each pixel
its components, then its probabilities, and last its novelty.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ecb_dask.blocks import Lazy, Rows, share, task, tree_reduce
from ecb_dask.blocks.tiles import Box, Tiling, as_image
from ecb_dask.kernels.arrays import Array, tiles
from ecb_dask.kernels.images import affinity, ring_means, ring_offsets
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.prediction import Prediction, Predictor
from ecb_dask.models.surroundings import Filters, Stencils, Surroundings


def surroundings_of(model: Predictor, rows: Rows) -> Surroundings | None:
    """Return the model's `Surroundings`, or None if it has none or the rows are not an image."""
    return None if rows.grid is None else getattr(model, "surroundings", None)


def predict_image(
    rows: Rows, model: Predictor, surroundings: Surroundings, blocks: Iterable[int]
) -> list[Lazy]:
    """Return a lazy `Prediction` for each of the blocks."""
    blocks, filters, shared = list(blocks), surroundings.filters, share(surroundings)
    tiling = _tiling(rows, filters, len(surroundings.offsets))
    boxes = tiling.tiles(blocks)
    needed = _blocks_around(tiling, boxes, filters)
    layers = dict(zip(needed, rows.map("predict", _layers, model, filters, blocks=needed), strict=True))
    answers = {
        box: task("smooth", _answer, tiling.pieces("tile", box.grown(filters.margin), layers), box, shared)
        for box in boxes
    }
    return [task("untile", _as_prediction, block) for block in tiling.reassemble("untile", answers, blocks)]


def stencils_at(
    rows: Rows, model: Predictor, filters: Filters, n_classes: int, chosen: Array
) -> tuple[Lazy, list[Lazy]]:
    """Return the lazy `Stencils` of the `chosen` pixels, which are sorted, and the tasks that find them.

    A pixel with no answer has NaN for its affinity to itself.
    """
    tiling = _tiling(rows, filters, n_classes)
    holders = np.unique(np.searchsorted(rows.bounds, chosen, "right") - 1)
    by_tile = {box: pixels for box in tiling.tiles(holders) if len(pixels := chosen[box.holds(chosen)])}
    needed = _blocks_around(tiling, by_tile, filters)

    lines, columns, _ = _rings_around(chosen, tiling.grid, filters)
    asked = np.unique(lines * tiling.grid[1] + columns)
    cuts = np.searchsorted(asked, rows.bounds)
    each = [asked[cuts[i] : cuts[i + 1]] for i in needed]
    parts = rows.map("surroundings", _some_layers, model, filters, n_classes, blocks=needed, each=each)
    layers, shared = dict(zip(needed, parts, strict=True)), share(filters)

    found = [
        task(
            "surroundings",
            _gather,
            tiling.pieces("tile", box.grown(filters.margin), layers),
            box,
            pixels,
            shared,
        )
        for box, pixels in by_tile.items()
    ]
    order = np.argsort(np.concatenate(list(by_tile.values())))
    return task("surroundings", Stencils.subset, tree_reduce("surroundings", _join, found), order), found


def proba_at(rows: Rows, model: Predictor, surroundings: Surroundings, chosen: Array) -> Lazy:
    """Return the map's lazy probabilities at the `chosen` pixels, which are sorted and have an answer."""
    near, _ = stencils_at(rows, model, surroundings.filters, len(surroundings.offsets), chosen)
    return task("smooth", surroundings.calibrated, task("smooth", surroundings.smoothed_at, near))


def _tiling(rows: Rows, filters: Filters, n_classes: int) -> Tiling:
    assert rows.grid is not None
    return Tiling.of(rows.grid, rows.bounds, filters.components.axes.shape[1] + n_classes + 1)


def _blocks_around(tiling: Tiling, boxes: Iterable[Box], filters: Filters) -> list[int]:
    return sorted({number for box in boxes for number in tiling.blocks_under(box.grown(filters.margin))})


def _layers(block: Array, first_row: int, model: Predictor, filters: Filters) -> Array:
    return np.column_stack([_components(block, model, filters), *_unshifted(model).predict(block, first_row)])


def _some_layers(
    block: Array, first_row: int, model: Predictor, filters: Filters, n_classes: int, asked: Array
) -> Array:
    """Return a block's layers, with the slow probabilities and novelty only for the `asked` rows."""
    answers = np.zeros((len(block), n_classes + 1), np.float32)
    if len(asked):
        answers[asked - first_row] = np.column_stack(_unshifted(model).predict(block[asked - first_row]))
    return np.hstack([_components(block, model, filters), answers])


def _components(block: Array, model: Predictor, filters: Filters) -> Array:
    """Return the block's components, which are NaN on a pixel with no answer."""
    components = filters.components.of(block)
    components[~_unshifted(model).space.scaling.answered(block)] = np.nan
    return components


def _unshifted(model: Predictor) -> ECBModel:
    """Return the pixel model without its class shares and weights, which the map applies itself, once."""
    assert isinstance(model, ECBModel)
    return replace(model, offsets=np.zeros_like(model.offsets))


def _split(layers: Array, filters: Filters) -> tuple[Array, Array, Array]:
    n_components = filters.components.axes.shape[1]
    return layers[:n_components], layers[n_components:-1], layers[-1]


def _as_pixels(image: Array) -> Array:
    return image.reshape(len(image), -1).T


def _answer(pieces: list[Array], box: Box, surroundings: Surroundings) -> Array:
    """Return the probabilities and then the novelty of each pixel of the box."""
    filters = surroundings.filters
    window, with_rings = box.grown(filters.margin), box.grown(max(filters.rings))
    layers = as_image(pieces, window)
    features = filters.features(_split(layers, filters)[0])[:, *with_rings.within(window)]
    components, pixel_proba, novelty = _split(layers[:, *with_rings.within(window)], filters)
    answered = ~np.isnan(components[0])

    blend, (lines, columns) = np.zeros_like(pixel_proba), np.nonzero(answered)
    for part in tiles(len(lines), len(features), 2**18):
        places = slice(None), lines[part], columns[part]
        blend[places] = surroundings.blend(features[places].T, pixel_proba[places].T).T

    means = ring_means(blend, components, filters.rings)
    smoothed: Any = sum(weight * mean for weight, mean in zip(surroundings.smoothing, means, strict=True))
    inner = box.within(with_rings)
    proba = surroundings.calibrated(_as_pixels(smoothed[:, *inner]))
    answers = np.column_stack([proba, novelty[inner].ravel()])
    answers[~answered[inner].ravel()] = np.nan
    return answers


def _as_prediction(answers: Array) -> Prediction:
    return Prediction(answers[:, :-1], answers[:, -1])


def _rings_around(rows: Array, grid: tuple[int, int], filters: Filters) -> tuple[Array, Array, Array]:
    """Return the lines and columns of the rings around some pixels, and which lie inside the image.

    Each array is pixels × `ring_offsets`. Places outside the image are clipped to its edge.
    """
    places = np.column_stack(np.divmod(rows, grid[1]))[:, None] + ring_offsets(filters.rings)
    clipped = np.clip(places, 0, np.subtract(grid, 1))
    return clipped[..., 0], clipped[..., 1], (clipped == places).all(axis=2)


def _gather(pieces: list[Array], box: Box, rows: Array, filters: Filters) -> Stencils:
    window = box.grown(filters.margin)
    components, pixel_proba, _ = _split(as_image(pieces, window), filters)
    lines, columns, inside = _rings_around(rows, box.grid, filters)
    places = slice(None), lines - window.top, columns - window.left

    around = components[places]
    affinities = affinity(around - around[..., :1]) * inside
    affinities[np.isnan(around[0, :, 0]), 0] = np.nan
    features, proba = filters.features(components)[places], np.nan_to_num(pixel_proba[places])
    return Stencils(np.moveaxis(features, 0, 2), np.moveaxis(proba, 0, 2), affinities)


def _join(parts: list[Stencils]) -> Stencils:
    return Stencils(*map(np.concatenate, zip(*parts, strict=True)))
