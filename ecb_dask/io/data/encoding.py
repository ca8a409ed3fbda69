"""Turns a table's columns into features. The encoding is saved with the model, and applied to new data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from pandas.api.types import infer_dtype

from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.data.notation import NO_NUMBER, NOTATIONS, parse
from ecb_dask.io.values import as_text, some, spelling_key
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.kinds import Span
from ecb_dask.models.stored import stored

NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
MOMENTS = {"datetime64", "datetime", "date"}
DURATIONS = {"timedelta64", "timedelta"}
DATE = NOTATIONS["ISO"]
VECTOR = re.compile(r"\[[-+\d.eE,\s]*\]")
FEW_CATEGORIES = 20  # codes such as 2, 3, 4 and "more" are categories; many numbers beside a word are not


class AbsentColumns(InputError):
    """Raised when new data lacks the fitted columns `names`."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = set(names)


@stored("column")
class ColumnEncoding:
    """How one column becomes features: as a number, as `length` numbers, or as a 0/1 for each category."""

    name: str
    categories: tuple[str, ...] | None = None
    length: int | None = None

    @property
    def feature_names(self) -> list[str]:
        if self.categories is not None:
            return [f"{self.name}={category}" for category in self.categories]
        return [self.name] if self.length is None else [f"{self.name}[{i}]" for i in range(self.length)]

    @property
    def span(self) -> Span:
        if self.categories is not None:
            return Span("indicator", len(self.categories))
        return Span("number", 1) if self.length is None else Span("vector", self.length)

    def apply(self, cells: pd.Series) -> Array:
        """Return the features of some cells, with NaN for a missing one and zeros for a new category."""
        if self.categories is not None:
            codes, seen = pd.factorize(cells)
            # An earlier release's model may hold several spellings, so the exact one is tried first.
            known = {form(text): i for form in (spelling_key, str) for i, text in enumerate(self.categories)}
            texts = list(map(_category, seen))
            places = [known.get(text, known.get(spelling_key(text), -1)) for text in texts]
            features = (np.append(places, -1)[codes, None] == np.arange(len(self.categories))).astype("f4")
            features[~np.array([*map(bool, texts), False])[codes]] = np.nan
            return features
        try:
            return _numbers(cells)[:, None] if self.length is None else _vectors(cells, self.length)
        except (TypeError, ValueError) as error:
            expected = "a number" if self.length is None else f"{self.length} numbers"
            raise InputError(f"Column {self.name!r} should hold {expected} on each row: {error}.") from None


@stored("encoding")
class Encoding:
    """How all the chosen columns of a table become features, in order."""

    columns: tuple[ColumnEncoding, ...]

    @classmethod
    def numeric(cls, names: Iterable[str]) -> "Encoding":
        """Return the encoding of a matrix whose columns have names, such as genes or bands."""
        return cls(tuple(ColumnEncoding(str(name)) for name in names))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.feature_names)

    @property
    def kinds(self) -> tuple[Span, ...]:
        return tuple(column.span for column in self.columns)

    def locate(self, available: Iterable[Any]) -> Array:
        """Return each column's position among those of new data. If one is absent, raise `AbsentColumns`."""
        offered, wanted = [str(name) for name in available], self.names
        if offered == wanted:
            return np.arange(len(wanted))
        counts = Counter(offered)
        if missing := [name for name in wanted if name not in counts]:
            fact = f"The data lacks {len(missing):,} of the {len(wanted):,} fitted columns ({some(missing)})"
            remedy = "add them, or fit again without them or with missing=impute"
            raise AbsentColumns(f"{fact}; {remedy}.", missing)
        if repeated := [name for name in wanted if counts[name] > 1]:
            raise InputError(f"Several columns are named {some(repeated)}; give each a name of its own.")
        places = {name: place for place, name in enumerate(offered)}
        return np.array([places[name] for name in wanted])

    def apply(self, frame: pd.DataFrame) -> Matrix:
        """Return a table's features, as a dense or sparse matrix."""
        places = self.locate(frame.columns)
        if not np.array_equal(places, np.arange(frame.shape[1])):
            frame = frame.iloc[:, places]
        if all(column.categories is None and column.length is None for column in self.columns):
            if all(map(_is_sparse_type, frame.dtypes)):
                return sp.csr_array(frame.sparse.to_coo())
            if _is_plain(frame):
                return frame.to_numpy(np.result_type(*set(frame.dtypes)))
        parts = (column.apply(cells) for column, (_, cells) in zip(self.columns, frame.items(), strict=True))
        if is_sparse(frame):
            return sp.hstack([sp.csc_array(part) for part in parts]).tocsr()
        return np.hstack(list(parts))


def match_columns(names: Sequence[str], like: Encoding | None) -> tuple[Encoding, Array | None]:
    """Return the encoding of a matrix with named columns, and the positions of the model's columns in it.

    The positions are None if all columns are taken in order.
    """
    if like is None or like.feature_names == tuple(names):
        return like or Encoding.numeric(names), None
    return like, Encoding.numeric(like.feature_names).locate(names)


def is_sparse(frame: pd.DataFrame) -> bool:
    return any(map(_is_sparse_type, frame.dtypes))


def learn_encoding(frames: Iterable[pd.DataFrame]) -> Encoding:
    """Learn an encoding from a table's parts, one at a time."""
    return merge_surveys(map(survey, frames))


def survey(frame: pd.DataFrame) -> list[tuple[ColumnEncoding, bool]]:
    """Return the encoding that each column of one part suggests, and whether the column holds anything."""
    if _is_plain(frame):
        return [(ColumnEncoding(str(name)), bool(count)) for name, count in frame.count().items()]
    return [_survey_column(str(name), cells) for name, cells in frame.items()]


def merge_surveys(surveys: Iterable[Sequence[tuple[ColumnEncoding, bool]]]) -> Encoding:
    """Combine the `survey` of each part into one encoding."""
    merged: Sequence[tuple[ColumnEncoding, bool]] = []
    for part in surveys:
        merged = [_merge(*pair) for pair in zip(merged, part, strict=True)] if merged else part
    return Encoding(tuple(_final_encoding(column) for column, _ in merged))


def _category(value: Any) -> str:
    return unicodedata.normalize("NFC", as_text(value).strip())


def _is_plain(frame: pd.DataFrame) -> bool:
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes)


def _is_sparse_type(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0


def _survey_column(name: str, cells: pd.Series) -> tuple[ColumnEncoding, bool]:
    if _is_sparse_type(cells.dtype):
        return ColumnEncoding(name), True
    if (cells := cells.dropna()).empty:
        return ColumnEncoding(name), False
    if cells.dtype.kind in "biufcmM" or infer_dtype(cells) in NUMBERS | MOMENTS | DURATIONS:
        return ColumnEncoding(name), True
    if np.ndim(cells.iloc[0]) == 1:
        return ColumnEncoding(name, length=len(cells.iloc[0])), True
    texts = list(filter(None, map(_category, cells.unique())))
    return _categorical(name, texts) if texts else ColumnEncoding(name), bool(texts)


def _merge(
    first: tuple[ColumnEncoding, bool], second: tuple[ColumnEncoding, bool]
) -> tuple[ColumnEncoding, bool]:
    (a, a_filled), (b, b_filled) = first, second
    if not (a_filled and b_filled):
        return first if a_filled else second
    if a.categories is not None and b.categories is not None:
        return _categorical(a.name, a.categories + b.categories), True
    if (texts := a.categories or b.categories) and (words := _words(texts)):
        raise _stray_text(a.name, words)
    if a.length != b.length:
        raise InputError(
            f"Column {a.name!r} holds vectors of {a.length or 1} and of {b.length or 1} numbers."
        )
    return ColumnEncoding(a.name, length=a.length), True


def _categorical(name: str, texts: Iterable[str]) -> ColumnEncoding:
    """Make a category of each text, in its first spelling by the alphabet.

    Too many are converted or refused at once, so that they never pile up in memory.
    """
    spellings = {spelling_key(text): text for text in sorted(texts, reverse=True)}
    column = ColumnEncoding(name, categories := tuple(sorted(spellings.values())))
    return _final_encoding(column) if len(categories) > limits.CATEGORIES.most else column


def _final_encoding(column: ColumnEncoding) -> ColumnEncoding:
    """Take a column of text for numbers or dates if it holds those, or refuse it if it mixes them with words.

    Whole numbers, such as postcodes, stay categories.
    """
    if column.categories and all(re.fullmatch(DATE, category) for category in column.categories):
        return ColumnEncoding(column.name)
    if column.categories is None or len(column.categories) <= FEW_CATEGORIES:
        return column
    if all(VECTOR.fullmatch(category) for category in column.categories):
        raise InputError(
            f"Column {column.name!r} holds vectors as text; keep them as lists of numbers, as Parquet does."
        )
    words = _words(column.categories)
    if not words and not all(map(str.isdigit, column.categories)):
        return ColumnEncoding(column.name)
    if 0 < len(words) < len(column.categories) / 10:
        raise _stray_text(column.name, words)
    limits.CATEGORIES.check(len(column.categories), f"Column {column.name!r}")
    return column


def _words(categories: Sequence[str]) -> list[str]:
    """Return the texts that are no number, no date and no mark of a missing cell."""
    texts = pd.Series(categories, dtype=object)
    is_known = pd.to_numeric(texts, "coerce").notna() | texts.isin(NO_NUMBER) | texts.str.fullmatch(DATE)
    return texts[~is_known].tolist()


def _stray_text(name: str, words: Sequence[str]) -> InputError:
    return InputError(f"Column {name!r} holds numbers, but also {some(words)}; correct or empty those cells.")


def _numbers(cells: pd.Series) -> Array:
    if cells.dtype.kind == "O" and infer_dtype(cells := cells.astype(object)).startswith(("string", "mixed")):
        cells = cells.mask(cells.isin(NO_NUMBER))
        if cells.dropna().astype(str).str.fullmatch(DATE).all():
            cells = parse(cells, "ISO")
    kind = infer_dtype(cells)
    if kind in MOMENTS:
        cells = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")
    if kind in MOMENTS | DURATIONS:
        cells = pd.to_timedelta(cells).dt.total_seconds()
    if kind == "complex":
        raise TypeError("complex data is not supported")
    return cells.to_numpy("f4" if cells.dtype == "f4" else "f8", na_value=np.nan)


def _vectors(cells: pd.Series, length: int) -> Array:
    present = cells.notna().to_numpy()
    if lengths := {len(vector) for vector in cells[present]} - {length}:
        raise ValueError(f"one has {min(lengths)}")
    vectors = np.array(cells[present].tolist()).reshape(-1, length)
    features = np.full((len(cells), length), np.nan, "f4" if vectors.dtype == "f4" else "f8")
    features[present] = vectors
    return features
