"""The peak memory of `ecb fit` when a Parquet file and an .h5ad grow tenfold.

    python -m benchmarks formats [--rows 200000] [--pass-only]

The Parquet file is one row group. Beside each fit is the peak of loading the file whole with its library.
"""

import contextlib
import io
import tempfile
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from benchmarks.common import measure

WIDTH, GENES, N_LABELS = 128, 2000, 100


def made_rows(n_rows: int) -> tuple[np.ndarray, np.ndarray, list[str]]:
    X, y = np.random.default_rng(0).standard_normal((n_rows, WIDTH), "float32"), np.arange(n_rows) % 4
    X[np.arange(n_rows), y] += 6
    return X, y, [f"k{i}" for i in range(n_rows)]


def write_parquet(path: Path, n_rows: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    X, _, ids = made_rows(n_rows)
    table = pa.table({"id": ids, "vector": pa.FixedSizeListArray.from_arrays(X.ravel(), WIDTH)})
    pq.write_table(table, path, row_group_size=n_rows, use_dictionary=False)


def write_h5ad(path: Path, n_rows: int) -> None:
    import anndata
    import pandas as pd
    import scipy.sparse as sp

    X, _, ids = made_rows(n_rows)
    X = sp.csr_matrix(np.maximum(X, 0, out=X))
    X.resize(n_rows, GENES)
    anndata.AnnData(X.tocsc() if "csc" in path.name else X, pd.DataFrame(index=ids)).write_h5ad(path)


FILES = {"vectors.parquet": write_parquet, "csr.h5ad": write_h5ad, "csc.h5ad": write_h5ad}


def load_whole(path: Path) -> None:
    import anndata
    import pyarrow.parquet as pq

    pq.read_table(path) if path.suffix == ".parquet" else anndata.read_h5ad(path)


def fit(path: Path) -> None:
    from ecb_dask.cli import main

    flags = ["--labels", f"{path.parent}/labels.csv", "--out", f"{path}.run", "--workers", "0", "--quiet"]
    with contextlib.redirect_stdout(io.StringIO()):
        if main(["fit", str(path), *flags]):
            raise RuntimeError(f"the fit of {path} failed")


def one_pass(path: Path) -> None:
    from ecb_dask.blocks import Executor
    from ecb_dask.io.data.readers import open_data
    from ecb_dask.io.labels.sources import read_source

    dataset = open_data(path, scratch=f"{path}.run")
    read_source(f"{path.parent}/labels.csv", dataset, -1, None, Executor(), None)
    Executor().compute(dataset.rows.map("sum", lambda block, _: block.sum()))


def peak(work, path: Path) -> tuple[float, float]:
    """In GB and core-seconds. The kernel's own high-water mark misses no spike."""
    work(path)
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / measure.GB, time.process_time()


def results(sizes: list[int], work):
    for name, write in FILES.items():
        for n_rows in sizes:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                lines = "".join(f"k{i},{i % 4}\n" for i in range(N_LABELS))
                Path(folder, "labels.csv").write_text(f"id,label\n{lines}")
                measure.in_new_process(write, path, n_rows)
                ours, whole = (measure.in_new_process(peak, own, path) for own in (work, load_whole))
                yield name, n_rows, path.stat().st_size / measure.GB, *ours, whole[0]


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--rows", type=int, default=200_000, help="of the smaller file")
    flags.add_argument("--pass-only", action="store_true", help="find the labels and read once; fit nothing")


def run(args: Namespace) -> None:
    header = ["file", "rows", "GB on disk", "peak GB", "core-seconds", "peak GB, loaded whole"]
    measure.table(header, results([args.rows, 10 * args.rows], one_pass if args.pass_only else fit))
