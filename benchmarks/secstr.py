"""SecStr's 83,679 rows, and then with its 1,189,472 unlabelled ones, from zarr on 2 workers of 1 GB.

python benchmarks/secstr.py --data FOLDER [--splits 1] [--labels 100]
"""

from pathlib import Path

import numpy as np
from datasets import RESIDUES, widen_residues
from measure import GB, parser, table
from stores import add_work_folder, fit_store, write_labels, write_store


def main() -> None:
    flags = parser(__doc__)
    add_work_folder(flags)
    flags.add_argument("--data", type=Path, required=True)
    flags.add_argument("--splits", type=int, default=1)
    flags.add_argument("--labels", type=int, default=100, choices=[100, 1000, 10_000])
    flags.add_argument("--extra", type=int, help="take only so many of the unlabelled rows")
    args = flags.parse_args()
    with np.load(args.data / "secstr.npz") as file:
        known, splits = file["y"], file[f"labelled_{args.labels}"][: args.splits]
        symbols = np.vstack([file["symbols"], file["extra_symbols"][: args.extra]])
    truth = np.r_[known, np.full(len(symbols) - len(known), -1)]

    def make(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        return widen_residues(symbols[start:stop]), truth[start:stop]

    def lines():
        for n_rows in (len(known), len(symbols)):
            store = write_store(args.work / f"secstr-{n_rows}", (n_rows, RESIDUES * symbols.shape[1]), make)
            runs = [fit_store(write_labels(store, labelled)) for labelled in splits]
            errors = [100 * run.error for run in runs]
            cost = np.mean([run.seconds for run in runs]), max(run.peak for run in runs) / GB
            yield n_rows, *cost, sum(run.restarts for run in runs), np.mean(errors), np.round(errors, 1)

    table(["rows", "seconds", "peak GB", "restarts", "error %", "by split"], lines())


if __name__ == "__main__":
    main()
