"""`ecb export --issues`: a run's doubtful labels as a table, likeliest mistake first."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from ecb_dask.blocks import Executor, Rows, Source
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import exists, open_file, require
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.io.results.replacing import replacing
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array
from ecb_dask.review.issues import TRUSTED, label_issues
from ecb_dask.workflow.identifiers import row_identifiers, shown_cells, shown_columns
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.suggest import as_csv

LAST_COLUMNS = ["source", "given", "suggested", "score"]


class Probabilities(Source):
    """A result's probabilities, read in blocks as data is."""

    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions
        self.n_rows, self.n_features = predictions.n_rows, len(predictions.classes)

    def read(self, start: int, stop: int) -> Array:
        return self.predictions.read("proba", start, stop)


def write_issues(run: Run, dataset: Dataset, out: str, show: Sequence[str], executor: Executor) -> int:
    """Return how many there are. With its `label` column filled in, the table serves as --labels."""
    if not out.lower().endswith((".csv", ".parquet")):
        raise InputError(f"end --out {out} in .csv or .parquet, since --issues writes a table")
    if exists(out) and _columns_in(out)[-len(LAST_COLUMNS) :] != LAST_COLUMNS:
        raise InputError(f"{out} holds something other than a table of issues; choose another --out")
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
    found = label_issues(run.model.model_, weak, Rows.from_source(Probabilities(run.predictions)), executor)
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


def _columns_in(path: str) -> list[str]:
    with suppress(OSError, ValueError), open_file(path) as file:
        if path.lower().endswith(".csv"):
            return list(pd.read_csv(file, nrows=0).columns)
        return list(require("pyarrow.parquet").read_schema(file).names)
    return []
