"""One self-contained page from a run."""

from ecb_dask.report.page import check_target, write_report

__all__ = ["check_target", "write_report"]
