"""Wrote `0.2.0.zip`, with release 5e66449 on the path: runs on which its labelling page has been used.

python write_page.py ARCHIVE
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from write import HERE, SMALL, ecb, write_sources

from ecb_dask.blocks import Executor
from ecb_dask.labelling.project import Project, run_folder
from ecb_dask.workflow.job import InputFlags


@contextlib.contextmanager
def page(data, run):
    with (folder := run_folder(run)).claim(""):
        yield Project(folder, InputFlags(data, ()))


def write_runs(truth):
    ecb("ingest", "table.csv", "--out", "table.zarr", *HERE)
    Path("fixes.csv").write_text("row,label\n2,-1\n3,elm\n")
    ecb("fit", "table.zarr", "--labels", "labels.csv", "--out", "audited", *SMALL, *HERE)
    with page("table.zarr", "audited") as project:
        for labels in ({20: truth[20]}, {0: "yew", 21: "yew"}):  # two results, with an audit each
            project.sheet.update(labels)
            project.finish(Executor())
            audit = project.open_audit(12, Executor())
            audit.update({row: truth[row] for row in audit.notes})
    ecb("export", "audited", "--out", "audited.csv")
    ecb("evaluate", "audited", "--truth", "audited/audit.csv", "--json", keep="audited.json")
    ecb("predict", "audited", "table.zarr", "--out", "predicted.zarr", *HERE)

    # The page copies the first fit's labels, and its own are then left out of the second.
    ecb("fit", "table.csv", "--labels", "labels.csv", "--out", "behind", *SMALL, *HERE)
    with page("table.csv", "behind") as project:
        project.sheet.update({0: "yew", 21: "yew"})
    ecb("fit", "table.csv", "--labels", "labels.csv", "fixes.csv", "--out", "behind", *SMALL, *HERE)

    with page("dense.npy", "unfitted") as project:
        project.sheet.update(dict(truth[:9]))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_sources()
        write_runs(pd.read_csv("truth.csv")["label"])
        for run in ("audited", "behind", "unfitted"):
            shutil.rmtree(f"{run}/checkpoints", ignore_errors=True)
            Path(run, ".ecb-run").write_text("")
        for summary in Path().glob("*/summary.json"):
            summary.write_text(summary.read_text().replace(str(Path.cwd()), "FOLDER"))
        Path("cube.tif").unlink(), Path("sparse.svm").unlink()
        shutil.make_archive(str(archive.with_suffix("")), "zip")
