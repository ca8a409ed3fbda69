"""Large image sets: the originals, and then copies of them that are turned, sheared and shifted a little.

The idea is that of MNIST8M (Loosli, Canu and Bottou 2007).
"""

from pathlib import Path

import numpy as np
import zarr

from benchmarks.common.datasets import Data

SIDE = 28
WARPS_A_COPY = 200
CHUNK_ROWS = 10_000


def warped(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All by one random affine map, with bilinear interpolation and a blank surround."""
    angle = rng.uniform(-0.2, 0.2)
    cos, sin = np.cos(angle), np.sin(angle)
    matrix = rng.uniform(-0.08, 0.08, (2, 2)) + np.array([[cos, -sin], [sin, cos]])
    from_centre = np.column_stack(np.divmod(np.arange(SIDE**2), SIDE)) - (SIDE - 1) / 2
    places = from_centre @ matrix + (SIDE - 1) / 2 + rng.uniform(-1, 1, 2)

    framed = np.pad(images.T.reshape(SIDE, SIDE, -1), ((1, 2), (1, 2), (0, 0)))
    whole, fraction = np.divmod(np.clip(places + 1, 0, SIDE + 1), 1)
    (y, x), (down, right) = whole.astype(int).T, fraction.astype(np.float32).T[:, :, None]
    upper, lower = ((1 - right) * framed[line, x] + right * framed[line, x + 1] for line in (y, y + 1))
    return ((1 - down) * upper + down * lower).T


def warped_store(folder: Path, data: Data, copies: int) -> Path:
    """Only the originals have a class in truth.zarr, so only they are scored."""
    if (folder / "complete").exists():
        return folder
    images, rng = (data.X * 255).round().astype(np.uint8), np.random.default_rng(0)
    n = len(images)
    X = zarr.create_array(folder / "X.zarr", data=images, chunks=(CHUNK_ROWS, SIDE**2), overwrite=True)
    for _ in range(copies - 1):
        copy = np.empty_like(images)
        for rows in np.array_split(rng.permutation(n), WARPS_A_COPY):
            copy[rows] = warped(images[rows], rng).round()
        X.append(copy)
    truth = np.r_[data.y, np.full(n * (copies - 1), -1)].astype(np.int8)
    zarr.create_array(folder / "truth.zarr", data=truth, overwrite=True)
    (folder / "complete").touch()
    return folder
