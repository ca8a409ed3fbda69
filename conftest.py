"""What holds for the whole test run, and for the processes that it starts."""

import fcntl
import gc
import os

import pytest

from ecb_dask.cluster.environment import ALLOCATOR, NO_SAMPLING, as_variables

# Idle threads of OpenBLAS and OpenMP would spin, on cores that other tests need.
NO_SPINNING = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "passive"}
os.environ.update(NO_SPINNING | ALLOCATOR | as_variables(NO_SAMPLING) | os.environ)
gc.set_threshold(50_000)  # as the `ecb` command does


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Import the libraries in one process at a time. After an install, each would compile them all."""
    gc.disable()
    try:
        with open(__file__) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            return (yield)
    finally:
        gc.freeze()  # Every full collection would go over the libraries again.
        gc.enable()


def fail_if_skipped(report):
    """In CI everything is installed, so a test that skips has lost its subject."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"In CI no test may skip. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))
