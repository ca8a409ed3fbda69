"""Each row's batch, such as its donor, site or day."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ecb_dask.blocks.tasks import Lazy, task
from ecb_dask.kernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Batch:
    names: tuple[str, ...]  # sorted
    sizes: Array
    checksum: str
    parts: Sequence[Lazy]  # `parts[i]` has an index into `names` for each of rows `bounds[i]:bounds[i + 1]`
    bounds: Array

    def codes(self, start: int, stop: int) -> Lazy:
        """Return a task that gives the batch of each of rows `start:stop`."""
        first, last = np.searchsorted(self.bounds, start, "right") - 1, np.searchsorted(self.bounds, stop)
        skipped = int(self.bounds[first])
        return task(
            "batch", _cut, list(self.parts[int(first) : int(last)]), slice(start - skipped, stop - skipped)
        )


def _cut(parts: list[Array], rows: slice) -> Array:
    return (np.concatenate(parts) if len(parts) > 1 else parts[0])[rows]
