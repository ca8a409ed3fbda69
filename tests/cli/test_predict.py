import numpy as np
import pandas as pd
import pytest
import zarr

from ecb_dask import load


@pytest.fixture
def predict(blobs, tmp_path):
    def words(X, out=tmp_path / "out.zarr", run=blobs.run):
        np.save(tmp_path / "new.npy", X)
        return ["predict", run, tmp_path / "new.npy", "--out", out, "--workers", 0, "--quiet"]

    return words


def test_out_has_the_form_of_predictions_and_replaces_an_earlier_one(blobs, tmp_path, command, predict):
    model = load(blobs.run / "model.zarr")
    for X in (blobs.X[:50] + 0.5, blobs.X[blobs.y < 2][:20]):
        assert f"Labelled {len(X)} rows" in command(*predict(X)).out
        out = zarr.open_group(tmp_path / "out.zarr", mode="r")
        assert (out.attrs["classes"], out.attrs["complete"]) == (["a", "b"], True)
        np.testing.assert_array_equal(out["proba"], model.predict_proba(X))
    assert {path.name for path in tmp_path.iterdir()} == {"new.npy", "out.zarr"}


def test_bad_new_data_leaves_the_earlier_predictions(blobs, tmp_path, command, refused, predict):
    assert command(*predict(blobs.X[:50])).code == 0
    assert "has 2 features" in refused(*predict(blobs.X[:20, :2]))
    assert "missing" in refused(*predict(np.full((20, 3), np.inf)))
    assert zarr.open_group(tmp_path / "out.zarr", mode="r")["label"].shape == (50,)
    assert {path.name for path in tmp_path.iterdir()} == {"new.npy", "out.zarr"}


def test_data_in_another_scale_gets_a_warning(blobs, command, predict):
    code, _, err = command(*predict(blobs.X[:50] * 1000))
    assert code == 0
    assert err.startswith("ecb: warning:")
    assert "novel" in err


@pytest.mark.parametrize("out", ["", "predictions.zarr", "model.zarr", "summary.json"])
def test_nothing_of_a_run_is_overwritten(blobs, finished, refused, predict, out):
    assert "new --out" in refused(*predict(blobs.X[:5], finished / out))
    blobs.assert_unbroken(finished)


def test_a_folder_that_is_no_finished_run(blobs, finished, tmp_path, refused, predict):
    assert "no run" in refused(*predict(blobs.X[:5], run=tmp_path))
    for text, cause in [
        ("{", "damaged"),
        ('{"format_version": 1}', "damaged"),
        ('{"format_version": 2}', "upgrade"),
    ]:
        (finished / "summary.json").write_text(text)
        assert cause in refused(*predict(blobs.X[:5], run=finished))
    (finished / "summary.json").unlink()
    (finished / "record.journal").unlink()  # A first fit that was stopped has saved neither.
    assert "not finished" in refused(*predict(blobs.X[:5], run=finished))


def test_a_table_s_columns_are_matched_by_name_and_its_ids_are_optional(blobs, tmp_path, command):
    table = pd.DataFrame(blobs.X[:300], columns=list("uvw")).assign(name=[f"n{i}" for i in range(300)])
    table.to_csv(tmp_path / "old.csv", index=False)
    fit = blobs.command(tmp_path / "run", "--id", "name")[2:]
    assert command("fit", tmp_path / "old.csv", *fit).code == 0
    for columns in (["w", "name", "v", "u"], ["v", "w", "u"]):
        table[columns].to_csv(tmp_path / "new.csv", index=False)
        words = [tmp_path / "run", tmp_path / "new.csv", "--out", tmp_path / "out", "--workers", 0]
        assert command("predict", *words).code == 0
        out = zarr.open_group(tmp_path / "out", mode="r")
        np.testing.assert_array_equal(out["label"], blobs.read(tmp_path / "run", "label"))
        assert ("id" in out) == ("name" in columns)
