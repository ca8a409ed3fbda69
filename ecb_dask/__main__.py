"""`python -m ecb_dask` is `ecb`."""

from ecb_dask.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
