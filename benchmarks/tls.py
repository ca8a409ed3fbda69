"""What TLS costs the default cluster: a whole `ecb fit` with a large pool, whose workers exchange the most.

python benchmarks/tls.py [--rows 200000] [--repeats 3]
"""

import resource
import tempfile
from pathlib import Path

import numpy as np
from measure import parser, table, timed
from runs import Fit, write_inputs


def seconds(arguments: list[str], security: bool, folder: Path) -> tuple[float, float]:
    """On the clock, and of CPU time in the command and its workers."""
    (folder / "cluster.yaml").write_text(f"{{type: local, n_workers: 2, security: {security}}}")
    flags = ["--set", "pool_size=None", "--cluster", str(folder / "cluster.yaml")]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = timed(lambda: Fit([*arguments, *flags], Path(tempfile.mkdtemp(dir=folder))).finish())
    return run.seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--rows", type=int, default=200_000)
    flags.add_argument("--repeats", type=int, default=3)
    args = flags.parse_args()
    with tempfile.TemporaryDirectory() as name:
        arguments = write_inputs(Path(name), args.rows, 16)
        turns = [[seconds(arguments, tls, Path(name)) for tls in (False, True)] for _ in range(args.repeats)]
    plain, tls = np.min(turns, axis=0)
    table(["seconds", "plain", "TLS", "ratio"], zip(["clock", "CPU"], plain, tls, tls / plain, strict=True))


if __name__ == "__main__":
    main()
