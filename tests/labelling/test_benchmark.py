"""The page's benchmark runs, at a tiny size."""

import re

import numpy as np
import pytest

from benchmarks.__main__ import main

pytestmark = pytest.mark.slow


def test_labels_are_timed_on_their_way_to_the_map(make, capsys):
    pytest.importorskip("playwright")
    data, truth = make("cube")
    np.save("truth.npy", truth)
    main(["label-page", "follow", data[0], "truth.npy", "--labels", "2"])
    to_row, to_map = map(float, re.findall(r"median, s \| ([\d.]+)", capsys.readouterr().out))
    assert 0 < to_row <= to_map
