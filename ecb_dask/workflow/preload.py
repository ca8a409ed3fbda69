"""Imported by the fork server alone: what every local worker will need."""

import gc
from importlib import import_module

gc.disable()
for name in (
    "distributed",
    "ecb_dask.io.predictions",
    "ecb_dask.io.zarr_arrays",
    "ecb_dask.workflow.checkpoints",
):
    import_module(name)
gc.freeze()  # A collection that went over these objects would copy their pages into each worker.
gc.enable()
