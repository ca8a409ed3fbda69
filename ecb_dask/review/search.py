"""Find more rows like those of one class, from its labels alone."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import SVC

from ecb_dask.algorithms.embedding.landmarks import Embedding, embed
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.weak.student import with_more_axes
from ecb_dask.blocks import Executor, Rows, share, task, tree_reduce
from ecb_dask.errors import InputError
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.labels.classes import factorize
from ecb_dask.io.values import some, spelling_key
from ecb_dask.kernels.arrays import Array, Matrix, stack_rows
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.rbf import design_matrix
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import Prediction
from ecb_dask.models.scorers import RBFNetwork
from ecb_dask.models.space import Space

BACKGROUND_ROWS = 1500  # random ones, which stand for the other classes
MOST_EXAMPLES = 1000  # of the class, and as many of the others
KNOWN_NEGATIVE = 10  # a row that is labelled as another class counts as so many random ones
SOFTNESS = 0.3  # the machine's C: some of the random rows are of the class, so its margin must give way


def code_of(like: Any, classes: Array) -> int:
    """Return the position of the class `like` among the classes, in any spelling, or refuse it."""
    keys = list(map(spelling_key, classes))
    if spelling_key(like) not in keys:
        raise InputError(
            f"like is {like!r}, but the classes are {some(classes, 12) or 'none'}; name one of them."
        )
    return keys.index(spelling_key(like))


def like_or_not(rows: Array, values: Array, like: Any) -> Labels:
    """Turn labels into two classes: `like`, and all the others. There may be no other."""
    codes, spellings = factorize(values)
    code_of(like, spellings)
    is_other = np.array([spelling_key(name) != spelling_key(like) for name in spellings])[codes]
    return Labels(rows, is_other.astype(np.int32), np.array([like, None], object))


def find_like(
    rows: Rows, labels: Labels, like: Any, n: int, executor: Executor, settings: Settings, model: Any = None
) -> Array:
    """Return the `n` unlabelled rows that are most like those labelled `like`, best first.

    A support vector machine separates the labelled ones from random rows. If none of these rows has that
    label, as with new rows or a class that has only a name, the fitted `model`'s probabilities rank them.
    """
    code, labelled = code_of(like, labels.classes), share(labels.rows)
    if (labels.codes == code).any():
        rng = generator(settings.seed, "search")
        sides = (np.flatnonzero(labels.codes == code), np.flatnonzero(labels.codes != code))
        chosen = labels.subset(
            np.sort(np.concatenate([rng.permutation(side)[:MOST_EXAMPLES] for side in sides]))
        )
        embedding = embed(Stages(executor), rows, replace(settings, n_landmarks=2))
        raw, is_like = rows.take("labelled-rows", chosen.rows), chosen.codes == code
        machine = task("search", _train, raw, is_like, embedding, labelled, settings.seed)
        parts = rows.map("search", _rank_by_svm, machine, labelled, n)
    else:
        blocks = zip(predict_blocks(rows, model), rows.bounds.tolist(), strict=False)
        parts = [task("search", _rank_by_model, *block, code, labelled, n) for block in blocks]
    [(found, _)] = executor.compute([tree_reduce("search", partial(_best, n), parts)], watch=parts)
    return found


def _train(
    raw: Matrix, is_like: Array, embedding: Embedding, labelled: Array, seed: int
) -> tuple[Space, RBFNetwork, Array]:
    """Train the SVM, and return its space, its network, and each support vector's row number.

    The number is -1 for a labelled row.
    """
    space = replace(with_more_axes(embedding.space, embedding.features, seed), angular=embedding.directional)
    features, answered = space.scaling.features(raw)
    if not is_like[answered].any():
        raise InputError(
            'No labelled row of that class has cells enough; label others, or set missing="impute".'
        )
    random = np.flatnonzero(~np.isin(embedding.rows, labelled))[:BACKGROUND_ROWS]
    points = space.place(space.coordinates(stack_rows([features[answered], embedding.features[random]])))
    numbers = np.append(np.full(answered.sum(), -1), embedding.rows[random])
    positive = np.append(is_like[answered], np.zeros(len(random), bool))
    weights = np.where(
        positive, 1 / positive.sum(), np.where(numbers < 0, KNOWN_NEGATIVE, 1) / max((~positive).sum(), 1)
    )
    gammas = np.full(len(points), 1 / (points.var(axis=0).sum() + 1e-12), np.float32)
    kept, duals = np.arange(len(points)), weights[:, None]
    if not positive.all():
        kernel = design_matrix(points, points, gammas)
        machine = SVC(C=SOFTNESS * len(points) / 2, kernel="precomputed").fit(kernel, positive, weights)
        kept, duals = machine.support_, machine.dual_coef_.T
    network = RBFNetwork(
        "points", points[kept], gammas[kept], duals.astype(np.float32), np.zeros(1, np.float32)
    )
    return space, network, numbers[kept]


def _rank_by_svm(
    block: Matrix, start: int, machine: tuple[Space, RBFNetwork, Array], labelled: Array, n: int
) -> tuple[Array, Array]:
    space, network, numbers = machine
    features, answered = space.scaling.features(block, start)
    scores = network.outputs(space.place(space.coordinates(features)))[:, 0]
    # A random row was only assumed not to be of the class, so it has no say in its own score.
    in_block = (numbers >= start) & (numbers < start + len(scores))
    scores[numbers[in_block] - start] -= network.weights[in_block, 0]
    return _candidates(np.where(answered, scores, np.nan), start, labelled, n)


def _rank_by_model(
    prediction: Prediction, start: int, code: int, labelled: Array, n: int
) -> tuple[Array, Array]:
    return _candidates(prediction.proba[:, code], start, labelled, n)


def _candidates(scores: Array, start: int, labelled: Array, n: int) -> tuple[Array, Array]:
    rows = start + np.arange(len(scores))
    free = ~np.isnan(scores) & ~np.isin(rows, labelled)
    return _best(n, [(rows[free], scores[free])])


def _best(n: int, parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    rows, scores = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(-scores, kind="stable")[:n]
    return rows[order], scores[order]
