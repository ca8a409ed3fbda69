"""What holds for the whole test run, and for the processes that it starts."""

import gc
import os

import pytest

# Dask samples every thread's stack a hundred times a second, even in a cluster that stands idle.
os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
os.environ.setdefault("DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED", "False")
os.environ.setdefault("DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL", "500ms")
gc.set_threshold(50_000)  # as the `ecb` command does


def pytest_collection_finish():
    gc.freeze()  # The libraries are loaded; every full collection would go over them again.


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
