"""Random draws keyed on the seed and on what they are for, never on the order of the work."""

import zlib

import numpy as np

from ecb_dask.kernels.arrays import Array


def generator(seed: int, purpose: str, *counters: int) -> np.random.Generator:
    """Return a random generator that depends only on the seed, the purpose and the counters."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *counters])


def keyed_integers(seed: int, purpose: str, keys: Array) -> Array:
    """Return a pseudo-random 63-bit integer for each key (SplitMix64's mixing)."""
    z = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z += generator(seed, purpose).integers(2**64, dtype=np.uint64)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)


def sample_members(
    seed: int, purpose: str, n_rows: int, size: int, start: int = 0, stop: int | None = None
) -> tuple[Array, Array]:
    """Draw a sample of `size` rows, and return its members in `start:stop`: their numbers and their rows.

    One row is drawn from each of `size` equal stretches, so any block finds its own members alone, and
    data sorted by class is covered evenly.
    """
    size, stop = min(size, n_rows), n_rows if stop is None else stop
    members = np.arange(start * size // n_rows, min(stop * size // n_rows + 1, size))
    rows = _drawn_rows(seed, purpose, n_rows, size, members)
    inside = (rows >= start) & (rows < stop)
    return members[inside], rows[inside]


def is_member(seed: int, purpose: str, n_rows: int, size: int, rows: Array) -> Array:
    """Return whether each of `rows` is in the sample of `sample_members`."""
    members = ((rows + 1) * size - 1) // n_rows
    return _drawn_rows(seed, purpose, n_rows, size, members) == rows


def _drawn_rows(seed: int, purpose: str, n_rows: int, size: int, members: Array) -> Array:
    low, high = members * n_rows // size, (members + 1) * n_rows // size
    return low + keyed_integers(seed, purpose, members) % (high - low)
