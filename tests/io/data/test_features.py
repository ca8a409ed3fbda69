"""Python and the command make the same features of a table."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.encoding import ColumnEncoding
from ecb_dask.io.data.in_python import as_rows
from ecb_dask.io.data.readers import open_data

pytestmark = pytest.mark.filterwarnings("error::ecb_dask.errors.InputWarning")

N = 60
SIZE = np.random.default_rng(0).integers(100, size=N) / 4
SHUFFLED = np.random.default_rng(1).permutation


@pytest.fixture(params=["pandas", "dask", "csv", "parquet", "jsonl"])
def features(request, tmp_path):
    """The features, by name, of a column `size` and the given ones."""

    def features(**columns):
        frame, path = pd.DataFrame({"size": SIZE, **columns}), tmp_path / f"a.{request.param}"
        if request.param in ("pandas", "dask"):
            rows = as_rows(frame if request.param == "pandas" else dd.from_pandas(frame, 3))
        else:
            options = {"orient": "records", "lines": True} if request.param == "jsonl" else {"index": False}
            getattr(frame, f"to_{request.param.removesuffix('l')}")(path, **options)
            rows = open_data(path).rows
        return pd.DataFrame(np.vstack(Executor().compute(rows.as_blocks())), columns=rows.feature_names)

    return features


def test_an_id_is_no_feature(features):
    assert list(features(ID=[f"p{i}" for i in range(N)])) == ["size"]


@pytest.mark.parametrize(
    "counter",
    [np.arange(N), np.arange(N, 0, -1.0), 500 + np.arange(N) * 9 // 8, SHUFFLED(N), SHUFFLED(75)[:N] + 1],
)
def test_a_column_that_counts_the_rows_is_no_feature(features, counter):
    with pytest.warns(InputWarning, match="'No' only counts the rows"):
        assert list(features(No=counter)) == ["size"]


@pytest.mark.parametrize(
    "cells",
    [np.arange(N) % 50, np.arange(N) // 2, 45000 + 7 * np.arange(N), np.sort(SIZE), SHUFFLED(900)[:N]],
)
def test_a_column_that_is_merely_in_order_is_one(features, cells):
    assert_array_equal(features(day=cells)["day"], cells)


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("place", [0, 17, N])
def test_a_row_of_totals_is_refused_wherever_it_stands(tmp_path, kind, place):
    frame = pd.DataFrame({"size": SIZE, "count": np.arange(N) % 7, "gain": SIZE[::-1] - 5})
    frame, path = pd.concat([frame[:place], frame.sum().to_frame().T, frame[place:]]), tmp_path / f"a.{kind}"
    options = {"orient": "records", "lines": True} if kind == "jsonl" else {"index": False}
    getattr(frame, f"to_{kind.removesuffix('l')}")(path, **options)
    with pytest.raises(InputError, match="last row sums" if place == N else f"row {place + 1} .* sums up"):
        open_data(path)


@pytest.mark.parametrize(
    "cells", [[1, 1, *[0] * 28], [1, 1, 1, -1, -1, *[1, -1] * 12, 1, 0], [9, 1e6, *range(28)]]
)
def test_a_row_that_is_large_or_a_sum_by_chance_is_data(tmp_path, cells):
    pd.DataFrame({"a": cells}).to_parquet(tmp_path / "a.parquet")
    assert open_data(tmp_path / "a.parquet").rows.n_rows == len(cells)


def test_spellings_are_one_category_and_blank_text_is_missing(features):
    found = features(town=["New York", "new york ", "NEW\xa0YORK", "Oslo", "oslo.", ""] * (N // 6))
    assert found.shape == (N, 3)
    assert_array_equal(found.iloc[:6, 1:], [[1, 0]] * 3 + [[0, 1]] * 2 + [[np.nan, np.nan]])


def test_dates_and_marks_of_missing_cells_in_text(features):
    days = pd.date_range("1970-01-01", periods=N).strftime("%Y-%m-%d")
    found = features(day=days, age=["?", *map(str, SIZE[1:])])
    assert_array_equal(found["day"], 86400 * np.arange(N))
    assert_array_equal(found["age"], [np.nan, *SIZE[1:]])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{size} kg" for size in SIZE], "holds amounts"),
        (["about 40", *map(str, np.arange(1, N) % 12 * 37)], "holds amounts"),
        ([f"person {i}" for i in range(N)], "other text on every row"),
        ([f"this is note number {i % 40}" for i in range(N)], "sentences"),
    ],
)
def test_text_that_makes_no_categories_is_refused(features, cells, message):
    with pytest.raises(InputError, match=message):
        features(text=cells)


def test_a_model_that_holds_two_spellings_still_tells_them_apart():
    assert_array_equal(ColumnEncoding("a", ("Up", "up")).apply(pd.Series(["Up", "up"])), np.eye(2))
