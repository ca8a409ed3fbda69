from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ecb_dask.blocks import Executor, share
from ecb_dask.errors import InputError
from ecb_dask.models.labels import Labels
from ecb_dask.review.audit.audits import draw_audit
from ecb_dask.review.audit.design import Design
from ecb_dask.review.audit.population import Answers, Population, Result
from ecb_dask.review.audit.tags import read_tags


def result_of(codes, confidence, bounds, fitted=(0, 1)):
    labels = Labels(np.array(fitted), np.zeros(len(fitted), int), np.arange(6))
    parts = [share(Answers.of(a, codes[a:b], confidence[a:b], labels.rows)) for a, b in pairwise(bounds)]
    return Result(parts, np.array(bounds), labels, Executor(n_jobs=1))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 400), st.integers(1, 60), st.integers(1, 500), st.integers(1, 50))
def test_the_weights_stand_for_every_row_once(n_rows, n_classes, n, n_levels):
    rng = np.random.default_rng(n_rows)
    codes = (n_classes * rng.random(n_rows) ** 3).astype(int)
    answers = Answers.of(0, codes, rng.integers(1, n_levels + 1, n_rows) / n_levels, np.empty(0, int))
    sample = Design.plan(Population.of(answers, n_classes), n, stratified=True).sample(answers, 0)
    assert len(set(sample.answers.rows)) == len(sample.weights) == min(n, n_rows)
    assert sample.weights.sum() == pytest.approx(n_rows)
    assert sample.weights.min() >= 1


def test_rows_are_drawn_as_often_as_their_weights_say_and_rare_answers_more(world):
    stood_for, n_rare = np.zeros(6000), []
    for sample in world.samples(200):
        stood_for[sample.answers.rows] += sample.weights / 200
        n_rare.append(np.sum(sample.answers.codes == 4))
    assert stood_for.reshape(10, -1).mean(axis=1) == pytest.approx(1, abs=0.05)
    assert min(n_rare) >= 4 * 300 * world.SHARES[4]


def test_the_draw_ignores_chunks_and_skips_fitted_and_unanswered_rows(world):
    codes, fitted = np.where(np.arange(6000) % 3 == 1, -1, world.codes), range(0, 6000, 3)
    bounds = [0, 6000], [0, 1, *range(500, 6001, 500)]
    whole, cut = (draw_audit(result_of(codes, world.confidence, own, fitted), 300, True, 0) for own in bounds)
    assert whole[1] == cut[1]
    assert set(whole[0] % 3) == {2}


def test_neither_the_order_nor_the_tags_tell_the_answers(world):
    result, places = result_of(world.codes, world.confidence, [0, 6000]), []
    for seed in range(30):
        rows, tags = draw_audit(result, 300, True, seed)
        assert len({tag[-8:] for tag in tags}) == 300
        by_tag = rows[np.argsort(tags)]
        places.append([np.flatnonzero(world.codes[own] == 4).mean() for own in (rows, by_tag)])
    assert np.mean(places, axis=0) == pytest.approx(150, abs=20)


def test_a_second_audit_does_not_take_the_rows_that_were_next_in_line(world):
    def drawn(n, fitted):
        return set(draw_audit(result_of(world.codes, world.confidence, [0, 6000], fitted), n, False, 0)[0])

    assert len(drawn(600, (0, 1)) & drawn(300, sorted({0, 1} | drawn(300, (0, 1))))) < 50


def test_tables_of_format_1_are_still_drawn_and_read_alike():
    rows = np.arange(1000)
    result = result_of(rows**2 % 7 % 6, (rows * 37 % 101 + 20) / np.float32(120), [0, 1000])
    drawn, tags = draw_audit(result, 40, True, 3)
    assert (drawn[:4].tolist(), int(drawn.sum()), tags[0]) == (
        [632, 175, 708, 280],
        20508,
        "v1-s40-3-4ad1307d-8c08384e47a1",
    )
    assert read_tags(tags, drawn, "t.csv")[1].sum() == pytest.approx(998)
    for changed, message in (("v2" + tags[0][2:], "later ecb-dask"), (tags[0][:-1], "has been changed")):
        with pytest.raises(InputError, match=message):
            read_tags([changed], drawn[:1], "t.csv")
