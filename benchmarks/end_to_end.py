"""`ecb fit --workers 2` from zarr and a table of 100 labels to predictions.zarr, with both structures.

python benchmarks/end_to_end.py --data FOLDER
"""

from pathlib import Path

from datasets import load
from measure import GB, parser, table
from stores import add_work_folder, fit_store, rings_store, write_labels, write_store


def stored(folder: Path, work: Path, name: str) -> Path:
    data = load(folder, name)
    store = write_store(
        work / name, data.X.shape, lambda start, stop: (data.X[start:stop], data.y[start:stop])
    )
    return write_labels(store, data.splits[100][0])


def main() -> None:
    flags = parser(__doc__)
    add_work_folder(flags)
    flags.add_argument("--data", type=Path, required=True)
    args = flags.parse_args()
    cases = [(name, stored(args.data, args.work, name), []) for name in ("shuttle", "mnist", "secstr")]
    cases.append(("rings, `pool_size=None`", rings_store(args.work, 1_000_000), ["pool_size=None"]))

    def lines():
        for name, store, settings in cases:
            for structure in ("lsc", "auto"):
                run = fit_store(store, settings=[f"structure={structure}", *settings])
                yield name, run.rows, structure, 100 * run.error, run.peak / GB, run.restarts

    table(["data", "rows", "structure", "error %", "peak GB", "restarts"], lines())


if __name__ == "__main__":
    main()
