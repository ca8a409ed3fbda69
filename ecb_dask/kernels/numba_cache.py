"""Importing a library that asks Numba to cache its code, where neither its folder nor home can be written."""

import atexit
import os
import shutil
import tempfile
from importlib import import_module
from typing import Any


def import_with_cache(name: str) -> Any:
    try:
        return import_module(name)
    except RuntimeError as error:
        if "cannot cache" not in str(error):
            raise
    # A new, private folder: Numba runs what it finds in its cache.
    folder = tempfile.mkdtemp(prefix="ecb-numba-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = folder
    import_module("numba").config.reload_config()
    return import_module(name)
