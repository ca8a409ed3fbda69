"""Vectors whose rows have moved, as when a picture joins a folder or a table is sorted.

A row's key is a hash of its input. It is stored combined with a hash of the row's vector, so a vector that
was damaged, or was written without its key, has a key that matches nothing.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ecb_dask.kernels.arrays import Array

MOST_MOVED = 2**22  # rows, at 16 bytes each; any others are embedded again


def hashes(values: Iterable[bytes]) -> Array:
    return np.frombuffer(b"".join(hashlib.blake2b(one, digest_size=8).digest() for one in values), "<u8")


def tied_to(vectors: Array, keys: Array) -> Array:
    """Turn keys into their stored form, or back."""
    return keys ^ hashes(vector.tobytes() for vector in vectors)


class Moved(NamedTuple):
    """The vectors that were set aside before their blocks were written again."""

    keys: Array = np.empty(0, np.uint64)
    rows: Array = np.empty(0, np.int64)  # where each was

    @classmethod
    def joined(cls, parts: list["Moved"]) -> "Moved":
        """All the parts as one, sorted by key."""
        keys, rows = (np.concatenate(field)[:MOST_MOVED] for field in zip(*parts, strict=True))
        keys, firsts = np.unique(keys, return_index=True)
        return cls(keys, rows[firsts])

    def find(self, keys: Array) -> Array:
        """The row that had each key, or -1."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.rows[places], -1)
