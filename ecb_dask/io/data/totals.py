"""Finds a row of totals in a table, wherever it stands."""

from collections import Counter

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError

TOTALS = r"\s*(?:(?:grand |sub-?)?totals?|sum):?\s*"
MEANS = r"|\s*(?:mean|average):?\s*"  # in a short table, these may well be categories
FEW_ROWS = 10  # among so few, one row may be the sum of the others by chance
STANDS_OUT = 3  # times its column's mean size; among small whole numbers, a sum may be chance


class TotalsCheck:
    """Takes a table's frames in order, and keeps only a few numbers for each of its columns."""

    def __init__(self) -> None:
        self.n_rows, self.end = 0, pd.DataFrame()
        self.parts: list[pd.DataFrame] = []

    def add(self, frame: pd.DataFrame) -> None:
        if not len(frame):
            return
        numbers = frame.select_dtypes("number", exclude=["timedelta", "complex"])
        values = np.nan_to_num(numbers.to_numpy("f8", na_value=0), posinf=0, neginf=0)
        peaks = np.abs(values).argmax(axis=0)
        facts = {
            "sum": values.sum(axis=0),
            "size": np.abs(values).sum(axis=0),
            "nonzero": np.count_nonzero(values, axis=0),
            "peak": values[peaks, np.arange(len(peaks))],
            "row": self.n_rows + peaks,
        }
        self.parts.append(pd.DataFrame(facts, numbers.columns))
        self.n_rows, self.end = self.n_rows + len(frame), frame

    def finish(self, path: str) -> None:
        """Refuse the table if one of its rows sums up the others."""
        if (row := self._summing_row() if self.n_rows > FEW_ROWS else None) is None:
            row = self._named_row()
        if row is not None:
            place = "its last row" if row == self.n_rows - 1 else f"row {row + 1:,} below its header"
            raise InputError(f"In {path}, {place} sums up the others; delete that row.")

    def _summing_row(self) -> int | None:
        """Find a row that is the sum of the rest in most columns: the last, or their largest value."""
        parts = pd.concat(self.parts).sort_values("peak", key=abs).groupby(level=0)
        columns = parts[["sum", "size", "nonzero"]].sum().join(parts[["peak", "row"]].last())

        def is_sum(values: pd.Series) -> pd.Series:
            return (values != 0) & np.isclose(2 * values, columns["sum"], 1e-4, 0)

        last = pd.to_numeric(self.end.iloc[-1][columns.index], "coerce").astype(float)
        stands_out = columns["peak"].abs() * columns["nonzero"] > STANDS_OUT * columns["size"]
        votes = Counter(columns["row"][is_sum(columns["peak"]) & stands_out].tolist())
        votes[self.n_rows - 1] = int(is_sum(last).sum())
        row, n_columns = votes.most_common(1)[0]
        return row if n_columns > len(columns) / 2 else None

    def _named_row(self) -> int | None:
        """Find one of the last rows that alone starts with a word such as Total.

        Higher up, such a word may be an id.
        """
        if len(self.end) <= 2:
            return None
        cells = self.end.iloc[:, 0].astype(str).str.lower()
        named = np.flatnonzero(cells.str.fullmatch(TOTALS + MEANS * (len(cells) > 20)).to_numpy(bool))
        return self.n_rows - len(cells) + int(named[0]) if len(named) and named[0] >= len(cells) - 3 else None
