"""A worker's threads each run a task, so the libraries that tasks call get one thread each."""

THREAD_LIMITS = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"
)
