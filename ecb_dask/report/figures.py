"""The page's plots, as images inside it."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from ecb_dask.plot import charts, maps
from ecb_dask.report.findings import Findings
from ecb_dask.review.held_out import tested_labels
from ecb_dask.review.verdict import views_in_words
from ecb_dask.workflow.run import Run

FULL, HALF = 9.2, 4.5  # inches
BAR = 0.26
CLASSES_A_COLUMN = 20
STAGES = {
    "embed": "embedding the content",
    "sample": "sampling the rows",
    "landmarks": "placing every row",
    "clusters": "finding clusters",
    "spectrum": "describing the clusters",
    "neighbours": "finding neighbours",
    "graph": "linking neighbours",
    "views": "studying unlabelled rows",
    "evidence": "learning from the labels",
    "propagation": "spreading the labels",
    "rounds": "refining the answers",
    "components": "summarising the bands",
    "surroundings": "using the pixels around",
    "weak labels": "reading the weak labels",
    "blend": "weighing the sources",
    "predict": "answering every row",
}
# Text stays text, so the reader's own fonts draw any script.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9.5, "font.family": "sans-serif"}


def draw_figures(run: Run, found: Findings, colours: Sequence[str]) -> dict[str, list[str]]:
    """For each section that this run has, the data URLs of its images."""
    model, labels, summary = run.model.model_, run.model.labels_, run.summary
    figures = {}
    if found.image is not None:
        shape = run.predictions.shape
        from ecb_dask.io.results.maps import stored_grid  # It needs xarray, which is optional.

        is_south_up = stored_grid(run.predictions).is_south_up
        height = np.clip(0.8 * FULL * shape[0] / shape[1] + 0.6, 2.5, 8)
        figures["image"] = [
            _image(FULL, height, maps.draw_image, found.image, shape, labels, colours, is_south_up)
        ]
    if found.sample is not None:
        figures["map"] = [
            _image(
                FULL,
                6 if labels.n_classes <= 30 else 9,
                maps.draw_map,
                found.sample,
                model.space,
                labels,
                found.regions,
                found.umap,
                colours,
            )
        ]
    sizes = np.array(summary["class_counts"])
    shown = charts.largest_classes(sizes)
    width, columns = (HALF, np.array_split(shown, 2)) if len(shown) > CLASSES_A_COLUMN else (FULL, [shown])
    figures["sizes"] = [
        _image(width, _bars(len(part)), charts.draw_class_sizes, sizes, labels, part, colours)
        for part in columns
    ]
    if run.has_new_rows:  # The rest is about the fit.
        return figures
    if hasattr(model, "assessment"):
        weights = views_in_words(model.assessment.view_weights)
        if len(tested_labels(model.assessment)):
            figures["confusion"] = [_image(HALF, 4.2, charts.draw_confusion, model.assessment)]
            figures["calibration"] = [_image(HALF, 4.2, charts.draw_calibration, model.assessment)]
        if weights:
            figures["views"] = [_image(HALF, 1.4 * _bars(len(weights)), charts.draw_view_weights, weights)]
    if hasattr(model, "history") and len(model.history.losses) > 1:
        figures["rounds"] = [_image(HALF, 2.6, charts.draw_rounds, model.history)]
    stages = {STAGES.get(name, name): stage for name, stage in summary["stages"].items()}
    figures["times"] = [_image(FULL, _bars(len(stages)), charts.draw_stage_times, stages)]
    return figures


def _bars(count: int) -> float:
    return BAR * count + 0.2


def _image(width: float, height: float, draw: Callable[..., Any], *values: Any) -> str:
    svg = io.BytesIO()
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width, height), layout="constrained")
        draw(figure.subplots(), *values)
        figure.savefig(svg, format="svg", dpi=160, metadata=dict.fromkeys(["Date", "Creator"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
