"""The files that the page's download buttons give. They are those of `ecb export`."""

from collections.abc import Mapping
from pathlib import Path

from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.results.export import Export
from ecb_dask.labelling.project import Project
from ecb_dask.workflow.run import Run

FOLDER = "exports"  # within the run


def formats_for(dataset: Dataset) -> dict[str, str]:
    """Give each suffix that the data can be exported as, with its button's words, the best first."""
    formats = {"tif": "Map (GeoTIFF)"} if dataset.grid is not None else {}
    formats |= {"h5ad": "Cells (AnnData)"} if dataset.path.lower().endswith(".h5ad") else {}
    return formats | {"csv": "Table (CSV)", "parquet": "Table (Parquet)"}


def write_export(project: Project, suffix: str, shown: Mapping[str, Column]) -> Path:
    """Export the run's present result. A table also gets the `shown` columns."""
    run = Run(project.folder.url)
    export = Export(run.predictions, palette=suffix == "tif")
    with project.lock:
        legend = project.record.legend(run.predictions.classes)
    export.legend = [(entry.key - 1, entry.colour) for entry in legend]
    if suffix == "h5ad":
        export.data, export.summary = project.dataset, run.summary
    elif suffix != "tif":
        export.shown = shown
    path = project.path / FOLDER / f"labelled.{suffix}"
    path.parent.mkdir(exist_ok=True)
    export.write(str(path))
    return path
