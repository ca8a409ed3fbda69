"""Stop a run at 90% of its work with SIGTERM, and time the resume against an unbroken run.

    python benchmarks/resume.py [--rows 2000000] [--features 50]

InitialModel-up, which is the time until the first stage begins, is left out of both.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from runs import Fit, content, write_inputs

STOP_AT = 0.9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--features", type=int, default=50)
    args = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        arguments = [*write_inputs(folder, args.rows, args.features), "--workers", "2"]
        unbroken = Fit(arguments, folder / "unbroken")
        whole = unbroken.finish()["seconds"]

        # The moment is counted from the start of its own stage, so that noise in earlier ones cannot move it.
        moment = min(unbroken.begun.values()) + STOP_AT * whole
        stage = [name for name, begun in unbroken.begun.items() if begun <= moment][-1]
        stopped = Fit(arguments, folder / "run")
        stopped.wait_for(stage)
        time.sleep(moment - unbroken.begun[stage])
        signalled = time.monotonic()
        stopped.process.terminate()
        code, stopping = stopped.process.wait(), time.monotonic() - signalled
        if code != 75 or (folder / "run/summary.json").exists():
            raise SystemExit("The run had finished before the signal came; try again on a quiet machine.")

        resumed = Fit(arguments, folder / "run").finish()["seconds"]
        same = content(folder / "run/predictions.zarr") == content(folder / "unbroken/predictions.zarr")
    print("| rows | unbroken | stopped in | time to stop | resume | share | identical |")
    print("|---:|---:|---|---:|---:|---:|---|")
    print(
        f"| {args.rows:,} | {whole:.1f} s | {stage} | {stopping:.1f} s | {resumed:.1f} s |"
        f" {resumed / whole:.0%} | {'yes' if same else 'NO'} |"
    )


if __name__ == "__main__":
    main()
