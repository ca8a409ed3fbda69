"""Opens a run for the commands that answer from it, so that no answer is older than the labels."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.io.locations import exists, locate
from ecb_dask.workflow.fit import fit
from ecb_dask.workflow.folder import RECORD, SUMMARY, RunFolder
from ecb_dask.workflow.job import Job, last_flags, open_job
from ecb_dask.workflow.migration import PAGE_INPUTS, has_fitted_labels
from ecb_dask.workflow.record import table
from ecb_dask.workflow.record.opening import stored_record
from ecb_dask.workflow.record.positions import RowsMoved
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.untaken import warn_of_untaken
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.same_data import Listing, data_checksum

ExecutorFor = Callable[..., AbstractContextManager[Executor]]  # of a `Dataset`


def current_run(path: str, executor_for: ExecutorFor, say: Callable[[str], None]) -> tuple[Run, Record]:
    """Return the run and its record. If the labels are newer than the result, they are fitted first."""
    folder = RunFolder(locate(path))
    warn_of_untaken(folder.url)
    if not any(exists(f"{folder.url}/{name}") for name in (RECORD, PAGE_INPUTS)):
        plain = Run(path)
        return plain, stored_record(plain.folder) if plain.has_new_rows else Record(folder.url)
    # The result is read first, since a fit saves the record before it.
    run = Run(path) if exists(folder.current(SUMMARY)) or exists(f"{folder.url}/{SUMMARY}") else None
    record = stored_record(folder)
    is_behind = run is None or not _is_fitted_on(run, record)
    if run is not None and not is_behind and not _may_have_moved(run, record):
        return run, record

    try:
        job = open_job(last_flags(record, run), folder, scratch=folder.scratch)
    except RowsMoved:
        raise
    except InputError as error:
        # The result is still that of these labels, on the data as it was.
        if run is not None and not is_behind:
            return run, record
        raise InputError(
            f"the latest labels of {path} have yet to be fitted, and cannot be: {error}"
        ) from error
    assert job.record is not None
    if run is None or _differs(job, run):
        cause = "are newer than its result" if is_behind else "have moved with their rows"
        try:
            with folder.claim(job.key), executor_for(job.dataset) as executor:
                n_labels = f"{len(job.labels.rows):,}" if len(job.labels.rows) else "weak"
                say(f"the {n_labels} labels of {path} {cause}, so they are fitted first")
                fit(job, folder, executor, None)
        except InputError as error:
            remedy = "If its page is open, use Export there, or stop it"
            raise InputError(f"the labels of {path} {cause}, but {error}. {remedy}") from error
        run = Run(path)
    return run, job.record


def _differs(job: Job, run: Run) -> bool:
    """Tell whether the labels have changed or moved. With no trusted label to follow, the data must tell."""
    if job.state["checksum"] != run.summary.get("record", {}).get("checksum"):
        return True
    if len(job.labels.rows):
        return False
    return data_checksum(job.dataset.rows, Executor()) != run.summary["inputs"]["checksum"]


def _is_fitted_on(run: Run, record: Record) -> bool:
    if table.is_edited(record):
        return False
    if (fitted := run.summary.get("record")) is None:  # by an earlier release
        return has_fitted_labels(record, run.model.labels_)
    return bool(fitted["checksum"] == record.state()["checksum"])


def _may_have_moved(run: Run, record: Record) -> bool:
    """Tell whether data without ids has changed. If it was sorted, the result no longer lines up with it."""
    if run.summary["inputs"]["id"] is None and "listing" in run.summary["inputs"]:
        with suppress(InputError):
            listing = Listing(record.data["path"], list(record.sources))
            return bool(listing.files) and listing.digest != run.summary["inputs"]["listing"]
    return False
