import warnings

import anndata
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from sklearn.decomposition import PCA

from ecb_dask import ECBClassifier, load, save
from ecb_dask.blocks import Executor
from ecb_dask.cli import main
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.in_python import as_rows
from ecb_dask.io.labels.classes import as_labels

pytestmark = pytest.mark.filterwarnings("error::ecb_dask.errors.InputWarning")

KIND = np.arange(150) % 3
Y = np.where(np.arange(150) < 15, np.array(["ash", "birch", "cedar"])[KIND], None)
COLUMNS = list("abcdef")


def blobs(seed=0):
    return np.random.default_rng(seed).normal(size=(150, 6)) + 7 * np.eye(6)[KIND]


def fit(X, y=Y, **parameters):
    return ECBClassifier(random_state=0, n_jobs=1, **parameters).fit(X, y)


def test_labels_on_skipped_rows_are_counted_and_a_lost_class_is_named(tmp_path, capsys):
    X = blobs()
    X[[0, 2, 5, 8, 11], 1] = np.nan
    with pytest.warns(InputWarning, match="5 of the 15 labels are not used"):
        fit(X, missing="skip")
    X[14, 1] = np.nan
    pd.DataFrame(X, columns=COLUMNS).assign(label=Y).to_csv(data := str(tmp_path / "a.csv"), index=False)
    assert main(["fit", data, "--labels", "label", "--set", "missing=skip", "--dry-run"]) == 2
    assert "Every label of 'cedar'" in capsys.readouterr().err


@pytest.mark.parametrize("kept", [0, 2**24])
def test_the_labelled_rows_are_inspected_however_many_they_are(monkeypatch, kept):
    monkeypatch.setattr("ecb_dask.estimators.classifier.KEPT_VALUES", kept)
    monkeypatch.setattr("ecb_dask.blocks.rows.MAX_BLOCK_ROWS", 8)
    X = blobs()
    X[9, 0] = np.nan
    with pytest.warns(InputWarning, match="1 of the 15 labels"):
        model = ECBClassifier(missing="skip", n_estimators=0, n_landmarks=20, random_state=0).fit(X, Y)
    np.testing.assert_array_equal(model.known_row_, X[0])


def test_centred_data_with_batches_is_not_taken_for_data_with_a_pca_of_its_own(tmp_path):
    rng, (kind, batch) = np.random.default_rng(0), np.divmod(np.arange(600) % 6, 2)
    X = 10 * np.eye(3)[kind] + batch[:, None] + rng.normal(size=(600, 3))
    frame = pd.DataFrame(X - X.mean(axis=0), columns=["a", "b", "c"])
    frame.assign(day=batch, label=np.where(np.arange(600) < 18, kind, -1)).to_csv(
        data := f"{tmp_path}/a.csv", index=False
    )
    flags = ["--labels", "label", "--batch", "day", "--set", "n_estimators=0", "--set", "n_landmarks=20"]
    assert main(["fit", data, *flags, "--out", f"{tmp_path}/run"]) == 0
    assert load(f"{tmp_path}/run/model.zarr").batch_shifts_.shifts.any()
    assert main(["predict", f"{tmp_path}/run", data, "--out", f"{tmp_path}/new.csv"]) == 0


def test_the_fit_takes_the_labelled_rows_without_reading_them_again():
    stored = zarr.create_array({}, data=blobs())
    rows = as_rows(stored).keeping("test", as_labels(Y, 150).rows, Executor())
    Executor().compute([rows.take("test", np.array([1]))])
    stored[:] = 0
    [taken] = Executor().compute([rows.take("test", np.array([2, 7]))])
    np.testing.assert_array_equal(taken, blobs()[[2, 7]])


def test_y_with_x_s_index_in_another_order():
    X = pd.DataFrame(blobs(), [f"s{i}" for i in range(150)])
    y = pd.Series(Y, X.index).sort_index()
    with pytest.raises(InputError, match=r"y\.loc\[X\.index\]"):
        fit(X, y)
    with pytest.raises(InputError, match="to_numpy"):
        fit(X.set_axis(np.arange(150)[::-1]), pd.Series(Y))


def test_a_query_with_its_own_pca_is_refused(tmp_path):
    pca = PCA(4)
    reference = pca.fit_transform(blobs())
    save(fit(reference), tmp_path / "model")
    model = load(tmp_path / "model")
    for sound in (reference, pca.transform(blobs())[::-1].astype("f4"), pca.transform(blobs(1))):
        model.predict(sound)
    with pytest.raises(InputError, match="PCA or a scaling of its own"):
        model.predict(PCA(4).fit_transform(blobs(1)))


@pytest.mark.parametrize(
    "hold",
    [
        lambda frame: frame,
        lambda frame: dd.from_pandas(frame, 2),
        lambda frame: anndata.AnnData(sp.csr_matrix(frame), var=pd.DataFrame(index=frame.columns)),
    ],
)
def test_absent_columns_are_filled_as_missing_cells_are(hold):
    warnings.filterwarnings("ignore", "These rows lack")  # One class has lost the column that marks it.
    frame = pd.DataFrame(blobs(), columns=COLUMNS)
    model, query = fit(frame, missing="impute"), hold(frame[list("fcae")])
    with pytest.warns(InputWarning, match=r"lacks 2 of the 6 fitted columns \('b', 'd'\); they are filled"):
        found = model.predict_proba(query)
    np.testing.assert_allclose(found, model.predict_proba(frame.assign(b=np.nan, d=np.nan)), atol=1e-4)
    with pytest.raises(InputError, match="missing=impute"):
        model.set_params(missing="error").predict(query)


def test_the_label_column_is_picked_and_is_no_feature(tmp_path, capsys):
    frame = pd.DataFrame(blobs(), columns=COLUMNS).assign(id=range(150), tree=Y)
    frame.to_csv(data := str(tmp_path / "a.csv"), index=False)
    assert main(["fit", data, "--labels", data, "--label-column", "tree", "--dry-run"]) == 0
    assert "6 features" in capsys.readouterr().out
    frame.assign(label=Y).to_csv(data, index=False)
    assert main(["fit", data, "--labels", data, "--label-column", "trees", "--dry-run"]) == 2
    assert "'trees'" in capsys.readouterr().err
