"""The flat map's parts: its layout, its colours, and what a lasso finds."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_blobs
from sklearn.neighbors import KNeighborsClassifier

from ecb_dask.blocks import Executor, Rows
from ecb_dask.labelling.maps import layout
from ecb_dask.labelling.maps.colouring import of_cells, of_numbers
from ecb_dask.labelling.maps.features import Features
from ecb_dask.labelling.maps.lasso import MAX_LABELS, describe
from ecb_dask.labelling.maps.subsets import Sample

POINTS, KINDS = make_blobs(3000, 8, centers=3, random_state=0)
POINTS, ROWS = POINTS.astype(np.float32), np.arange(3000)


def features_of(X, are_genes):
    columns = {f"f{i}": i for i in range(X.shape[1])}
    return Features.read(Rows.from_matrix(X), columns, Sample(np.arange(X.shape[0])), are_genes, Executor())


def test_a_sloppy_lasso_gives_a_few_labels_and_none_to_its_strays():
    inside = (KINDS == 0) | (ROWS % 10 == 0)  # a sixth of it is of other kinds
    found = describe(ROWS, inside, POINTS, None, {}, {}, {})
    assert len(set(found.rows)) == MAX_LABELS
    assert set(KINDS[found.rows + found.examples]) == {0}


def test_a_lasso_replaces_earlier_lassos_but_keeps_other_labels():
    inside = KINDS == 0
    first = describe(ROWS, inside, POINTS, None, {}, {}, {}).rows
    by_key, lassoed = first[:5], first[5:]
    again = describe(
        ROWS, inside, POINTS, None, {}, dict.fromkeys(first, "a"), dict.fromkeys(lassoed, "lasso 1")
    )
    assert set(lassoed) <= set(again.rows)
    assert not set(by_key) & set(again.rows)
    assert len(again.rows) == MAX_LABELS
    assert "5 of them" in list(again.facts)[-1]


def test_equal_rows_and_rows_with_no_answer_can_be_lassoed():
    points = np.zeros((50, 3), np.float32)
    points[:10] = np.nan
    [row] = describe(ROWS[:50], ROWS[:50] < 40, points, None, {}, {}, {}).rows
    assert 10 <= row < 40


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_marker_genes_come_with_the_values_that_scanpy_would_show(form):
    rates = np.full((3000, 40), 0.1)
    rates[KINDS == 1, 7] = 6
    counts = np.random.default_rng(0).poisson(rates).astype(np.float32)
    logged = np.log1p(1e4 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    features, inside = features_of(form(counts), are_genes=True), KINDS == 1
    np.testing.assert_allclose(features.values("f7"), logged[:, 7], rtol=1e-5)
    name, *figures = features.markers(inside)[0]
    sides = logged[inside, 7], logged[~inside, 7]
    assert name == "f7"
    assert figures == pytest.approx([*map(np.mean, sides), *((own > 0).mean() for own in sides)], rel=1e-4)


def test_a_tables_feature_marks_a_group_by_being_low_too_whatever_its_unit_and_gaps():
    X = np.random.default_rng(0).normal(size=(3000, 3)) * [1000, 1, 1] + [0, 0, 50]
    X[KINDS == 1, 2] -= 5
    X[::3, 2] = np.nan
    best = features_of(X, are_genes=False).markers(KINDS == 1)[0]
    assert (best.name, round(best.mean), round(best.mean_elsewhere)) == ("f2", 45, 50)


def test_rows_beyond_the_anchors_are_placed_among_their_own_kind(monkeypatch):
    monkeypatch.setattr(layout, "ANCHORS", 150)
    points = np.vstack([POINTS, np.full((1, 8), np.nan, np.float32)])
    places = layout.flat_map(points)[1](points)
    assert np.isnan(places[-1]).all()
    assert KNeighborsClassifier().fit(places[:100], KINDS[:100]).score(places[:-1], KINDS) == 1


@pytest.mark.parametrize("points", [POINTS[:, :1], POINTS[:4], np.ones((30, 5), np.float32)])
def test_any_data_has_a_map(points):
    places = layout.flat_map(points)[1](points)
    assert places.shape == (len(points), 2)
    assert np.isfinite(places).all()


def test_a_columns_text_stays_text_and_its_empty_cells_have_no_colour():
    found = of_cells(np.ma.array(["<b>x</b>", "y", "y", ""], mask=[0, 0, 0, 1], dtype=object))
    assert "<b>" not in found.legend
    assert (found.names, found.rgba[:, 3].tolist()) == (["y", "<b>x</b>"], [255, 255, 255, 0])


def test_few_whole_numbers_are_categories_and_other_numbers_are_graded():
    assert of_cells(np.ma.array([3, 3, 1, 0], mask=[0, 0, 0, 1])).names == ["3", "1"]
    assert not of_cells(np.arange(100)).names
    assert not of_cells(np.array(["0.5", "1.5"], object)).names


def test_a_rare_gene_still_shows():
    rgba = of_numbers(np.append(np.zeros(999), 3)).rgba
    assert rgba[0].tolist() != rgba[-1].tolist()
