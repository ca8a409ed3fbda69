"""Starting or joining a Dask cluster, and checking it before any work."""

from ecb_dask.cluster.checks import check_workers
from ecb_dask.cluster.connection import WORKER_WAIT, connect

__all__ = ["WORKER_WAIT", "check_workers", "connect"]
