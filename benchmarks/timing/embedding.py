"""Embedding's throughput, against sentence-transformers' own on the same cores.

python -m benchmarks embedding [--texts 8192] [--pictures 256]

Every contender has its model loaded before the clock starts. The library gets all the rows in one call. On a
busy machine, only the ratios by CPU time mean anything.
"""

import tempfile
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import simple_icd_10_cm as icd
from PIL import Image
from sentence_transformers import SentenceTransformer
from sklearn.datasets import load_sample_image

from benchmarks.common.measure import table, timed
from ecb_dask.blocks import Executor
from ecb_dask.cluster.connection import connect
from ecb_dask.encoders.encoder import Encoder
from ecb_dask.encoders.store import embed_column
from ecb_dask.io.data.columns import ArrayColumn


def texts(count: int) -> list[str]:
    """Descriptions of diagnoses."""
    codes = np.random.default_rng(0).choice(icd.get_all_codes(), count)
    return [icd.get_description(code) for code in codes]


def pictures(count: int, folder: Path) -> list[str]:
    """Parts of a photo, as JPEG files."""
    photo, paths = load_sample_image("china.jpg"), [f"{folder}/{i}.jpg" for i in range(count)]
    for path, (top, left) in zip(paths, np.random.default_rng(0).integers(120, size=(count, 2)), strict=True):
        Image.fromarray(photo[top : top + 300, left : left + 400]).save(path)
    return paths


def compare(cells: list[str], folder: Path, client) -> list:
    encoder, column = Encoder.choose(cells), ArrayColumn("cell", np.array(cells, object))
    library = SentenceTransformer(encoder.model, device="cpu")
    library.encode(cells[:8])
    client.run(encoder.encode, cells[:8])
    own = timed(library.encode, cells, normalize_embeddings=True)
    row = [encoder.kind, len(cells), len(cells) / own.seconds]
    for executor in Executor(), Executor(client):
        before = sum(client.run(time.process_time).values())
        ours = timed(embed_column, column, tempfile.mkdtemp(dir=folder), executor, encoder)
        on_workers = sum(client.run(time.process_time).values()) - before if executor.client else 0
        row += [own.seconds / ours.seconds, own.core_seconds / (ours.core_seconds + on_workers)]
    return row


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--texts", type=int, default=8192)
    flags.add_argument("--pictures", type=int, default=256)


def run(args: Namespace) -> None:
    with tempfile.TemporaryDirectory() as name, connect() as client:
        inputs = texts(args.texts), pictures(args.pictures, Path(name))
        ratios = [
            f"{where} ÷ library, by {how}" for where in ("threads", "workers") for how in ("clock", "CPU")
        ]
        table(
            ["input", "rows", "library, rows/s", *ratios],
            (compare(own, Path(name), client) for own in inputs),
        )
