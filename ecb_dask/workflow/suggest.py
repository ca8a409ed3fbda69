"""`ecb suggest`: from a run, or from data with no labels yet, to a table that waits for its labels."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.io.locations import exists, locate
from ecb_dask.io.results.export import as_cell
from ecb_dask.review.stratified import Reference
from ecb_dask.review.suggestions import suggest, suggest_at_random
from ecb_dask.workflow.folder import MARKER, SUMMARY
from ecb_dask.workflow.identifiers import Columns, row_identifiers
from ecb_dask.workflow.run import Run

FRAGILE_ID = re.compile(r"0\d+|\d{12,}|\d+[eE]\d+")


def open_source(
    path: str, features: Sequence[str] | None, id: str | None, encoding: str | None
) -> tuple[Dataset, Any]:
    """The data; and the fitted estimator, if `path` is a run."""
    if not any(exists(f"{locate(path)}/{name}") for name in (MARKER, SUMMARY)):
        return open_data(path, features, id, encoding), None
    if features or id or encoding:
        raise InputError(
            f"the run in {path} knows how to read its data; drop --features, --id and --encoding"
        )
    run = Run(path)
    return run.dataset(), run.model


def suggestion_table(
    dataset: Dataset, estimator: Any, n: int, at_random: bool, executor: Executor, seed: int
) -> Columns:
    if estimator is None:
        reference, labels = Reference.learn(dataset.rows, dataset.missing or "impute", executor, seed), None
    else:
        reference, labels = Reference.of(estimator.model_), estimator.labels_
    found = (suggest_at_random if at_random else suggest)(dataset.rows, reference, labels, n, executor, seed)
    return row_identifiers(found.rows, dataset, executor) | {
        "label": [""] * len(found.rows),
        "reason": found.reasons,
    }


def as_csv(table: Columns, for_spreadsheet: bool) -> str:
    """A spreadsheet loses digits of some ids, so it gets those as `="007"`, which label tables read back."""
    cells = {name: list(map(as_cell, values)) for name, values in table.items()}
    for place, id in enumerate(table.get("id", ()) if for_spreadsheet else ()):
        if FRAGILE_ID.fullmatch(str(id)):
            cells["id"][place] = f'="{id}"'
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([cells, *zip(*cells.values(), strict=True)])
    return text.getvalue()
