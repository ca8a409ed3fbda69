import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

from ecb_dask import ConsistencyClassifier, ECBClassifier, plot
from ecb_dask.errors import InputError
from ecb_dask.plot.style import class_colours, plain_names


@pytest.fixture(scope="module")
def fitted():
    X, truth = make_blobs([120, 80, 40], n_features=4, random_state=0)
    y = np.where(np.arange(len(X)) < 30, truth, -1)
    y[np.argmax(truth == 0)] = 1
    return ECBClassifier(structure="lsc", n_estimators=3, n_clusters=3, random_state=0).fit(X, y), X, y


def drawn(function, *arguments):
    ax = Figure().subplots()
    assert function(*arguments, ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax


def test_the_map_keeps_classes_apart_and_marks_each_label(fitted):
    model, X, y = fitted
    rows, labels = drawn(plot.data_map, model, X).collections
    np.testing.assert_allclose(labels.get_facecolors()[:, :3], class_colours(3)[y[y >= 0]])
    places, codes = np.asarray(rows.get_offsets()), model.transduction_[y < 0]
    middles = np.array([places[codes == code].mean(axis=0) for code in range(3)])
    assert np.mean(np.linalg.norm(places[:, None] - middles, axis=2).argmin(axis=1) == codes) > 0.95


def test_class_sizes_are_those_of_the_transduction(fitted):
    ax = drawn(plot.class_sizes, fitted[0])
    assert [bar.get_width() for bar in ax.patches] == sorted(np.bincount(fitted[0].transduction_))[::-1]


def test_confusion_puts_a_wrong_label_on_its_given_line(fitted):
    cells = {text.get_position(): int(text.get_text()) for text in drawn(plot.confusion, fitted[0]).texts}
    assert sum(cells.values()) == 30
    assert {place: n for place, n in cells.items() if place[0] != place[1]} == {(0.5, 1.5): 1}


def test_calibration_accounts_for_every_label(fitted):
    ax = drawn(plot.calibration, fitted[0])
    sizes = [int(tick.get_text().split()[1].strip("()")) for tick in ax.get_xticklabels()]
    assert np.dot(sizes, ax.containers[0][0].get_ydata()) == pytest.approx(29)


def test_views_and_rounds_show_the_model_s_values(fitted):
    model = fitted[0]
    ax = drawn(plot.view_weights, model)
    shown = zip(ax.get_yticklabels(), ax.patches, strict=True)
    assert {name.get_text(): bar.get_width() for name, bar in shown} == model.view_weights_
    assert len(drawn(plot.rounds, model).lines[0].get_ydata()) == model.n_estimators_ == 3


def test_models_with_nothing_to_plot_are_refused(fitted):
    with pytest.raises(NotFittedError):
        plot.confusion(ECBClassifier())
    with pytest.raises(InputError, match="ConsistencyClassifier keeps no assessment"):
        plot.confusion(ConsistencyClassifier().fit(*fitted[1:]))


def test_names_on_a_crowded_map_are_whole_and_apart():
    X, truth = make_blobs(300, centers=30, random_state=0)
    names = np.array([f"card_payment_not_recognised_{code}" for code in range(30)])
    model = ConsistencyClassifier().fit(X, np.where(np.arange(300) < 150, names[truth], ""))
    texts = [text for text in drawn(plot.data_map, model, X).texts if "card" in text.get_text()]
    boxes = [text.get_window_extent() for text in texts]
    assert len(texts) >= 10
    assert {text.get_text().replace("_\n", "_") for text in texts} <= set(names)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_long_names_stay_distinct_and_control_characters_go():
    first, second, broken = plain_names([f"{'long ' * 20}A", f"{'long ' * 20}B", "a\x00\nb"])
    assert first != second
    assert len(first) < 30
    assert broken == "a b"
