"""Finds which rows have a label and what the classes are, and refuses labels that look like a slip."""

import re
import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import zarr
from pandas.api.extensions import ExtensionArray
from sklearn.exceptions import DataConversionWarning

from ecb_dask.blocks import Executor, Lazy, task
from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.data.zarr_arrays import anchored
from ecb_dask.io.values import as_text, folded, is_instance, some, spelling_key, warn
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.labels import Labels

UNLABELLED = -1
MARKER_WORDS = (
    r"(?:un|not[ _]?)(?:known|label+ed|assigned|classified|annotated|sure|determined)"
    r"|null|<?n[/.]?a[>.]?|nan|\\n|tbd|to ?do|\?+"
)
BACKGROUNDS = ("0", "255", "65535", "-9999", "none", "-", "–", "—")  # a class, unless it fills the rows
LIST = re.compile(r"""(?:[\[({]+|c\()\s*['"].*[\])}]|\[([\d, ]*,[\d, ]*,[\d, ]*)?\]""")
JOINT = re.compile(r"\s*[,;|]\s*")
SEVERAL_LABELS = "several labels a row are not supported, so give each row one number or string"
AS_WRITTEN = "add '' to the markers of `unlabelled` (--unlabelled '')"
FEW_CLASSES = 20  # up to this many fractions, such as doses, can be classes


def as_labels(y: Any, n_rows: int, groups: Any = None, unlabelled: Any = UNLABELLED) -> Labels:
    """Read `y` and `groups`, which are as long as the data. Of lazy ones, only labelled rows are gathered."""
    rows, values = given_labels(y, n_rows, unlabelled)
    own_groups = None if groups is None else values_at(groups, rows, n_rows, "groups")
    return make_labels(rows, values, n_rows, own_groups, unlabelled)


def markers(unlabelled: Any) -> list[Any]:
    """Return the values that stand for no label, besides None, NaN and empty text."""
    several = isinstance(unlabelled, list | tuple | set | np.ndarray)
    return (list(unlabelled) or [UNLABELLED]) if several else [unlabelled]


def is_labelled(values: Any, unlabelled: Any = UNLABELLED) -> Array:
    """Tell which values are labels. A marker matches by its text, so that 0 finds 0.0 and "0"."""
    blank = {"", *(_marker_text(marker) for marker in markers(unlabelled) if not pd.isna(marker))}
    codes, distinct = factorize(values)
    if distinct.dtype.kind in "iuf":  # there may be as many as rows, so only likely ones are made text
        numbers = pd.to_numeric(pd.Series(sorted(blank)), errors="coerce").dropna()
        suspects = np.flatnonzero(np.isin(distinct.astype(float), numbers))
    else:
        suspects = np.arange(len(distinct))
    given = np.append(np.ones(len(distinct), bool), False)
    given[suspects] = [_marker_text(value) not in blank for value in distinct[suspects]]
    return given[codes]


def given_labels(y: Any, n_rows: int, unlabelled: Any = UNLABELLED) -> tuple[Array, Array]:
    """Return the numbers of the rows that have a label, and those labels."""
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None; give a few labels.")
    check_chunks(y, unlabelled)
    parts = vector_parts(y, "y")
    counts = np.array(_each(parts, _count, [unlabelled] * len(parts)))
    starts = _starts(counts[:, 0], n_rows, "y")
    limits.LABELS.check(counts[:, 1].sum(), "y")
    found = _each(parts, _labelled, [unlabelled] * len(parts))
    rows = np.concatenate([start + places for start, (places, _) in zip(starts, found, strict=False)])
    return rows, _join([values for _, values in found])


def check_chunks(y: Any, unlabelled: Any) -> None:
    """Refuse a zarr array of labels that lacks chunks, if its fill value would be taken for a class."""
    if (
        isinstance(y, zarr.Array)
        and is_labelled([y.fill_value], unlabelled)[0]
        and y.nchunks_initialized < y.nchunks
    ):
        raise InputError(
            f"The labels' zarr array lacks chunks, whose rows would get the class {y.fill_value}; name that "
            "with `unlabelled` if it means no label, or else write the array with another fill_value."
        )


def values_at(vector: Any, rows: Array, n_rows: int, name: str) -> Array:
    """Return the entries at the sorted `rows` of a vector that is as long as the data."""
    parts = vector_parts(vector, name)
    starts = _starts(_each(parts, len), n_rows, name)
    pieces = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    return _join(_each(parts, _take, [piece - start for piece, start in zip(pieces, starts, strict=False)]))


def make_labels(
    rows: Array, values: Array, n_rows: int, groups: Array | None = None, unlabelled: Any = UNLABELLED
) -> Labels:
    """Make checked `Labels` from distinct rows in any order, with a value and perhaps a group for each.

    Rows whose value is a marker for no label are dropped.
    """
    order = np.argsort(rows)
    order = order[is_labelled(values, unlabelled)[order]]
    limits.LABELS.check(len(order), "y")
    as_written = any(pd.isna(mark) or mark == "" for mark in markers(unlabelled))
    codes, classes = _one_spelling(*_classes(np.asarray(values)[order]), as_written)
    _check_classes(classes, unlabelled)
    if not as_written:
        _check_are_classes(classes, np.bincount(codes), n_rows)
    numbered = None if groups is None else _group_codes(np.asarray(groups)[order])
    return Labels(np.asarray(rows, np.int64)[order], codes, classes, numbered)


def _marker_text(value: Any) -> str:
    return re.sub(r"\.0+$", "", as_text(value).strip())  # as NumPy writes -1.0 beside strings, or with %f


def factorize(values: Any) -> tuple[Array, Array]:
    """Return a code for each value, which is -1 for None and NaN, and the distinct values."""
    try:
        codes, distinct = pd.factorize(_vector(values))
    except TypeError as error:
        raise InputError(f"Unknown label type ({error}); {SEVERAL_LABELS}.") from None
    return codes, np.asarray(distinct)


def _vector(values: Any) -> Any:
    """Return the values as something one-dimensional that pandas can factorize."""
    if isinstance(values, pd.Series | pd.Index):
        values = values.array
    if isinstance(values, ExtensionArray) and not isinstance(values, pd.arrays.NumpyExtensionArray):
        return values
    if np.ma.is_masked(values):
        return np.array(values.ravel().tolist(), object)
    values = np.asarray(values).ravel()
    if values.dtype.kind == "S":
        return np.char.decode(values)
    return (
        values.astype(object)
        if values.dtype.kind == "T"
        else values.astype(values.dtype.newbyteorder("="), copy=False)
    )


def vector_parts(vector: Any, name: str) -> list[Any]:
    """Return a vector as a list of parts: one in memory, or a lazy one for each chunk."""
    if is_instance(vector, "xarray", "DataArray"):
        vector = vector.data
    if isinstance(vector, zarr.Array):
        from dask.array import from_zarr  # slow to import, and a table of labels needs none

        vector = from_zarr(anchored(vector))
    if is_instance(vector, "dask.dataframe", "Series"):
        return vector.to_delayed()
    is_lazy = is_instance(vector, "dask.array", "Array")
    if isinstance(vector, list | tuple):
        vector = np.array(vector, object)  # or numbers beside strings would become strings
    elif not (is_lazy or isinstance(vector, pd.Series | ExtensionArray)):
        vector = np.asanyarray(vector)
    if vector.ndim == 2 and vector.shape[1] == 1:
        message = f"A column-vector {name} was passed when a 1d array was expected; it is taken as one."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    elif vector.ndim != 1:
        raise InputError(
            f"{name} should be a 1d array, but has the shape {vector.shape}; give one value a row."
        )
    return list(vector.to_delayed().ravel()) if is_lazy else [vector]


def _each(parts: list[Any], function: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
    calls = list(zip(parts, *arguments, strict=True))
    if not isinstance(parts[0], Lazy):
        return [function(*call) for call in calls]
    return Executor.choose(in_memory=False).compute([task("labels", function, *call) for call in calls])


def _count(part: Any, unlabelled: Any) -> tuple[int, int]:
    return len(part), int(is_labelled(part, unlabelled).sum())


def _labelled(part: Any, unlabelled: Any) -> tuple[Array, Array]:
    rows = np.flatnonzero(is_labelled(part, unlabelled))
    return rows, _take(part, rows)


def _take(part: Any, rows: Array) -> Array:
    return np.asarray(_vector(part)[rows])


def _join(parts: list[Array]) -> Array:
    return np.concatenate([part for part in parts if len(part)] or parts[:1])


def _starts(lengths: Any, n_rows: int, name: str) -> Array:
    starts = np.cumsum([0, *lengths])
    if starts[-1] != n_rows:
        raise InputError(
            f"{name} has {starts[-1]:,} entries, but the data has {n_rows:,} rows; "
            "give one a row, with -1 where there is no label."
        )
    return starts


def _classes(values: Array) -> tuple[Array, Array]:
    """Return each value's code, and the sorted classes in the user's own type."""
    codes, classes = factorize(values)
    if classes.dtype == object:
        plain = [value.item() if isinstance(value, np.generic) else value for value in classes]
        plain = [value.decode() if isinstance(value, bytes) else value for value in plain]
        classes = np.array(plain, object if any(not isinstance(value, Real) for value in plain) else None)
    if classes.dtype.kind not in "biuf" and (
        odd := [value for value in classes if not isinstance(value, str | Real | np.bool_)]
    ):
        raise InputError(f"Unknown label type {type(odd[0]).__name__}; give numbers or strings.")
    if classes.dtype.kind == "f":
        if not np.isfinite(classes).all():
            raise InputError("The labels include infinity; mark a row that has no label with -1 or NaN.")
        if (classes % 1).any() and len(classes) > max(FEW_CLASSES, len(codes) // 2):
            raise InputError(
                f"The labels are continuous ({some(classes, 3)}); give classes, not measurements."
            )
    limits.CLASSES.check(len(classes), "y")
    order = sorted(range(len(classes)), key=lambda i: (isinstance(classes[i], str), classes[i]))
    return np.argsort(order).astype(np.int32)[codes], classes[order]


def _check_classes(classes: Array, unlabelled: Any) -> None:
    marks = markers(unlabelled)
    if len(classes) == 0:
        raise InputError(
            f"There is no label: every row is empty or marked {some(marks)}; label some rows of each class."
        )
    if classes.dtype.kind == "u" and "-1" in map(as_text, marks):
        largest = np.iinfo(classes.dtype).max
        if classes[-1] == largest and largest - 1 not in classes:
            raise InputError(
                f"The labels are {classes.dtype}, in which -1 becomes {largest}; set unlabelled={largest} "
                f"if that stands for no label, or use a signed type if it is a class."
            )
    if len(classes) == 1:
        raise InputError(
            f"The labels have only one class, {some(classes)}; label rows of another, "
            f"or if {some(marks)} is a class, name a different marker with `unlabelled`."
        )
    if lists := [name for name in classes.tolist() if isinstance(name, str) and LIST.fullmatch(name)]:
        raise InputError(f"The labels are lists, such as {some(lists, 2)}; {SEVERAL_LABELS}.")


def _check_are_classes(classes: Array, counts: Array, n_rows: int) -> None:
    """Refuse classes that are probably not meant as such."""
    names = set(map(spelling_key, classes))
    if joined := sorted(
        name for name in names if len(parts := JOINT.split(name.strip("[]"))) > 1 and names >= set(parts)
    ):
        raise InputError(f"The label {some(joined, 1)} joins other classes; {SEVERAL_LABELS}.")
    if len(doubtful := np.flatnonzero(_may_be_markers(classes, counts, n_rows))):
        name, count = some(classes[doubtful], 1).removesuffix(", ..."), counts[doubtful[0]]
        raise InputError(
            f"{count:,} of the {counts.sum():,} labels are {name}. If that stands for no label, name it with "
            f"`unlabelled` (--unlabelled {name}); if it is a class, {AS_WRITTEN}."
        )


def _may_be_markers(classes: Array, counts: Array, n_rows: int) -> Array:
    """Tell which classes look like a mark for no label or a slip, by their name or by filling the rows."""
    texts = pd.Series(list(map(folded, classes)), dtype=object)
    is_number, fills = pd.to_numeric(texts, "coerce").notna(), (counts > n_rows / 2) & (len(classes) > 2)
    is_background = texts.isin(BACKGROUNDS) & fills & (counts > 3 * np.median(counts))
    is_stray = is_number & texts.isin(BACKGROUNDS) if is_number.sum() == 1 else ~is_number & (counts == 1)
    is_odd_one_out = is_stray & (len(classes) > 2) & (1 in (is_number.sum(), (~is_number).sum()))
    is_nearly_all = fills & (counts >= 0.9 * counts.sum())
    return (texts.str.fullmatch(MARKER_WORDS) | is_background | is_odd_one_out | is_nearly_all).to_numpy(bool)


def _one_spelling(codes: Array, classes: Array, as_written: bool) -> tuple[Array, Array]:
    """Merge the spellings of each class into the commonest. Short ones, such as Aa and aa, may be two."""
    keys, chosen = list(map(spelling_key, classes)), dict[str, int]()
    if as_written:
        keys = [
            key if len(key) > 2 else as_text(name).strip() for key, name in zip(keys, classes, strict=True)
        ]
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        if (first := chosen.setdefault(keys[code], code)) != code:
            twins = classes[[first, code]]
            if len(keys[code]) <= 2 and len({as_text(name).strip() for name in twins}) > 1:
                raise InputError(
                    f"The classes {some(twins)} may be one or two; spell them alike, or {AS_WRITTEN}."
                )
            warn(f"The classes {some(twins)} are taken as one, in the first spelling.")
    kept, places = np.unique(np.array([chosen[key] for key in keys], int), return_inverse=True)
    return places.astype(np.int32)[codes], classes[kept]


def _group_codes(groups: Array) -> Array:
    """Number the groups from 0. Each label with no group gets a number of its own, below 0."""
    codes, grouped = -1 - np.arange(len(groups), dtype=np.int32), is_labelled(groups, None)
    codes[grouped] = factorize(groups[grouped])[0]
    return codes
