"""What one task does to one block of a store of vectors: check it, or write it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ecb_dask.encoders.encoder import Encoder
from ecb_dask.encoders.moved import Moved, hashes, tied_to
from ecb_dask.encoders.pictures import place_of, version_at
from ecb_dask.io.stores import ALL_CHUNKS
from ecb_dask.kernels.arrays import Array

ASIDE = "aside"  # the array that holds the earlier vectors of the blocks that are being written
NAMED_ROWS = 5
DAMAGE = RuntimeError, ValueError  # what a chunk raises that cannot be decoded


class Skipped(NamedTuple):
    """How many rows of a block got no vector, and the first few of them with their cells."""

    n_rows: int
    first: list[tuple[int, str]]

    @classmethod
    def among(cls, vectors: Array, cells: Sequence[str], first_row: int) -> "Skipped":
        rows = np.flatnonzero(np.isnan(vectors[:, 0])).tolist()
        return cls(len(rows), [(first_row + row, cells[row]) for row in rows[:NAMED_ROWS]])


class Block(NamedTuple):
    """A block that is up to date."""

    checksum: bytes  # of its vectors
    skipped: Skipped


@dataclass(frozen=True)
class BlockStore:
    """The store's arrays, and how its vectors are made. Paths of pictures start from `root`."""

    X: Any
    aside: Any
    keys: Any
    checksums: Any
    encoder: Encoder
    root: str

    @classmethod
    def of(cls, group: Any, encoder: Encoder, root: str) -> "BlockStore":
        X, aside, keys, checksums = (
            group[name].with_config(ALL_CHUNKS) for name in ("X", ASIDE, "keys", "checksums")
        )
        return cls(X, aside, keys, checksums, encoder, root)

    @property
    def step(self) -> int:
        """The rows in a block."""
        return int(self.X.chunks[0])

    def check(self, cells: list[str], start: int) -> tuple[Block | None, Moved]:
        """The block, if it holds the vectors of `cells`. Otherwise its vectors are set aside."""
        rows = slice(start, start + self.step)
        with suppress(*DAMAGE):
            if not (kept := self.checksums[start // self.step].tobytes()).strip(b"\0"):
                return None, Moved()
            vectors = self.X[rows]
            block = _block(vectors[: len(cells)], cells, start)
            if kept == self._checksum(cells, self._versions(cells)) + block.checksum:
                return block, Moved()
            self.aside[rows] = vectors
            return None, Moved(tied_to(vectors, self.keys[rows]), start + np.arange(len(vectors)))
        return None, Moved()

    def update(self, cells: list[str], start: int, moved: Moved) -> Block:
        """Write the block. Only the cells that are not among the `moved` go through the model."""
        versions, model = self._versions(cells), repr(self.encoder)
        keys = hashes(repr((model, cell, versions.get(cell))).encode() for cell in cells)
        earlier = moved.find(keys)
        new = np.flatnonzero(earlier < 0)
        vectors = np.empty((len(cells), self.encoder.n_features), np.float32)
        vectors[new] = self.encoder.encode([cells[row] for row in new], self.root)
        if len(new) < len(cells):
            vectors[earlier >= 0] = self.aside.oindex[earlier[earlier >= 0]]

        # Whole chunks are written, since a part of one would first be read, and may be damaged.
        rows, block = slice(start, min(start + self.step, self.X.shape[0])), _block(vectors, cells, start)
        spare = rows.stop - start - len(cells)
        self.X[rows] = np.pad(vectors, [(0, spare), (0, 0)], constant_values=np.nan)
        self.keys[rows] = np.pad(tied_to(vectors, keys), (0, spare))
        line = self._checksum(cells, versions) + block.checksum
        self.checksums[start // self.step] = np.frombuffer(line, np.uint8)
        return block

    def _versions(self, cells: list[str]) -> dict[str, tuple[str, ...]]:
        """What changes when each picture's file does."""
        paths = filter(None, cells) if self.encoder.kind == "image" else ()
        return {path: version_at(place_of(path, self.root)) for path in paths}

    def _checksum(self, cells: list[str], versions: dict[str, tuple[str, ...]]) -> bytes:
        """The checksum of all that a block's vectors depend on."""
        of_files = [versions[cell] for cell in cells if cell in versions]
        return hashlib.sha256(repr((self.encoder, cells, of_files)).encode()).digest()


def _block(vectors: Array, cells: list[str], start: int) -> Block:
    return Block(hashlib.sha256(vectors.tobytes()).digest(), Skipped.among(vectors, cells, start))
