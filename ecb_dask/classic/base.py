"""The base of the papers' other methods, which hold all rows in memory and scale them as ECB does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding, embed
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, checkpoint_key
from ecb_dask.blocks import Rows
from ecb_dask.classic.models import ClassicModel, Head
from ecb_dask.classic.pairs import require_memory
from ecb_dask.estimators.classifier import SemiSupervisedClassifier
from ecb_dask.inference.answers import Fitted
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.coverage import check_classes_remain
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.labels import Labels
from ecb_dask.models.novelty import Novelty
from ecb_dask.models.usual import UsualRows

T = TypeVar("T")

N_LANDMARKS = 200
COPIES = 24  # bytes a cell: as it was read, scaled, and in float64


@dataclass(frozen=True)
class Problem:
    """What a method solves: the scaled rows that are to be answered, and the labels among them."""

    embedding: Embedding
    inputs: Inputs
    labels: Labels
    seed: int
    stages: Stages
    key: str

    def unsupervised(self, name: str, work: Callable[..., T], *settings: Any) -> T:
        """Run a stage that needs no labels, so that a fit with other labels can reuse its result."""
        return self.stages.run(name, checkpoint_key(name, self.key, settings), work)


class InMemoryClassifier(SemiSupervisedClassifier):
    """A classifier that reads all rows at once. A subclass has `_bytes_needed` and `_solve`."""

    def _bytes_needed(self, n_rows: int, labels: Labels) -> float:
        raise NotImplementedError

    def _solve(self, problem: Problem) -> Head:
        raise NotImplementedError

    def _check_size(self, rows: Rows, labels: Labels) -> None:
        cells = 0 if rows.sparse else rows.n_rows * rows.n_features
        require_memory(
            type(self).__name__, rows.n_rows, self._bytes_needed(rows.n_rows, labels) + COPIES * cells
        )

    def _learn(self, rows: Rows, labels: Labels, stages: Stages) -> Fitted:
        seed = self._seed()
        compute = stages.executor.compute
        settings = Settings(n_landmarks=N_LANDMARKS, metric=self.metric, missing=self.missing, seed=seed)
        found = embed(stages, rows, settings)
        with stages.stage("read"):
            [raw] = compute([rows.take("read", np.arange(rows.n_rows))])
            features, answered = found.space.scaling.features(raw)
            features, labels = _answerable(features, answered, labels)
            reference = found.reference_inputs()
            novelty = Novelty.learn(
                reference, found.inputs(features[labels.rows]), UsualRows.learn(reference)
            )
        head = self._solve(Problem(found, found.inputs(features), labels, seed, stages, stages.key))
        return Fitted(ClassicModel(found.space, found.landmarks, head, novelty))


def _answerable(features: Matrix, answered: Array, labels: Labels) -> tuple[Matrix, Labels]:
    """Drop the rows that have too few cells, and renumber the labels for the rest."""
    if answered.all():
        return features, labels
    check_classes_remain(labels, answered[labels.rows])
    kept = labels.subset(answered[labels.rows])
    return features[answered], Labels(np.cumsum(answered)[kept.rows] - 1, kept.codes, kept.classes)
