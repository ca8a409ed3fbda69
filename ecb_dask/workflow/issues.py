"""`ecb export --issues`: a run's doubtful labels as a table, likeliest mistake first."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import pandas as pd

from ecb_dask.blocks import Executor, Rows, share, task
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import require
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.io.results.replacing import replacing
from ecb_dask.io.values import as_text
from ecb_dask.review.issues import TRUSTED, label_issues
from ecb_dask.workflow.identifiers import row_identifiers, shown_cells, shown_columns
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.suggest import as_csv

LAST_COLUMNS = ["source", "given", "suggested", "score"]


def write_issues(run: Run, dataset: Dataset, out: str, show: Sequence[str], executor: Executor) -> int:
    """Return how many there are. With its `label` column filled in, the table serves as --labels."""
    if not out.lower().endswith((".csv", ".parquet")):
        raise InputError(f"end --out {out} in .csv or .parquet, since --issues writes a table")
    if not hasattr(run.model.model_, "assessment"):
        raise InputError(
            f"the method {run.summary['method']} holds no label out, so it finds no issues; use ecb"
        )
    shown, weak = shown_columns(dataset, show), run.with_sources(dataset.rows, dataset, executor).weak
    if not (weak and weak.names) and (run.has_new_rows or not len(run.model.model_.assessment.judged.rows)):
        raise InputError(
            "these rows have no labels to check, so there can be no issues; give --weak, or --labels of two"
            " classes, or see `ecb suggest` for the doubtful answers"
        )
    stored, bounds = share(run.predictions, "source"), run.predictions.bounds
    chunks = [task("issues", Predictions.read, stored, "proba", *span) for span in pairwise(bounds.tolist())]
    proba = Rows.from_chunks(chunks, bounds, len(run.predictions.classes))
    trusted = () if run.has_new_rows else run.model.labels_.rows
    found = label_issues(run.model.model_, weak, proba, executor, trusted=trusted)
    if run.has_new_rows:  # The trusted labels are on other rows.
        found = found[found["source"] != TRUSTED]
    rows = found["row"].to_numpy()
    table = row_identifiers(rows, dataset, executor)
    table |= {
        f"data {name}" if name in LAST_COLUMNS else name: cells
        for name, cells in shown_cells(rows, shown, executor).items()
    }
    table["label"] = [""] * len(rows)
    table |= {name: found[name].tolist() for name in LAST_COLUMNS[:-1]}
    table["score"] = found["score"].astype(float).round(4).tolist()
    with replacing(out) as draft:
        if out.lower().endswith(".csv"):
            Path(draft).write_bytes(as_csv(table, for_spreadsheet=True).encode("utf-8-sig"))
        else:
            require("pyarrow")
            if len(set(map(type, table["given"]))) > 1:  # Sources may have legends of different types.
                table["given"] = list(map(as_text, table["given"]))
            pd.DataFrame(table).to_parquet(draft)
    return len(rows)
