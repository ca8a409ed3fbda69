"""One thread a task: BLAS rounds differently with each thread count, and tasks already fill the cores."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS before the libraries are listed.
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_blas_limit = ExitStack()
_users = 0


@cache
def _libraries(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


@contextmanager
def single_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread.

    BLAS's limit holds for the whole process, so the last thread to leave restores it. OpenMP's is per thread.
    """
    global _users
    with _lock:
        if _users == 0:
            _blas_limit.enter_context(_libraries("blas").limit(limits=1))
        _users += 1
    try:
        with _libraries("openmp").limit(limits=1):
            yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _blas_limit.close()
