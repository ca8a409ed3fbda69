import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA

from ecb_dask.algorithms.embedding import units
from ecb_dask.algorithms.embedding.landmarks import embed
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Rows

DIGITS, WINE = load_digits().data, load_wine().data
COUNTS = np.random.default_rng(0).poisson(0.05, (300, 400))


def learn_scaling(*arguments):
    return units.learn_scaling(*arguments)[0]


@pytest.mark.parametrize("X", [DIGITS, PCA(40).fit_transform(DIGITS)], ids=["pixels", "components"])
def test_columns_in_one_unit_keep_their_proportions(X):
    busy = np.mean(X != 0, axis=0) > 0.01
    assert np.ptp(learn_scaling(X[:, ::-1], "auto", "error").scale[::-1][busy]) == 0


@pytest.mark.parametrize(
    ("metric", "standardised"), [("auto", True), ("seuclidean", True), ("euclidean", False)]
)
def test_a_table_in_mixed_units_is_standardised_unless_asked_not_to(metric, standardised):
    features = learn_scaling(WINE, metric, "error").features(WINE)[0]
    assert np.allclose(features.std(axis=0), 1, atol=0.05) == standardised


@pytest.mark.parametrize("factor", [0.01, 100])
def test_a_few_odd_columns_among_many_are_rescaled_alone(factor):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 2, 200) * rng.random((500, 200))
    X[:, :3] *= factor
    scaling = learn_scaling(X, "auto", "error")
    spreads = scaling.features(X)[0].std(axis=0)
    assert np.ptp(scaling.scale[3:]) == 0
    np.testing.assert_allclose(spreads[:3], np.median(spreads), rtol=0.05)


def test_counts_are_compared_by_their_roots_angles():
    features = learn_scaling(COUNTS, "auto", "error").features(COUNTS)[0]
    np.testing.assert_allclose(features, np.sqrt(COUNTS / COUNTS.sum(axis=1, keepdims=True)), atol=1e-6)


@pytest.mark.parametrize("metric", ["auto", "cosine"])
@pytest.mark.parametrize(
    "X", [DIGITS, WINE + 1e6 * (np.arange(13) == 2), COUNTS], ids=["pixels", "offset", "counts"]
)
def test_sparse_and_dense_rows_give_the_same_features(X, metric):
    expected = learn_scaling(X, metric, "error").features(X)[0]
    features = learn_scaling(sp.csr_array(X), metric, "error").features(sp.csr_array(X))[0]
    np.testing.assert_allclose(features.toarray(), expected, rtol=1e-4, atol=1e-5)


def test_the_axes_of_wide_data_hold_as_much_as_exact_ones():
    X = np.random.default_rng(0).normal(size=(400, 200)) @ np.diag(1 / np.arange(1, 201))
    space = embed(Stages(Executor()), Rows.from_matrix(X), Settings(metric="euclidean")).space
    features = space.scaling.features(X)[0]
    exact = PCA(50, svd_solver="full").fit_transform(features)
    assert space.coordinates(features).var(axis=0).sum() == pytest.approx(exact.var(axis=0).sum(), rel=1e-3)
