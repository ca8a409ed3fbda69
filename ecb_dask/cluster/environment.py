"""The environment that workers start in."""

# A worker's threads each run a task, so the libraries that tasks call get one thread each.
THREAD_LIMITS = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"
)
# Under Dask's own setting, glibc gives every tile's memory back to the system, and faults it in again.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**24), "MALLOC_TOP_PAD_": str(2**25)}
# A worker always opens an HTTP port, which has no password. With no routes it shows nothing there.
NO_PAGES = {"DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]"}

WORKER_ENVIRONMENT = THREAD_LIMITS | ALLOCATOR | NO_PAGES
