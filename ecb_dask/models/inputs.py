"""A block of rows in each of the forms that models read, worked out once and only if asked for."""

from dataclasses import dataclass
from functools import cached_property

from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.landmarks import landmark_weights
from ecb_dask.models.space import Space


@dataclass(eq=False)
class Inputs:
    features: Matrix
    space: Space
    landmarks: Array

    @cached_property
    def coordinates(self) -> Array:
        return self.space.coordinates(self.features)

    @cached_property
    def points(self) -> Array:
        return self.space.place(self.coordinates)

    @cached_property
    def among_landmarks(self) -> tuple[Matrix, Array, Array]:
        return landmark_weights(self.points, self.landmarks)

    @property
    def weights(self) -> Matrix:
        return self.among_landmarks[0]
