"""The given labels, as rows and classes."""

from ecb_dask.kernels.arrays import Array
from ecb_dask.models.stored import stored


@stored("labels")
class Labels:
    rows: Array  # int64, increasing
    codes: Array  # int32, an index into `classes` for each row
    classes: Array  # the user's own numbers or strings, sorted
    groups: Array | None = None  # int32; labels that share one are held out together; below 0 for none

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def tell_shares(self) -> bool:
        """Whether there are enough labels to estimate the classes' shares, which propagation keeps fixed."""
        return len(self.rows) >= 2 * self.n_classes

    def subset(self, chosen: Array) -> "Labels":
        groups = None if self.groups is None else self.groups[chosen]
        return Labels(self.rows[chosen], self.codes[chosen], self.classes, groups)
