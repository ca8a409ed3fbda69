"""What the page says beyond the run's summary. None of it grows with the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ecb_dask.blocks import Executor, share, task
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import NOVEL
from ecb_dask.plot.maps import MAP_ROWS, MAX_REGIONS
from ecb_dask.report.thumbnails import thumbnail
from ecb_dask.review.held_out import suspect_labels
from ecb_dask.review.regions import Region, unreached_regions
from ecb_dask.review.stratified import Reference, StratifiedSample, draw_stratified
from ecb_dask.workflow.cells import own_umap, top_genes
from ecb_dask.workflow.embedding import encoder_of, root_of
from ecb_dask.workflow.identifiers import Columns, row_identifiers, shown_cells, shown_columns
from ecb_dask.workflow.run import Run

MAX_SUSPECTS = 15
MAX_BATCHES = 50
IMAGE_SIDE, THUMBNAIL_SIDE = 1000, 128  # pixels


@dataclass(frozen=True)
class Listing:
    """`total` things were found, of which `columns` describe the first few."""

    columns: Columns
    total: int


@dataclass(frozen=True)
class Findings:
    """What the report shows of the rows. A part that needs the data, labels or a cube is None without it."""

    sample: StratifiedSample | None
    regions: list[Region]
    unreached: Listing | None
    suspects: Listing | None
    image: Array | None
    umap: Array | None = None  # of the sample, in the cells' own
    genes: Listing | None = None
    batches: Listing | None = None


def gather(run: Run, dataset: Dataset | None, executor: Executor, columns: dict[str, Column]) -> Findings:
    """Read what the report shows. The data's `columns` go beside each row that it names."""
    model, labels = run.model.model_, run.model.labels_
    sample, regions, unreached, suspects, image = None, [], None, None, None
    umap, genes = None, None
    if dataset is not None and dataset.embed and encoder_of(run.summary).kind == "text":
        columns = shown_columns(dataset, [dataset.embed]) | columns
    if dataset is not None:
        rows = run.fitted_rows(dataset, executor)
        sample = draw_stratified(rows, Reference.of(model), labels, MAP_ROWS, executor, seed=0)
        regions = unreached_regions(sample)
        if len(sample.rows):  # The model alone may give other answers than the run's, as it lacks the graph.
            sample = replace(sample, proba=stored_at(run.predictions, ["proba"], sample.rows, executor)[0])
        unreached = _unreached(sample, regions, run, dataset, executor, columns)
        umap = own_umap(dataset, sample.rows, executor)
        groups = _class_members(sample, labels) + [region.members for region in regions[:MAX_REGIONS]]
        if top := top_genes(dataset, sample.rows, groups, executor):
            n = labels.n_classes
            genes = Listing({"class": labels.classes.tolist(), "top genes": top[:n]}, n)
            unreached.columns["top genes"] = top[n:]
    if hasattr(model, "assessment") and not run.has_new_rows:
        suspects = _suspects(model.assessment, dataset, executor, columns)
    if dataset is not None and dataset.embed:
        _add_pictures(unreached, "typical row", run, dataset, executor)
        _add_pictures(suspects, "row", run, dataset, executor)
    if len(run.predictions.shape) == 2:
        step = -(-max(run.predictions.shape) // IMAGE_SIDE)
        image = run.predictions.arrays["label"][::step, ::step]
    return Findings(sample, regions, unreached, suspects, image, umap, genes, _batches(run.summary))


def _add_pictures(listing: Listing | None, rows: str, run: Run, dataset: Dataset, executor: Executor) -> None:
    """Add each row's picture, if the run embedded pictures. `rows` names the column of numbers."""
    if listing is not None and encoder_of(run.summary).kind == "image":
        column = {"path": dataset.columns[dataset.embed or ""]}
        paths = shown_cells(np.array(listing.columns[rows], np.int64), column, executor)["path"]
        pictures = (thumbnail(path, root_of(dataset), THUMBNAIL_SIDE) for path in paths)
        listing.columns["picture"] = [picture or "(no picture)" for picture in pictures]


def stored_at(predictions: Predictions, names: Sequence[str], rows: Array, executor: Executor) -> list[Array]:
    """Read the named arrays of a result at some sorted rows, of which there must be one or more."""
    source, pieces = share(predictions, "source"), np.split(rows, np.searchsorted(rows, predictions.bounds))
    parts = executor.compute([task("answers", _read, source, names, piece) for piece in pieces if len(piece)])
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _read(predictions: Predictions, names: Sequence[str], rows: Array) -> list[Array]:
    return [predictions.read(name, rows[0], rows[-1] + 1)[rows - rows[0]] for name in names]


def _class_members(sample: StratifiedSample, labels: Labels) -> list[Array]:
    """Give each class's places in the sample, without the novel rows, whose class is a guess."""
    codes = np.where(sample.novelty > NOVEL, -1, sample.proba.argmax(axis=1))
    codes[sample.labelled] = labels.codes[np.searchsorted(labels.rows, sample.rows[sample.labelled])]
    return [np.flatnonzero(codes == code) for code in range(labels.n_classes)]


def _batches(summary: dict[str, Any]) -> Listing | None:
    """List the batches, the least confident first."""
    if not (batches := summary.get("batches")):
        return None
    shown = sorted(batches, key=lambda batch: batch["mean_confidence"])[:MAX_BATCHES]
    columns: Columns = {
        "batch": [batch["name"] or "(none)" for batch in shown],
        "rows": [f"{batch['n_rows']:,}" for batch in shown],
        "confidence": [f"{batch['mean_confidence']:.1%}" for batch in shown],
        "class shares": [_largest_shares(summary["classes"], batch["class_shares"]) for batch in shown],
    }
    return Listing(columns, len(batches))


def _largest_shares(classes: list[Any], shares: list[float]) -> str:
    return ", ".join(f"{classes[i]}: {shares[i]:.1%}" for i in np.argsort(shares)[::-1] if shares[i])


def _unreached(
    sample: StratifiedSample,
    regions: list[Region],
    run: Run,
    dataset: Dataset,
    executor: Executor,
    beside: dict[str, Column],
) -> Listing:
    classes, n_answered = run.model.labels_.classes, sum(run.summary["class_counts"])
    shown = regions[:MAX_REGIONS]
    typical = np.array([region.typical for region in shown], np.int64)
    rows = sample.rows[typical]
    places = short_identifiers(rows, dataset, executor) | shown_cells(rows, beside, executor)
    columns: Columns = {
        "region": list(range(1, len(shown) + 1)),
        "rows": [f"{region.size:,} ({region.size / n_answered:.1%})" for region in shown],
        "now guessed to be": [classes[sample.proba[region.members].sum(axis=0).argmax()] for region in shown],
        **{f"typical {name}": values for name, values in places.items()},
    }
    return Listing(columns, len(regions))


def _suspects(
    assessment: Assessment, dataset: Dataset | None, executor: Executor, beside: dict[str, Column]
) -> Listing:
    """List the labels that the others contradict. A group, such as a polygon, gets one line."""
    doubted, groups = suspect_labels(assessment), assessment.judged.groups
    _, firsts, sizes = np.unique(doubted if groups is None else groups[doubted], True, return_counts=True)
    lines = np.argsort(firsts)[:MAX_SUSPECTS]
    shown, proba = (
        assessment.judged.subset(doubted[firsts[lines]]),
        assessment.held_out[doubted[firsts[lines]]],
    )
    columns = {
        **short_identifiers(shown.rows, dataset, executor),
        "given": shown.classes[shown.codes].tolist(),
        "looks like": shown.classes[proba.argmax(axis=1)].tolist(),
        "by odds of": [_odds(row.max(), row[code]) for row, code in zip(proba, shown.codes, strict=True)],
    }
    if (sizes > 1).any():
        columns["doubted in its group"] = [f"{size:,}" for size in sizes[lines]]
    cells = shown_cells(shown.rows, beside, executor)
    columns |= {f"data {name}" if name in columns else name: texts for name, texts in cells.items()}
    return Listing(columns, len(firsts))


def short_identifiers(rows: Array, dataset: Dataset | None, executor: Executor) -> Columns:
    """Identify rows as `row_identifiers` does, but with coordinates of eight digits."""
    return {
        name: [
            f"{cell:.8g}" if name.startswith("pixel ") and isinstance(cell, float) else cell for cell in cells
        ]
        for name, cells in row_identifiers(rows, dataset, executor).items()
    }


def _odds(against: float, label: float) -> str:
    return "over 100 to 1" if against > 100 * label else f"{float(f'{against / label:.2g}'):g} to 1"
