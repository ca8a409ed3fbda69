import pytest

from ecb_dask.algorithms import views
from ecb_dask.review.verdict import VIEWS, in_plain_words, views_in_words


@pytest.mark.parametrize("audited", [False, True])
def test_an_interval_that_is_too_wide_is_called_so(audited):
    wide, narrow = in_plain_words(0.2, 0.01, 0.7, audited), in_plain_words(0.05, 0.03, 0.08, audited)
    assert "%" not in wide.headline
    assert "1.0% to 70.0% is too wide to use" in wide.advice
    assert ("5.0%" in narrow.headline, "up to 8.0% wrong" in narrow.advice) == (True, True)
    assert ("audit finds" in narrow.headline) == audited


def test_a_tiny_estimate_is_no_promise_of_none():
    assert in_plain_words(0.0001, 0, 0.04).headline.startswith("Under 4.0%")


def test_every_view_has_plain_words_and_idle_ones_are_dropped():
    names = {own.name for own in vars(views).values() if isinstance(own, type) and hasattr(own, "name")}
    assert {"forest", "path"} <= names <= VIEWS.keys()
    words = views_in_words({"linear": 0.001, "path": 0.3, "forest": 0.699})
    assert list(words) == ["decision trees", "thin chains of rows"]
