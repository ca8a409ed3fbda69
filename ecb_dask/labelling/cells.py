"""A cell's top genes, and its place on the UMAP."""

import numpy as np

from ecb_dask.blocks import Executor
from ecb_dask.io.data.readers import Dataset
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.draws import sample_members
from ecb_dask.labelling.findings import Findings
from ecb_dask.labelling.pictures import Picture, image_url
from ecb_dask.plot.style import class_colours
from ecb_dask.workflow.cells import own_umap, top_genes

REFERENCE_CELLS = 300
UMAP_CELLS = 4000
SIDE = 320  # of the UMAP, in pixels
MARGIN = 0.04
GREY = np.array([0.7, 0.72, 0.75])


def cell_genes(dataset: Dataset, chosen: Array, executor: Executor) -> list[str] | None:
    rows = np.union1d(chosen, sample_members(0, "genes", dataset.rows.n_rows, REFERENCE_CELLS)[1])
    return top_genes(dataset, rows, list(np.searchsorted(rows, chosen)[:, None]), executor)


def cell_pictures(
    dataset: Dataset, chosen: Array, findings: Findings | None, executor: Executor
) -> list[list[Picture]]:
    """Each chosen cell among a sample of the others, which have their guesses' colours."""
    if findings is None:
        others, colours = sample_members(0, "umap", dataset.rows.n_rows, UMAP_CELLS)[1], GREY
    else:
        others = findings.sample.rows
        colours = class_colours(findings.labels.n_classes, findings.palette)[
            findings.sample.proba.argmax(axis=1)
        ]
    rows = np.union1d(chosen, others)
    if (umap := own_umap(dataset, rows, executor)) is None:
        return [[] for _ in chosen]
    places = umap * [1, -1]  # An image's lines run downwards.
    shares = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-12)
    shares = MARGIN + (1 - 2 * MARGIN) * shares
    x, y = (SIDE * shares[np.searchsorted(rows, others)]).astype(int).T
    image = np.ones((SIDE, SIDE, 3))
    for down, right in np.ndindex(3, 3):
        image[y + down - 1, x + right - 1] = colours
    url = image_url(image)
    return [
        [Picture("UMAP", url, (left, top))] for left, top in shares[np.searchsorted(rows, chosen)].tolist()
    ]
