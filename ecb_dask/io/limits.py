"""Limits on the size of input, far above ordinary use. Input past one is refused before any work."""

from typing import NamedTuple

from ecb_dask.errors import InputError


class Limit(NamedTuple):
    """The most of something that is accepted, and what to do about more."""

    most: int
    unit: str
    remedy: str

    def check(self, count: int, subject: str) -> None:
        if count > self.most:
            raise InputError(
                f"{subject} has {count:,} {self.unit}, and the limit is {self.most:,}; {self.remedy}."
            )


FEATURES = Limit(
    2_000_000, "features", "select or hash them, and check that rows and columns are not swapped"
)
CATEGORIES = Limit(1_000, "categories", "leave out ids, embed free text, or merge the rare ones")
CLASSES = Limit(1_000, "classes", "check that these are the labels, and not ids or measurements")
LABELS = Limit(
    5_000_000, "labels", "if a value stands for no label, name it with `unlabelled`, or give a sample"
)
TABLE_BYTES = Limit(500_000_000, "bytes", "keep only the labelled rows and the columns that are needed")


def check_shape(n_rows: int, n_features: int, subject: str) -> None:
    """Refuse data with no rows, no features or too many features."""
    if n_rows == 0 or n_features == 0:
        raise InputError(f"{subject} has {n_rows:,} rows and {n_features:,} features; it needs some of each.")
    FEATURES.check(n_features, subject)
