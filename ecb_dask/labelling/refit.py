"""What the last quick fit says of the rows and the labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ecb_dask.blocks import Executor, Rows, share, task
from ecb_dask.inference.answers import Fitted
from ecb_dask.inference.image import proba_at, surroundings_of
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.labels import Labels
from ecb_dask.models.weak import core_of
from ecb_dask.review.held_out import cautions, suspect_labels
from ecb_dask.review.regions import Region
from ecb_dask.review.stratified import StratifiedSample


@dataclass(frozen=True, eq=False)
class Refit:
    """A model that was fitted in the background, with a sample of the rows that it has answered."""

    rows: Rows  # as the model sees them
    fitted: Fitted
    labels: Labels
    sample: StratifiedSample
    unreached: list[Region]  # the regions that no label reaches
    known: dict[int, Array] = field(default_factory=dict)  # the probabilities that `proba_of` has found

    @property
    def assessment(self) -> Any:
        model: Any = self.fitted.model
        return model.assessment

    @cached_property
    def names(self) -> list[str]:
        return [as_text(name) for name in self.labels.classes.tolist()]

    @cached_property
    def named_labels(self) -> dict[int, str]:
        """The class name of each row whose label was fitted."""
        pairs = zip(self.labels.rows.tolist(), self.labels.codes.tolist(), strict=True)
        return {row: self.names[code] for row, code in pairs}

    @cached_property
    def sizes(self) -> dict[str, float]:
        """About how many rows each class has."""
        sizes = np.bincount(self.sample.proba.argmax(axis=1), self.sample.weights, len(self.names))
        sizes += np.bincount(self.labels.codes, minlength=len(self.names))
        return dict(zip(self.names, sizes.tolist(), strict=True))

    @cached_property
    def cautions(self) -> list[str]:
        return cautions(self.assessment)

    @cached_property
    def suspects(self) -> dict[int, str]:
        """The class that the other labels favour, for each label that they contradict, strongest first."""
        doubted = suspect_labels(self.assessment)
        favoured = self.assessment.held_out[doubted].argmax(axis=1)
        rows = self.assessment.judged.rows[doubted].tolist()
        return {row: self.names[code] for row, code in zip(rows, favoured, strict=True)}

    def proba_of(self, rows: Iterable[int], executor: Executor) -> Array:
        """Return the model's probabilities for any rows. Only rows not asked for before are read."""
        rows, model = list(rows), self.fitted.model
        if len(new := np.array(sorted({row for row in rows if row not in self.known}), np.int64)):
            if (surroundings := surroundings_of(model, self.rows)) is not None:
                found = proba_at(self.rows, model, surroundings, new)
            else:
                votes = self.rows.weak and self.rows.weak.take(new, self.rows.bounds)
                found = task("guess", _proba, share(model), self.rows.take("guess", new), votes)
            self.known.update(zip(new.tolist(), executor.compute([found])[0], strict=True))
        return np.array([self.known[row] for row in rows], np.float32).reshape(len(rows), len(self.names))


def _proba(model: Any, block: Matrix, votes: Matrix | None) -> Array:
    if votes is None:
        return model.predict(block).proba
    return model.revise(core_of(model).predict(block), block, 0, votes).proba
