"""The papers' errors, as quoted in published.csv."""

from pathlib import Path

import pandas as pd


def published(study: str, labels: int | None = None) -> pd.DataFrame:
    """Error % for each data set (rows) and method (columns). `labels` is a count or a percentage."""
    table = pd.read_csv(Path(__file__).with_suffix(".csv"))
    table = table[(table.study == study) & ((table.labels == labels) | (labels is None))]
    return table.set_index("data").drop(columns=["study", "labels"]).dropna(axis=1, how="all")
