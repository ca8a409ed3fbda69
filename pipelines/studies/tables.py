"""Markdown tables of our errors beside the papers'."""

from collections.abc import Sequence

import pandas as pd

from pipelines.studies.tuning import BY_LABELS, HINDSIGHT, tuned

DEFAULT, ALL_LABELS = "ECB default", "SVM or forest, every row labelled"


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(_cell, line))} |\n" for line in lines)


def comparison(
    records: pd.DataFrame,
    published: pd.DataFrame,
    every_split: pd.DataFrame | None = None,
    ways: Sequence[str] = (BY_LABELS, HINDSIGHT),
) -> str:
    """A row for each method and way of tuning, then one for each method that is only quoted.

    A method's mean is over the data sets for which the paper gives its figure, if it gives any.
    `every_split` has the records of the settings that were best with hindsight, on more splits.
    """
    ours, rows = tuned(records), []
    published = published.reindex(ours.index).dropna(axis=1, how="all")
    for method in dict.fromkeys([*records.method, *published]):
        lines = {}
        if method == DEFAULT:
            lines["none"] = ours[method, HINDSIGHT]
        elif method in ours:
            lines = {way: ours[method, way] for way in ((HINDSIGHT,) if method == ALL_LABELS else ways)}
        if HINDSIGHT in lines and every_split is not None and every_split.split.max() > records.split.max():
            way = f"{HINDSIGHT}, all {every_split.split.nunique()} splits"
            lines[way] = tuned(every_split)[method, HINDSIGHT]
        counted = ours.index
        if method in published:
            lines["*published*"], counted = published[method], published[method].dropna().index
        for number, (way, errors) in enumerate(lines.items()):
            rows.append(["" if number else method, way, *errors, errors[counted].mean(skipna=False)])
    return markdown(["method", "tuning", *(name.removeprefix("uci_") for name in ours.index), "mean"], rows)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "–" if pd.isna(value) else f"{value:.1f}"
    return str(value)
