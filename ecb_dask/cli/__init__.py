"""The `ecb` command. A subcommand is a module with `add_arguments`, and `run` for all that is slow."""

from ecb_dask.cli.main import main

__all__ = ["main"]
