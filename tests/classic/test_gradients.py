from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import expm
from scipy.optimize import approx_fprime, rosen, rosen_der

from ecb_dask.classic.networks import PerceptronTrainer
from ecb_dask.classic.partitions import alignment_cost
from ecb_dask.classic.scg import ScaledConjugateGradient
from ecb_dask.classic.tsvm import TransductiveSVM, one_against_rest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_matches_differences(objective, at):
    expected = approx_fprime(at.ravel(), lambda flat: objective(flat.reshape(at.shape))[0].sum(), 1e-7)
    np.testing.assert_allclose(objective(at)[1].ravel(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_perceptron_gradient(rng, form):
    trainer = PerceptronTrainer(form(rng.normal(1, 1, (30, 4))), 5, 3, 0.1, rng)
    objective = partial(trainer.objective, targets=rng.dirichlet([1] * 3, 30), weights=rng.uniform(size=30))
    assert_matches_differences(objective, rng.normal(0, 0.5, (5 * 5 + 6 * 3, 1)))


def test_svm_gradient_and_balance(rng):
    signs = one_against_rest(40, np.arange(9), np.array([0] * 5 + [1, 1, 2, 2]), 3).astype(float)
    svm, w = TransductiveSVM(rng.normal(size=(40, 4)), signs, 2.0), rng.normal(size=(4, 3))
    assert_matches_differences(partial(svm.objective, pressure=0.7), w)
    np.testing.assert_allclose(svm.outputs(w)[9:].mean(axis=0), signs[:9].mean(axis=0))


def test_alignment_slope_is_that_of_a_givens_rotation(rng):
    Z, turn = rng.normal(size=(50, 3)), np.zeros((3, 3))
    turn[0, 2], turn[2, 0] = 1e-7, -1e-7
    cost, slopes = alignment_cost(Z)
    assert (alignment_cost(Z @ expm(turn))[0] - cost) / 1e-7 == pytest.approx(slopes[0, 2], abs=1e-5)


def test_descent_finds_each_columns_minimum():
    starts = np.array([[-1.2, 2.0, 1.0], [1.0, -1.0, 1.0]])  # the last begins at the minimum
    found = ScaledConjugateGradient(starts).run(lambda w: (rosen(w), rosen_der(w)), 300)
    np.testing.assert_allclose(found, 1, atol=1e-4)
