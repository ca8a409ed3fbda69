import numpy as np
import pandas as pd
import scipy.sparse as sp

from ecb_dask.blocks import Executor, Rows
from ecb_dask.io.data.in_python import as_rows
from ecb_dask.review.features import telling_features


def test_a_row_is_told_by_what_is_unusual_in_it_whatever_the_units():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 3)) * [1e6, 1e-3, 1], columns=["pay", "dose", "age"])
    table = table.assign(city="Rome", same=1.0, empty=np.nan)
    table.loc[7, ["pay", "dose", "age", "city"]] = 4e6, -0.00612, np.nan, "Oslo"
    assert telling_features(as_rows(table), np.array([7]), Executor()) == [
        "city=Oslo; dose: -0.00612 (low); pay: 4000000 (high)"
    ]


def test_a_marker_gene_comes_before_a_single_count_of_a_rare_one():
    counts = np.zeros((500, 3))
    counts[:50, 0], counts[3, 1], counts[:, 2] = 9, 1, 2
    rows = Rows.from_matrix(sp.csr_array(counts), feature_names=("CD3E", "RARE", "ACTB"))
    assert telling_features(rows, np.array([3]), Executor()) == ["CD3E: 9 (high); RARE: 1 (high)"]


def test_features_with_no_names_of_their_own_are_not_shown():
    X = np.random.default_rng(0).normal(size=(50, 4))
    for data in (X, pd.DataFrame({"vector": list(X)})):
        assert telling_features(as_rows(data), np.array([3, 1]), Executor()) == ["", ""]
