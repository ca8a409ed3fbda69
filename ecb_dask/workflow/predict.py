"""`ecb predict`: a run's model on new data."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

from ecb_dask.algorithms.stages import Event, Stages, checkpoint_key
from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.estimators.answers import warn_if_novel
from ecb_dask.estimators.input_checks import warn_of_own_basis
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import exists, is_url, remove
from ecb_dask.io.results.predictions import Predictions, Tally, write_predictions
from ecb_dask.workflow import files
from ecb_dask.workflow.folder import MARKER, PREDICTIONS, UNFINISHED, replace
from ecb_dask.workflow.lock import locked
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.same_data import DataChanged, Listing


def scratch_for(url: str) -> str:
    return f"{url}.{UNFINISHED}/unpacked"


class Output:
    """OUT is the zarr group itself. On a disk it is written in `OUT.unfinished`, and moved when whole."""

    def __init__(self, run: Run, dataset: Dataset, url: str, listing: Listing) -> None:
        self.run, self.dataset, self.url, self.listing = run, dataset, url, listing
        if dataset.rows.n_features != (fitted := run.summary["inputs"]["n_features"]):
            raise InputError(
                f"{dataset.path} has {dataset.rows.n_features:,} features, but the run has {fitted:,};"
                " give the same ones, with --features if need be"
            )
        data = dataset.rows.fingerprint or uuid4().hex
        self.key = checkpoint_key("predict", run.summary["key"], data, dataset.id)
        self.folder = url if is_url(url) else f"{url}.{UNFINISHED}"
        self.draft = url if is_url(url) else f"{self.folder}/{PREDICTIONS}"

    @contextmanager
    def claim(self) -> Iterator[None]:
        with ExitStack() as stack:
            with files.writing(self.url):
                self._check()
                new = not is_url(self.url) and not exists(self.folder)
                if not is_url(self.url):
                    stack.enter_context(locked(Path(self.folder, MARKER), self.url))
            try:
                yield
            except InputError as error:
                if new or isinstance(error, DataChanged):
                    files.clear(self.folder)
                raise
            if not is_url(self.url):
                replace(Path(self.url), Path(self.draft))
            remove(scratch_for(self.url) if is_url(self.url) else self.folder)

    def write(self, executor: Executor, progress: Callable[[Event], None] | None) -> Tally:
        model = self.run.model
        warn_of_own_basis(model, self.dataset.rows, executor)
        try:
            with Stages(executor, progress=progress).stage("predict"):
                dataset = dataclasses.replace(self.dataset, rows=model._as_new_batch(self.dataset.rows))
                tally = write_predictions(
                    self.draft, dataset, model.model_, model.classes_, executor, key=self.key
                )
        finally:
            if self.listing.has_changed(self.folder):
                raise DataChanged(
                    f"{self.dataset.path} changed while it was being read, so nothing was kept; run the same"
                    " command again once nothing writes to it"
                )
        warn_if_novel(tally.novel, self.dataset.rows.n_rows)
        return tally

    def _check(self) -> None:
        # The last task of a refused attempt may have written a chunk after its folder was removed.
        drafts = set(files.names_in(self.folder)) - {PREDICTIONS}
        if drafts and MARKER not in drafts and not is_url(self.url):
            raise InputError(f"{self.folder} is in the way; move it, or choose another --out")
        if not files.names_in(self.url):
            return
        try:
            key = Predictions(self.url, complete=False).attrs.get("key", "")
        except InputError:
            key = ""
        # A run's own predictions have another kind of key, and belong with its model and summary.
        if not key.startswith("predict-"):
            raise InputError(
                f"{self.url} holds something that `ecb predict` did not write; choose a new --out"
            )
        if is_url(self.url) and key != self.key:
            raise InputError(
                f"{self.url} holds other predictions, and is in an object store; choose a new --out"
            )
