"""How far a row is from anything that a label reaches; and a new row, from the fitted ones."""

import numpy as np

from ecb_dask.kernels.arrays import Array, distinct_rows, squared_norms
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.graphs import widest_gaps
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.stored import stored
from ecb_dask.models.usual import UsualRows

SURE, UNSURE = 0.3, 0.7  # a new row loses its confidence between these; 1 usual row in 12 passes the first


def _rising(ratio: Array) -> Array:
    """Turn a squared distance over its usual limit into a novelty: 0.1 at 1, 0.5 at 3 and 0.9 at 9."""
    return 1 - 1 / (1 + np.minimum(ratio, 1e12) ** 2 / 9)


def _distances(inputs: Inputs, to_landmark: Array) -> Array:
    """Return each row's squared distances to a landmark, to the data's mean and to the axes' span."""
    lengths = inputs.space.squared_lengths(inputs.features)
    return np.stack([to_landmark, lengths, np.maximum(lengths - squared_norms(inputs.coordinates), 0)])


def of_new_rows(unreached: Array, unusual: Array) -> Array:
    """Return the novelty of new rows: the larger of `Novelty.of` and `UsualRows.novelty`.

    The first has its odds squared. Its verdict stays, but where it is slight it does not hide the second.
    """
    return np.maximum(unreached**2 / (unreached**2 + (1 - unreached) ** 2), unusual)


def doubt_for(unusual: Array) -> Array:
    """Return the share of a new row's probability that is spread evenly, for its `UsualRows.novelty`.

    It is in whole percent, so that rounding, which depends on a row's place in its block, changes nothing.
    """
    return np.clip((unusual - SURE) / (UNSURE - SURE), 0, 0.99).round(2)


@stored("novelty")
class Novelty:
    limits: Array  # what 99% of rows stay within, for each of the three distances
    unreached: Array  # for each landmark, from 0 to 1: how wide a gap parts it from every label
    label_distances: Array | None = None  # for each landmark; 1 is the most that a labelled class shows
    usual: UsualRows | None = None

    @classmethod
    def learn(
        cls,
        sample: Inputs,
        labelled: Inputs,
        usual_rows: UsualRows | None,
        label_distances: Array | None = None,
    ) -> "Novelty":
        sample = Inputs(sample.features[distinct_rows(sample.features)[0]], sample.space, sample.landmarks)
        # Landmarks were fitted to the sample, so its second nearest is more like a new row's nearest.
        d2 = nearest(sample.points, sample.landmarks, min(2, len(sample.landmarks)))[1][:, -1]
        limits = np.quantile(_distances(sample, d2), 0.99, axis=1)
        # With few rows or features, the axes span the sample and leave only rounding.
        limits = np.maximum(limits, [1e-4 * squared_norms(sample.points).mean(), 0, 0.05 * limits[1]]) + 1e-12
        gaps, hops = widest_gaps(sample.landmarks, labelled.among_landmarks[1])
        usual = max(np.quantile(hops, 0.9, method="lower") ** 2, limits[0])
        unreached = _rising(gaps**2 / usual).astype(np.float32)
        return cls(limits.astype(np.float32), unreached, label_distances, usual_rows)

    def of(self, inputs: Inputs) -> Array:
        """Return the novelty of fitted rows."""
        if self.label_distances is None:
            return self.by_gaps(inputs)
        return np.maximum(self.by_gaps(inputs), _rising(3 * (inputs.weights @ self.label_distances) ** 2))

    def by_gaps(self, inputs: Inputs) -> Array:
        """Return the novelty that comes from empty space between a row and the data or the labels."""
        _, landmark, d2 = inputs.among_landmarks
        outlying = _rising((_distances(inputs, d2) / self.limits[:, None].astype(np.float64)).max(axis=0))
        return (1 - (1 - outlying) * (1 - self.unreached[landmark])).astype(np.float32)
