"""Fits and maps of images, as a user gets them."""

import copy
import json

import dask.array as da
import numpy as np
import pytest
import rasterio
import xarray as xr
import zarr

from ecb_dask import ECBClassifier, load, save
from ecb_dask.blocks import Executor, tiles
from ecb_dask.blocks import rows as row_blocks
from ecb_dask.cli import main
from ecb_dask.errors import InputError
from ecb_dask.inference.finish import as_new
from ecb_dask.models.prediction import Prediction
from ecb_dask.review.stratified import Reference, draw_stratified

SHAPE = 90, 110
QUICK = {"n_landmarks": 40, "pool_size": 1000, "n_estimators": 0, "missing": "skip", "random_state": 0}


def scene(seed=0, noise=0.8):
    """Fields of three classes under heavy noise, and a hole of no-data."""
    rng = np.random.default_rng(seed)
    truth = np.kron(rng.permutation(30).reshape(6, 5) % 3, np.ones((15, 22), int))
    bands = rng.normal(np.eye(3, 4)[truth], noise).astype(np.float32)
    bands[40:50, 30:70], truth[40:50, 30:70] = np.nan, -1
    return bands, truth.ravel()


def cube(bands):
    return xr.DataArray(bands, dims=("y", "x", "band"))


def some_labels(truth, n=60, seed=0):
    return np.where(np.random.default_rng(seed).permutation(len(truth)) < n, truth, -1)


def fit(X, y, groups=None, **parameters):
    return ECBClassifier(**QUICK | parameters).fit(X, y, groups)


def error(answers, truth):
    return np.mean((answers != truth)[truth >= 0])


BANDS, TRUTH = scene()
Y = some_labels(TRUTH)


@pytest.fixture(scope="module")
def model():
    return fit(cube(BANDS), Y)


def test_surroundings_beat_the_pixel_alone_and_carry_over_to_a_new_scene(model):
    alone = error(fit(cube(BANDS), Y, spatial=False).transduction_, TRUTH)
    assert error(model.transduction_, TRUTH) < alone / 3
    assert model.view_weights_["surroundings"] > 0.5
    assert sum(model.view_weights_.values()) == pytest.approx(1)
    bands, truth = scene(seed=1)
    assert error(model.predict(cube(bands[:70])), truth[: 70 * SHAPE[1]]) < alone / 3


def test_only_no_data_has_no_answer_and_given_labels_stand(model):
    np.testing.assert_array_equal(model.transduction_ < 0, TRUTH < 0)
    np.testing.assert_array_equal(model.label_distributions_[Y >= 0], np.eye(3)[Y[Y >= 0]])
    np.testing.assert_array_equal(model.predict_proba(cube(BANDS))[Y < 0], model.label_distributions_[Y < 0])
    assert model.score(cube(BANDS), TRUTH) == pytest.approx(1 - error(model.predict(cube(BANDS)), TRUTH))


def test_a_matrix_is_answered_pixel_by_pixel_only_on_request(model):
    pixels = BANDS.reshape(-1, 4)
    alone = fit(cube(BANDS), Y, spatial=False)
    with pytest.raises(ValueError, match=r"give an image.*spatial=False"):
        model.predict(pixels)
    assert error(copy.copy(model).set_params(spatial=False).predict(pixels), alone.predict(pixels)) < 0.03
    np.testing.assert_array_equal(alone.predict(cube(BANDS)), alone.predict(pixels))
    np.testing.assert_array_equal(model.novelty(cube(BANDS)), model.novelty(pixels))


@pytest.mark.slow
@pytest.mark.parametrize(("lines", "block_rows"), [(16, 4096), (37, 64), (53, 1024)])
def test_any_tiling_gives_the_same_map(model, monkeypatch, lines, block_rows):
    expected = model.predict_proba(cube(BANDS))
    monkeypatch.setattr(tiles, "TILE_VALUES", 0)
    monkeypatch.setattr(tiles, "TILE_LINES", lines)
    with monkeypatch.context() as patch:
        patch.setattr(row_blocks, "MAX_BLOCK_ROWS", block_rows)
        np.testing.assert_allclose(model.predict_proba(cube(BANDS)), expected, atol=1e-4)
    np.testing.assert_allclose(
        fit(cube(BANDS), Y).label_distributions_, model.label_distributions_, atol=1e-4
    )


def test_a_border_of_no_data_is_like_the_image_s_own(model):
    framed = model.predict_proba(cube(np.pad(BANDS, [(5, 5), (5, 5), (0, 0)], constant_values=np.nan)))
    inside = framed.reshape(SHAPE[0] + 10, SHAPE[1] + 10, 3)[5:-5, 5:-5].reshape(-1, 3)
    # The framed scene is new, so its unusual pixels lose confidence as they would in any new scene.
    expected = Prediction(model.predict_proba(cube(BANDS)), model.novelty(cube(BANDS)))
    np.testing.assert_allclose(inside, as_new(expected, BANDS.reshape(-1, 4), model.model_).proba, atol=1e-4)
    assert np.isnan(model.predict_proba(cube(np.full((3, 3, 4), np.nan)))).all()


def test_a_cluster_gives_the_map_in_memory(model, client):
    lazy = fit(cube(da.from_array(BANDS, (25, 60, 2))), Y)
    np.testing.assert_array_equal(lazy.label_distributions_.compute(), model.label_distributions_)


@pytest.mark.slow
@pytest.mark.parametrize(("held_bytes", "passes"), [(0, {5, 6}), (BANDS.nbytes, {2, 3})])
def test_the_passes_do_not_grow_with_the_tiles(monkeypatch, held_bytes, passes):
    def counted(block):
        reads.append(block.size)
        return block

    reads = []
    monkeypatch.setattr("ecb_dask.algorithms.spatial.pipeline.SAMPLE_BYTES", held_bytes)
    monkeypatch.setattr(tiles, "TILE_VALUES", 0)
    monkeypatch.setattr(tiles, "TILE_LINES", 30)
    X = da.from_array(BANDS, (10, -1, -1)).map_blocks(counted, meta=BANDS[:0])
    fit(cube(X), Y, n_estimators=2).transduction_.compute()
    assert sum(reads) / BANDS.size in passes


def test_a_saved_model_gives_the_same_map(model, tmp_path):
    save(model, tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model").predict_proba(cube(BANDS)), model.predict_proba(cube(BANDS))
    )


def test_suggestions_and_reports_see_the_map_s_probabilities(model):
    rows = model._new_rows(cube(BANDS))
    sample = draw_stratified(rows, Reference.of(model.model_), model.labels_, 500, Executor(), seed=0)
    np.testing.assert_allclose(sample.proba, model.predict_proba(cube(BANDS))[sample.rows], atol=1e-4)
    suggested = model.suggest(cube(BANDS), 10)
    assert ((Y[suggested] < 0) & (TRUTH[suggested] >= 0)).sum() == 10


@pytest.mark.slow
def test_the_estimate_and_the_confidence_are_those_of_the_smoothed_map():
    held, gaps = [], []
    for seed in range(8):
        bands, truth = scene(seed, noise=1.2)
        model = fit(cube(bands), some_labels(truth, 100, seed))
        wrong, (low, high) = error(model.transduction_, truth), model.error_interval_
        held.append(low <= wrong <= high)
        gaps.append(1 - np.nanmean(model.label_distributions_.max(axis=1)) - wrong)
    assert sum(held) >= 6
    assert abs(np.mean(gaps)) < 0.04


@pytest.mark.slow
def test_the_labels_turn_smoothing_down_where_neighbours_are_unrelated():
    bands, truth = scene(noise=0.4)
    order = np.random.default_rng(0).permutation(len(truth))
    shuffled, truth = cube(bands.reshape(-1, 4)[order].reshape(bands.shape)), truth[order]
    y = some_labels(truth, 100)
    alone = error(fit(shuffled, y, spatial=False).transduction_, truth)
    assert error(fit(shuffled, y).transduction_, truth) < alone + 0.015


@pytest.mark.parametrize("noise", [0.003, 0.03, 0.1])
def test_a_clean_image_keeps_its_borders(noise):
    bands, truth = scene(noise=noise)
    np.testing.assert_array_equal(fit(cube(bands), some_labels(truth, 20)).transduction_, truth)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_thin_road_survives(seed):
    truth = np.tile(np.arange(110) // 55, (90, 1))
    truth[30] = truth[:, 20] = 2
    bands = np.random.default_rng(seed).normal(np.eye(3)[truth], 0.15)
    y = some_labels(truth.ravel(), seed=seed)
    y.reshape(SHAPE)[30, ::25] = 2
    assert np.mean(fit(cube(bands), y).transduction_[truth.ravel() == 2] == 2) > 0.98


@pytest.mark.slow
def test_touching_labels_count_as_one_unless_groups_are_given():
    patches = np.kron(np.arange(30).reshape(6, 5), np.ones((15, 22), int)).ravel()
    brushed = np.kron(np.eye(6, 5) + np.eye(6, 5, 2), np.pad(np.ones((5, 6)), [(5,), (8,)])).ravel() > 0
    y = np.where(brushed, TRUTH, -1)
    found, given, apart = (fit(cube(BANDS), y, groups) for groups in (None, patches, np.arange(len(y))))
    assert found.error_interval_ == pytest.approx(given.error_interval_, abs=0.03)
    assert np.ptp(found.error_interval_) > 3 * np.ptp(apart.error_interval_)


def test_one_patch_a_class_gives_a_map_and_a_wide_interval():
    y = np.full(SHAPE, -1)
    for code in range(3):
        line, column = np.argwhere(TRUTH.reshape(SHAPE) == code)[0]
        y[line + 3 : line + 11, column + 3 : column + 11] = code
    model = fit(cube(BANDS), y)
    low, high = model.error_interval_
    assert low <= error(model.transduction_, TRUTH) < 0.2
    assert 0.5 < high < 1


def test_known_shares_hold_for_the_map():
    proba = fit(cube(BANDS), Y, class_prior=[0.5, 0.3, 0.2]).label_distributions_
    np.testing.assert_allclose(np.nanmean(proba, axis=0), [0.5, 0.3, 0.2], atol=0.02)


def test_undeclared_fill_values_do_not_spoil_the_rest(model):
    answers = fit(cube(np.nan_to_num(BANDS, nan=-9999)), Y).transduction_
    assert error(answers, TRUTH) < error(model.transduction_, TRUTH) + 0.02


@pytest.mark.slow
def test_imputed_pixels_have_answers():
    cloudy = BANDS.copy()
    cloudy[:30, :40, 3] = np.nan
    answers = fit(cube(cloudy), Y, missing="impute").transduction_
    np.testing.assert_array_equal(answers < 0, TRUTH < 0)
    assert error(answers, TRUTH) < 0.15


@pytest.mark.parametrize("shape", [(1, 60), (60, 1), (2, 2), (6, 10)])
def test_small_clean_images(shape):
    truth = np.arange(np.prod(shape)) * 2 // np.prod(shape)
    y = np.r_[0, np.full(len(truth) - 2, -1), 1]
    model = fit(cube(np.uint8(200 * truth).reshape(*shape, 1)), y)
    np.testing.assert_array_equal(model.transduction_, truth)


def test_a_bad_setting_is_refused():
    with pytest.raises(InputError, match='spatial is 3, but must be "auto" or False'):
        fit(cube(BANDS), Y, spatial=3)


@pytest.mark.slow
def test_the_commands_fit_resume_refit_and_predict(tmp_path, monkeypatch):
    def run(*words):
        assert main([*words, "--workers", "0"]) == 0

    def fit_with(y):
        np.savetxt(
            "y.csv", np.c_[np.flatnonzero(y >= 0), y[y >= 0]], "%d", ",", header="row,label", comments=""
        )
        settings = [f"--set={name}={QUICK[name]}" for name in ("n_landmarks", "pool_size", "n_estimators")]
        run("fit", "scene.tif", "--labels", "y.csv", "--out", "run", *settings)
        stages = json.loads((tmp_path / "run/summary.json").read_text())["stages"]
        return {name for name, stage in stages.items() if not stage["reused"]}

    monkeypatch.chdir(tmp_path)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 400_000, 0, -10, 5_000_000)}
    with rasterio.open("scene.tif", "w", "GTiff", *SHAPE[::-1], 4, dtype="float32", **place) as file:
        file.write(BANDS.transpose(2, 0, 1))

    assert {"components", "surroundings"} < fit_with(some_labels(TRUTH, seed=1))
    redone = fit_with(Y)
    assert "surroundings" in redone
    assert not {"sample", "components"} & redone
    assert fit_with(Y) == set()

    run("predict", "run", "scene.tif", "--out", "again.zarr")
    fitted, again = (
        zarr.open(path)["proba"][:].reshape(-1, 3) for path in ("run/predictions.zarr", "again.zarr")
    )
    # As new rows, the few unusual pixels are less sure, and none has another class.
    new, old = np.nan_to_num(again[Y < 0]), np.nan_to_num(fitted[Y < 0])
    assert np.array_equal(new.argmax(axis=1), old.argmax(axis=1))
    assert (new.max(axis=1) <= old.max(axis=1)).all()
    assert (new == old).all(axis=1).mean() > 0.9
    np.testing.assert_allclose(fitted, fit(cube(BANDS), Y).label_distributions_, atol=1e-4)
    run("suggest", "run", "--out", "next.csv")
    run("report", "run")
