"""What every view takes and gives."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

from ecb_dask.algorithms.embedding.scaling import WIDE
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.ridge import Ridges, Spectrum, fit_ridges
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.labels import Labels
from ecb_dask.models.scorers import LandmarkTable, Scorer

ENOUGH_LABELS = 40
MAX_BASIS = 1500  # labels that a kernel is expanded on


def is_table(n_features: int) -> bool:
    return n_features <= WIDE


@dataclass(frozen=True)
class LabelledSet:
    """The labelled rows, in a random order. The first `n_judged` are held out in turn."""

    labels: Labels
    inputs: Inputs
    targets: Array  # one-hot
    units: Array  # labels with the same number are held out together
    folds: list[Array]  # the units of several labels
    n_judged: int
    smoothed: Matrix  # each one's landmark weights, averaged along the neighbour graph
    reference: Inputs  # a sample of all rows
    smoothed_reference: Matrix
    seed: int

    def supervised_prior(self, usually: float, on_a_table: float) -> float:
        """Tables are seldom clustered by class. On very few labels, a supervised view is mostly a guess."""
        weight = on_a_table if is_table(self.inputs.features.shape[1]) else usually
        return weight * min((self.units.max() + 1) / ENOUGH_LABELS, 1)

    def ridges(self, spectrum: Spectrum, design: Array, reference: Array) -> Ridges:
        return fit_ridges(spectrum, design, reference, self.targets, self.folds, self.n_judged)


@dataclass(frozen=True)
class Candidates:
    """A view's fits to the labels, side by side in one scorer."""

    scorer: Scorer
    held_out: Array  # judged labels × candidates × classes
    prior: float | Array  # the view's weight before any label, or one for each candidate
    least_weight: float = 0.02  # with less, the view is not worth its time on every row
    on_graph: LandmarkTable | None = None  # a better scorer, for rows that have smoothed weights


class View(Protocol):
    """One assumption about the data, with whatever it learnt without labels."""

    name: ClassVar[str]
    supervised: ClassVar[bool]  # whether it could do without the unlabelled rows

    def fit(self, given: LabelledSet) -> Candidates: ...
