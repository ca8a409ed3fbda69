"""The `ecb` command. A subcommand is a module with `add_arguments` and `run`, and imports what is slow in `run`."""

from ecb_dask.cli.main import main

__all__ = ["main"]
