import re

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io import limits
from ecb_dask.io.labels.classes import as_labels

pytestmark = pytest.mark.filterwarnings("error::ecb_dask.errors.InputWarning")

WORDS = ["dog", None, "cat", None, "dog"]
NUMBERS = np.array([7, -1, 3, -1, 7])


def text_array():
    array = zarr.create_array({}, shape=5, chunks=(2,), dtype=str)
    array[:] = np.array([word or "" for word in WORDS])
    return array


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (WORDS, ["cat", "dog"]),
        (["dog", np.nan, "cat", "", "dog"], ["cat", "dog"]),
        (["dog", -1, "cat", pd.NA, "dog"], ["cat", "dog"]),
        (np.array(["dog", -1, "cat", -1.0, "dog"]), ["cat", "dog"]),
        (np.array([b"dog", b"", b"cat", b" ", b"dog"]), ["cat", "dog"]),
        (pd.Series(WORDS, index=[4, 3, 2, 1, 0], dtype="string"), ["cat", "dog"]),
        (pd.Categorical(WORDS, ["unused", "dog", "cat"]), ["cat", "dog"]),
        (dd.from_pandas(pd.Series(WORDS), 3), ["cat", "dog"]),
        (text_array(), ["cat", "dog"]),
        (["=1+1", None, "007", None, "=1+1"], ["007", "=1+1"]),
        (NUMBERS, [3, 7]),
        (NUMBERS.astype(">i4"), [3, 7]),
        (NUMBERS.astype("f2"), [3.0, 7.0]),
        (da.from_array(NUMBERS, ((1, 1, 0, 3),)), [3, 7]),
        (np.ma.masked_equal(np.uint8([7, 255, 3, 255, 7]), 255), [3, 7]),
        ([7, None, 3, np.nan, 7], [3, 7]),
        (pd.array([2**62 + 1, None, 3, -1, 2**62 + 1]), [3, 2**62 + 1]),
        (pd.Categorical([7, None, 3, None, 7]), [3, 7]),
        (np.array([1.5, np.nan, 0.5, -1, 1.5]), [0.5, 1.5]),
        ([True, None, False, None, True], [False, True]),
        (["other", None, 3, -1, "other"], [3, "other"]),
    ],
)
def test_classes_are_as_the_user_wrote_them(y, classes):
    labels = as_labels(y, 5)
    assert repr(labels.classes.tolist()) == repr(classes)
    assert (labels.rows.tolist(), labels.codes.tolist()) == ([0, 2, 4], [1, 0, 1])


@pytest.mark.parametrize(
    ("y", "unlabelled"), [([-1, 0, 1, 0], 0), ([-1, 0.0, 1, 9], ["0", 9]), ([-1, None, 1, np.nan], None)]
)
def test_another_marker_lets_minus_one_be_a_class(y, unlabelled):
    labels = as_labels(y, 4, unlabelled=unlabelled)
    assert (labels.classes.tolist(), labels.rows.tolist()) == ([-1, 1], [0, 2])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (NUMBERS.astype(np.uint8), "uint8, in which -1 becomes 255; set unlabelled=255"),
        ([-1, None, "", -1, -1], "There is no label"),
        ([1, -1, 1, -1, 1], "only one class, 1.*if -1 is a class"),
        ([0, 1], "y has 2 entries, but the data has 5 rows"),
        (da.from_array(np.arange(6), 2), "y has 6 entries, but the data has 5 rows"),
        (np.eye(5), r"shape \(5, 5\)"),
        ([0, 1, np.inf, 0, 1], "infinity"),
        (pd.date_range("2020", periods=5), "Unknown label type"),
        ([{}, 1, 2, 3, 4], "Unknown label type"),
    ],
)
def test_bad_labels_get_the_cause(y, message):
    with pytest.raises(InputError, match=message):
        as_labels(y, 5)


def test_255_is_a_marker_when_named_and_a_class_among_256():
    assert as_labels(NUMBERS.astype(np.uint8), 5, unlabelled=255).classes.tolist() == [3, 7]
    assert as_labels(np.arange(256, dtype=np.uint8), 256).n_classes == 256


def test_limits_on_classes_and_labels(monkeypatch):
    assert as_labels(np.arange(1000), 1000).n_classes == 1000
    with pytest.raises(InputError, match="1,001 classes, and the limit is 1,000"):
        as_labels(np.arange(1001), 1001)
    monkeypatch.setattr(limits, "LABELS", limits.LABELS._replace(most=9))
    with pytest.raises(InputError, match="10 labels, and the limit is 9"):
        as_labels(da.arange(10, chunks=3) % 2, 10)


@pytest.mark.parametrize(
    ("y", "marker"),
    [
        (["Unknown"] * 198 + ["a", "b"], "Unknown"),
        (["later"] * 198 + ["a", "b"], "later"),
        ([0] * 14 + [1, 2, 3] * 2, 0),
        (["None"] * 14 + ["a", "b", "c"] * 2, "None"),
        (["0", "0", "a", "b", None], "0"),
        (np.array(["a", "b", np.nan, np.nan, np.nan]), "nan"),
        (["1", "2", "l"], "l"),
        *((["a"] * 5 + ["b"] * 5 + [word, None], word) for word in ("NA", "n.a.", "?", "Not assigned")),
    ],
)
def test_what_may_stand_for_no_label_is_refused_until_it_is_named(y, marker):
    with pytest.raises(InputError, match=re.escape(f"--unlabelled {marker!r}")):
        as_labels(y, len(y))
    assert marker not in as_labels(y, len(y), unlabelled=marker).classes.tolist()
    assert marker in as_labels(y, len(y), unlabelled=[-1, ""]).classes.tolist()


@pytest.mark.parametrize(
    "y",
    [["none", "mild", "severe"] * 3, ["+", "-"], [0, 1, 2, "more", "more"], [0] * 99 + [1], ["1", "a", "b"]],
)
def test_ordinary_classes_are_not_taken_for_markers(y):
    assert set(as_labels(y, len(y)).classes.tolist()) == set(y)


@pytest.mark.parametrize(
    "twin", ["Big cat", " big  cat ", "bigcat", "big\xa0cat", "big cat.", "big cat\u200b"]
)
def test_spellings_of_a_class_are_one(twin):
    with pytest.warns(InputWarning, match="taken as one"):
        labels = as_labels([twin, "dog", "big cat", "big cat"], 4)
    assert labels.classes[labels.codes].tolist() == ["big cat", "dog", "big cat", "big cat"]
    assert labels.n_classes == 2


def test_short_classes_that_differ_in_case_are_refused():
    with pytest.raises(InputError, match="may be one or two"):
        as_labels(["AA", "Aa", "aa"], 3)
    assert as_labels(["AA", "Aa", "aa"], 3, unlabelled="").n_classes == 3


def test_a_lost_chunk_gives_no_row_a_class():
    y = zarr.create_array({}, shape=6, chunks=(3,), dtype=int)
    y[:3] = 1, 2, 1
    with pytest.raises(InputError, match="lacks chunks"):
        as_labels(y, 6)
    assert as_labels(y, 6, unlabelled=0).rows.tolist() == [0, 1, 2]


def test_a_rare_class_is_no_slip():
    assert as_labels([0] * 100 + [1] * 2 + [-1] * 900, 1002).n_classes == 2


@pytest.mark.parametrize("hold", [list, lambda groups: da.from_array(np.array(groups, object), 4)])
def test_a_label_with_no_group_is_a_group_of_its_own(hold):
    labels = as_labels([0, 1, -1, 0, 1, 0], 6, groups=hold(["b", None, "a", "b", "", "a"]))
    assert labels.groups.tolist() == [0, -2, 0, -4, 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [pd.Series(NUMBERS), pd.Series(WORDS), pd.Series(WORDS).array])
def test_a_plain_series_draws_no_warning_from_pandas(y):
    assert as_labels(y, 5).rows.tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    "several",
    [
        "('cat', 'dog')",
        "('cat',)",
        "{'cat', 'dog'}",
        "Cat; dog",
        '[ "cat", "fox" ]',
        '{"choices": ["cat", "dog"]}',
        'c("cat", "dog")',
    ],
)
def test_several_labels_that_were_saved_as_text_are_refused(several):
    with pytest.raises(InputError, match="several labels"):
        as_labels(["cat", "dog", several], 3)
