"""A block of rows in each of the forms that models read, worked out once and only if asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.landmarks import landmark_weights
from ecb_dask.models.space import Space

T = TypeVar("T")


@dataclass
class _Once(Generic[T]):
    """A cached property with no lock.

    Python 3.11's `cached_property` has one lock for all instances, at which every thread would queue.
    """

    work: Callable[[Any], T]

    def __get__(self, instance: Any, _: type | None = None) -> T:
        value = self.work(instance)
        setattr(instance, self.work.__name__, value)
        return value


@dataclass(eq=False)
class Inputs:
    features: Matrix
    space: Space
    landmarks: Array
    smoothed: Array | None = field(default=None, init=False)  # kept by `Anchors.smooth`
    placed: Array | None = field(default=None, init=False)  # and by `Anchors.placed`

    @_Once
    def coordinates(self) -> Array:
        return self.space.coordinates(self.features)

    @_Once
    def points(self) -> Array:
        return self.space.place(self.coordinates)

    @_Once
    def among_landmarks(self) -> tuple[Matrix, Array, Array]:
        return landmark_weights(self.points, self.landmarks)

    @property
    def weights(self) -> Matrix:
        return self.among_landmarks[0]

    def subset(self, chosen: Array) -> "Inputs":
        """Return some of the rows.

        Their landmark weights are computed for all rows, whose novelty needs them.
        """
        part = Inputs(self.features[chosen], self.space, self.landmarks)
        found = tuple(values[chosen] for values in self.among_landmarks)
        vars(part).update(
            coordinates=self.coordinates[chosen], points=self.points[chosen], among_landmarks=found
        )
        part.smoothed, part.placed = (
            None if values is None else values[chosen] for values in (self.smoothed, self.placed)
        )
        return part
