import numpy as np
import pytest

from ecb_dask.kernels.images import cascade, ring_means, ring_offsets


def plain_mean(values, components, distances):
    means = np.zeros_like(values)
    for pixel in np.ndindex(values.shape[1:]):
        places = [
            p for p in pixel + ring_offsets(distances) if (p >= 0).all() and (p < values.shape[1:]).all()
        ]
        weights = [np.exp(-np.sum((components[:, *p] - components[:, *pixel]) ** 2)) for p in places]
        means[:, *pixel] = np.average([values[:, *p] for p in places], 0, np.nan_to_num([1, *weights[1:]]))
    return means


@pytest.mark.parametrize("shape", [(7, 9), (1, 6), (6, 1), (3, 3)])
def test_the_means_are_those_of_a_plain_loop(shape):
    values, components = np.random.default_rng(0).random((2, 3, *shape), np.float32)
    components[:, 0, 0] = np.nan
    for n_rings, mean in enumerate(ring_means(values, components, (1, 2, 4))):
        np.testing.assert_allclose(mean, plain_mean(values, components, (1, 2, 4)[:n_rings]), atol=1e-6)


def test_noise_is_smoothed_but_neither_an_edge_nor_no_data_is_crossed():
    clean = np.where(np.arange(40) < 17, 5, 10) * np.ones((1, 40, 1), np.float32)
    noisy = clean + np.random.default_rng(0).normal(0, 0.2, clean.shape).astype(np.float32)
    noisy[:, 10:14] = np.nan
    *_, smooth = cascade(noisy, (1, 2, 4, 8))
    assert np.abs(smooth - clean)[~np.isnan(noisy)].max() < 0.1
