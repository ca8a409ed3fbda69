"""Imports what every local worker will need. Only the fork server imports this module."""

import ctypes
import gc
import os
import signal
from functools import partial
from importlib import import_module

PR_SET_PDEATHSIG = 1

gc.disable()
for name in ("io.results.predictions", "io.data.zarr_arrays", "workflow.same_data"):
    import_module(f"ecb_dask.{name}")
import_module("distributed")
gc.freeze()  # A collection that went over these objects would copy their pages into each worker.
gc.enable()

# If the server is killed, the nannies take its workers for dead, and can replace them only if they are.
os.register_at_fork(after_in_child=partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, signal.SIGKILL))
