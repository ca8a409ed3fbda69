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

# Only the dashboard shows what these sample, and the profile alone slows a text model by a quarter.
NO_SAMPLING = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


def job_environment(dashboard: bool) -> dict[str, str]:
    """Return the environment of a worker in a batch job, which does not inherit the driver's settings."""
    return WORKER_ENVIRONMENT | as_variables({} if dashboard else NO_SAMPLING)


def as_variables(settings: dict[str, object]) -> dict[str, str]:
    """Return the environment variables that give Dask these settings."""
    return {
        f"DASK_{name.upper().replace('.', '__').replace('-', '_')}": str(value)
        for name, value in settings.items()
    }
