"""Finds which of a Delta table's Parquet files are part of its present version."""

import tempfile
from urllib.parse import unquote

from ecb_dask.errors import InputError
from ecb_dask.io.locations import filesystem, require


def delta_files(root: str) -> list[str]:
    """List them. `deltalake` reads a local copy of the log, so only fsspec needs the store's credentials."""
    fs, path = filesystem(root)
    with tempfile.TemporaryDirectory() as copy:
        fs.get(f"{path}/_delta_log", f"{copy}/_delta_log", recursive=True)
        table = require("deltalake").DeltaTable(copy)
        files = require("pyarrow").table(table.get_add_actions()).to_pydict()
        is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    if is_mapped or any(files.get("deletion_vector", ())):
        raise InputError(
            f"{root} is a Delta table with deletion vectors or column mapping; save it as Parquet."
        )
    return [f"{root}/{unquote(name)}" for name in files["path"]]
