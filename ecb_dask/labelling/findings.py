"""What the last refit says of the rows and the labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ecb_dask.inference.answers import Fitted
from ecb_dask.io.values import as_text
from ecb_dask.models.labels import Labels
from ecb_dask.review.held_out import NO_ESTIMATE, cautions, has_estimate, suspect_labels
from ecb_dask.review.regions import unreached_regions
from ecb_dask.review.stratified import StratifiedSample
from ecb_dask.workflow.record.record import Record


@dataclass(frozen=True)
class Findings:
    fitted: Fitted
    labels: Labels
    sample: StratifiedSample
    assessment: Any
    unreached: list[int]  # the sizes of the groups that no label reaches
    palette: list[str]  # the run's colour for each of the classes

    @classmethod
    def of(cls, fitted: Fitted, labels: Labels, sample: StratifiedSample, record: Record) -> "Findings":
        model: Any = fitted.model
        unreached = [own.size for own in unreached_regions(sample)]
        palette = [own.colour for own in record.legend(labels.classes.tolist())]
        return cls(fitted, labels, sample, model.assessment, unreached, palette)

    @property
    def no_estimate(self) -> str | None:
        """Why the error is unknown, if it is."""
        return None if has_estimate(self.assessment) else NO_ESTIMATE

    @cached_property
    def names(self) -> list[str]:
        return [as_text(name) for name in self.labels.classes.tolist()]

    @cached_property
    def colours(self) -> dict[str, str]:
        return dict(zip(self.names, self.palette, strict=True))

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
        """The rows whose label the others contradict, most strongly first, and the class that they favour."""
        doubted = suspect_labels(self.assessment)
        favoured = self.assessment.held_out[doubted].argmax(axis=1)
        rows = self.assessment.judged.rows[doubted].tolist()
        return {row: self.names[code] for row, code in zip(rows, favoured, strict=True)}

    def chances(self, row: int) -> dict[str, float]:
        """For a labelled row, they are from the other labels. Empty for a row that the refit did not see."""
        sources = (
            (self.assessment.judged.rows, self.assessment.held_out),
            (self.sample.rows, self.sample.proba),
        )
        for rows, proba in sources:
            if len(places := np.flatnonzero(rows == row)):
                return dict(zip(self.names, proba[places[0]].tolist(), strict=True))
        return {}
