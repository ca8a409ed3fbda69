"""Missing cells and placeholder rows, under default settings."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from numpy.testing import assert_array_equal

from ecb_dask import ECBClassifier, load, save
from ecb_dask.cli import main
from ecb_dask.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error::ecb_dask.errors.InputWarning")

KIND = np.arange(300) % 3
Y = np.where(np.arange(300) < 30, KIND, -1)
SPREAD = np.random.default_rng(1).normal(size=300)


def blobs():
    return np.random.default_rng(0).normal(size=(300, 6)) + 8 * np.tile(np.eye(3), 2)[KIND]


def fit(X, y=Y, **parameters):
    return ECBClassifier(random_state=0, n_jobs=1, n_estimators=2, **parameters).fit(X, y)


def without(rows):
    return np.where(np.isin(np.arange(300), rows), -1, KIND)


@pytest.mark.parametrize("hold", [np.asarray, sp.csr_array, da.from_array])
def test_a_few_cells_are_filled_and_a_mostly_missing_row_has_no_answer(hold):
    X = blobs()
    X[40, 1] = X[50, :3] = X[3, :4] = X[60, 2:] = X[70] = np.nan
    with pytest.warns(InputWarning, match="Missing cells: 18,"):
        model = fit(hold(X))
    assert_array_equal(model.transduction_, without([3, 60, 70]))
    assert_array_equal(model.predict(hold(X)), without([3, 60, 70]))


def test_python_and_the_command_count_columns_and_not_features(tmp_path, capsys):
    frame = pd.DataFrame(blobs(), columns=list("abcdef")).assign(town=list("ABCDEFGHIJ") * 30)
    frame[list("uvwxyz")] = np.nan
    frame.loc[40, "town"] = frame.loc[60, list("abcd")] = np.nan
    with pytest.warns(InputWarning, match="Missing cells: 1,805, in the columns 'a', 'b', 'c', 'd', 'town'"):
        assert_array_equal(fit(frame).transduction_, without([60]))
    data, run, out = (str(tmp_path / name) for name in ("a.csv", "run", "out.csv"))
    frame.assign(label=Y).to_csv(data, index=False)
    assert main(["fit", data, "--labels", "label", "--out", run, "--workers", "0"]) == 0
    assert "Missing cells: 1,805" in capsys.readouterr().err
    assert main(["export", run, "--out", out]) == 0
    assert_array_equal(pd.read_csv(out)["label"].fillna(-1), without([60]))


def test_columns_that_most_rows_lack_leave_them_their_answers():
    rare = np.where(np.arange(300)[:, None] % 10 == np.arange(10), np.arange(300)[:, None], np.nan)
    with pytest.warns(InputWarning, match="Missing cells: 2,700"):
        assert (fit(np.c_[blobs(), rare]).transduction_ >= 0).all()


@pytest.mark.parametrize("value", [0, -9999])
def test_rows_of_a_placeholder_have_no_answer_and_are_in_no_estimate(value, tmp_path):
    X = blobs()
    X[225:] = value
    with pytest.warns(InputWarning, match=f"nothing but {value} "):
        model = fit(X)
    assert_array_equal(model.transduction_, without(range(225, 300)))
    assert model.estimated_error_ < 0.05
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X), model.transduction_)


@pytest.mark.parametrize("others", [{}, {"c": SPREAD, "town": list("ABCDE") * 60, "empty": np.nan}])
def test_zeros_in_every_amount_are_a_placeholder(others):
    frame = pd.DataFrame(blobs()[:, :2], columns=["a", "b"]).assign(**others)
    frame.loc[225:, frame.columns[:3]] = 0
    with pytest.warns(InputWarning, match="nothing but 0|Missing cells"):
        assert_array_equal(fit(frame).transduction_ < 0, np.arange(300) >= 225)


def test_zeros_among_counts_are_data():
    X = np.random.default_rng(0).poisson(3 * np.tile(np.eye(3), 2)[KIND] + 0.1)
    X[225:] = 0
    assert (fit(X).transduction_ >= 0).all()


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("empty", [[4], [4, *range(225, 300)]])
def test_a_row_of_zeros_among_counts_of_many_words_has_no_answer(form, empty):
    X = np.random.default_rng(0).poisson(0.1 * np.tile(np.eye(3), 200)[KIND] + 0.001)
    X[empty] = 0
    model = fit(form(X))
    assert_array_equal(model.transduction_, without(empty))
    assert_array_equal(model.predict(form(X[:6])), without(empty)[:6])
    assert (fit(form(X), missing="impute").transduction_ >= 0).all()


def test_a_class_that_lies_wholly_on_zeros_is_refused_until_they_are_called_data():
    X = blobs() * (KIND > 0)[:, None]
    with pytest.raises(InputError, match=r'Every label of 0 .*missing="impute"'):
        fit(X)
    assert_array_equal(fit(X, missing="impute").transduction_, KIND)


@pytest.mark.parametrize("spatial", ["auto", False])
def test_no_data_pixels_have_no_class_even_under_a_label(spatial):
    X = blobs()
    X[[4, 100], 0], X[280:] = np.nan, 0
    cube = xr.DataArray(X.T.reshape(6, 100, 3), dims=("band", "y", "x"))
    with pytest.warns(InputWarning, match="1 of the 30 labels are not used|nothing but 0"):
        found = fit(cube, spatial=spatial).transduction_
    assert_array_equal(found, without([4, 100, *range(280, 300)]))


def test_strings_stay_strings_beside_a_row_with_no_answer():
    X, names = blobs(), np.array(["ash", "birch", "cedar", ""])
    X[60] = np.nan
    with pytest.warns(InputWarning, match="Missing cells"):
        found = fit(da.from_array(X), names[Y]).transduction_
    assert found.dtype == names.dtype
    assert_array_equal(found, names[without([60])])


def test_constant_features_are_refused():
    with pytest.raises(InputError, match="features that vary"):
        fit(np.ones((300, 4)))
