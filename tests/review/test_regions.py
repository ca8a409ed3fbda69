import numpy as np
import pytest

from ecb_dask.kernels.arrays import one_hot
from ecb_dask.review.regions import unreached_regions
from ecb_dask.review.stratified import StratifiedSample


def row_of_rows(novelty, answers):
    """1,000 rows in a line, with no gap, that stand for themselves; the fit had 100 labels."""
    rows = np.arange(1000)
    points = np.c_[rows, np.zeros(1000)].astype(np.float32)
    strata, apart = np.zeros(1000, int), np.zeros(1000, bool)
    return StratifiedSample(rows, strata, points, one_hot(answers, 4), novelty, apart, np.array([1000]), 100)


def spans(sample):
    return [(region.members.min(), region.members.max() + 1) for region in unreached_regions(sample)]


def test_a_missing_class_is_named_without_the_novel_fringes_that_touch_it():
    novelty = np.repeat([0.1, 0.52, 0.9, 0.52, 0.1], [400, 70, 60, 70, 400])
    assert spans(row_of_rows(novelty, np.repeat([0, 1, 2], [470, 60, 470]))) == [(470, 530)]


@pytest.mark.parametrize(("size", "named"), [(30, [(500, 530)]), (16, [])])
def test_a_group_between_two_answers_is_named_whole_if_labels_would_hardly_have_missed_it(size, named):
    novelty = np.repeat([0.1, 0.9, 0.1], [500, size, 500 - size])
    assert spans(row_of_rows(novelty, (np.arange(1000) >= 500 + size / 2).astype(int))) == named
