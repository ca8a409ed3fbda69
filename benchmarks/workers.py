"""One worker against two, of one thread each, on the rings.

python benchmarks/workers.py [--rows 5000000]
"""

from measure import parser, table
from stores import add_work_folder, fit_store, rings_store


def main() -> None:
    flags = parser(__doc__)
    add_work_folder(flags)
    flags.add_argument("--rows", type=int, default=5_000_000)
    args = flags.parse_args()
    store = rings_store(args.work, args.rows)
    one, two = (
        {**run.stages, "all but start-up": run.fit_seconds} for run in (fit_store(store, n) for n in (1, 2))
    )
    table(
        ["seconds", "1 worker", "2 workers", "speed-up"], [(s, one[s], two[s], one[s] / two[s]) for s in one]
    )


if __name__ == "__main__":
    main()
