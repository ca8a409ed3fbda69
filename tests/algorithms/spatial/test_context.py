import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

from ecb_dask.algorithms.spatial.components import learn_components
from ecb_dask.algorithms.spatial.context import fit_context
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.models.labels import Labels


def test_held_out_scores_are_those_of_a_fit_without_the_group():
    rng = np.random.default_rng(0)
    around, codes = rng.normal(size=(24, 5, 6)).astype(np.float32), np.arange(24) % 3
    labels = Labels(np.arange(24), codes, np.arange(3), groups=rng.integers(9, size=24))
    fit = fit_context(around, labels, around[:, 1], np.arange(6).reshape(2, 3), rng)

    points = (around * fit.scales).astype(np.float64)
    values, vectors = np.linalg.eigh(rbf_kernel(points[:, 0], gamma=1))
    design = (
        rbf_kernel(points.reshape(-1, 6), points[:, 0], gamma=1).reshape(24, 5, -1) @ vectors / values**0.5
    )
    for penalty, held_out in zip(TUNING.context_penalties, fit.held_out, strict=True):
        for group in set(labels.groups):
            out = labels.groups == group
            ridge = Ridge(penalty * design[:, 0].var(axis=0).sum()).fit(
                design[~out, 0], np.eye(3)[codes[~out]]
            )
            expected = ridge.predict(design[out].reshape(-1, 24))
            np.testing.assert_allclose(held_out[out].reshape(-1, 3), expected, atol=2e-3)


def test_the_first_component_is_what_neighbours_share_however_faint():
    rng = np.random.default_rng(0)
    shared, noise = rng.normal(size=(2000, 1)), rng.normal(size=(3, 2000, 2))
    pairs = np.dstack(
        [shared + 30 * noise[0], 30 * noise[0] + 0.1 * noise[1], 1e4 * noise[2], 0 * noise[2] + 7]
    )
    first = learn_components(pairs, imputed=False).of(pairs[:, 0])[:, 0]
    assert abs(np.corrcoef(first, shared[:, 0])[0, 1]) > 0.99
