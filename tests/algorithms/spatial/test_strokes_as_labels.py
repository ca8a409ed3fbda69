"""One large group among single labels, as the page's brush gives."""

import numpy as np
import pytest
import xarray as xr

from ecb_dask import ECBClassifier
from ecb_dask.algorithms.labelled import LARGE_GROUP, weights_by_group


def test_only_a_group_far_larger_than_the_others_loses_weight():
    assert weights_by_group(np.repeat([4, 7, 9], [10, 20, 50])) == pytest.approx(1)
    groups = np.append(np.arange(20), [20] * 500)
    totals = np.bincount(groups, weights_by_group(groups))
    assert (totals.sum(), totals[-1] / totals[0]) == pytest.approx((520, LARGE_GROUP))


def test_a_stroke_that_the_other_labels_contradict_leaves_the_rest_of_the_map_alone():
    truth = np.repeat([0, 1, 2], [24, 12, 12])[:, None].repeat(40, axis=1)
    values = np.array([(0.1, 0.6, 0.1), (0.1, 0.1, 0.6), (0.7, 0.4, 0.3)])[truth]
    truth[6:14, 20:34], values[6:14, 20:34] = 2, (0.25, 0.7, 0.1)  # It looks more like class 0.
    values += np.random.default_rng(0).normal(0, 0.015, values.shape)
    y, groups = np.full(truth.shape, -1), np.arange(truth.size).reshape(truth.shape)
    single = np.ix_([2, 17, 21, 26, 30, 33, 38, 41, 44], [3, 12, 30])
    y[single], y[8:11, 22:33], groups[8:11, 22:33] = truth[single], 2, truth.size

    cube = xr.DataArray(values, dims=["y", "x", "band"])
    model = ECBClassifier(random_state=0).fit(cube, y.ravel(), groups=groups.ravel())
    assert (model.transduction_ == truth.ravel()).mean() > 0.99
    assert model.error_interval_[1] < 0.5
