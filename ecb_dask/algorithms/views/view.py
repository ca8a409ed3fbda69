"""What every view declares and gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.scorers import LandmarkTable, Scorer

MAX_BASIS = 1500  # labels that a kernel is expanded on, since its cost is cubic in them

Edges = Literal["broad", "narrow"]


@dataclass(frozen=True)
class Candidates:
    """A view's fits to the labels, side by side in one scorer."""

    scorer: Scorer
    held_out: Array  # judged labels × candidates × classes
    priors: Array  # of each candidate, against the view's own
    on_graph: LandmarkTable | None = None  # a better scorer, for rows of the pool

    def scores(self, inputs: Inputs, smoothed: Matrix) -> Array:
        """Score rows of the pool as the held-out labels were scored: on the graph, if the view has one."""
        return self.scorer.scores(inputs) if self.on_graph is None else self.on_graph.outputs(smoothed)


class View(ABC):
    """One assumption about the data, with whatever it learnt without labels."""

    name: ClassVar[str]
    supervised: ClassVar[bool] = False  # whether it could do without the unlabelled rows
    edges: ClassVar[Edges | None] = None  # of the graph that it rests on, which propagation then follows
    adapts: ClassVar[bool] = False  # to rows unlike the labels, by a model of the rows themselves
    slow: ClassVar[bool] = False  # to apply, so that it needs more weight to be kept

    def prior(self, given: LabelledSet) -> float:
        """Return the view's weight before any label is held out. The usual one is 1, given enough labels."""
        return given.sufficiency

    @abstractmethod
    def fit(self, given: LabelledSet) -> Candidates: ...
