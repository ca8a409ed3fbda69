"""Processes: starting or joining a Dask cluster, checking it before any work, and stopping on signals."""
