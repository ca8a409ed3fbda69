from dataclasses import replace

import numpy as np
import pytest

from ecb_dask.models.assessment import Assessment
from ecb_dask.models.labels import Labels
from ecb_dask.review.held_out import confusion_counts, gain_in_words, suspect_labels

JUDGED = Labels(np.arange(5), np.array([0, 0, 1, 1, 2]), np.array(["a", "b", "c"]))
HELD_OUT = np.array([[0.9, 0.1, 0], [0.4, 0.6, 0], [0.99, 0.01, 0], [0.2, 0.8, 0], [1, 0, 0]])
ASSESSMENT = Assessment(0.2, (0.1, 0.3), 0.4, {}, JUDGED, HELD_OUT, 1.0)


def test_confusion_has_given_classes_as_rows_and_leaves_out_a_lone_label():
    assert confusion_counts(ASSESSMENT).tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 0]]


def test_suspects_are_ranked_and_a_lone_label_is_none():
    assert suspect_labels(ASSESSMENT).tolist() == [2, 1]


def test_a_class_with_one_group_has_no_suspects():
    grouped = replace(JUDGED, groups=np.array([0, 1, 2, 2, 3]))
    assert suspect_labels(replace(ASSESSMENT, judged=grouped)).tolist() == [1]


@pytest.mark.parametrize(
    ("alone", "words"), [(0.4, "rows helped"), (0.25, "may have"), (0.15, "as well"), (0.05, "did better")]
)
def test_the_gain_is_claimed_only_beyond_the_interval(alone, words):
    assert words in gain_in_words(replace(ASSESSMENT, supervised_error=alone))
