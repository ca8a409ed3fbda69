"""Runs `ecb predict`, which applies a run's model to new data."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from os.path import realpath
from pathlib import Path
from typing import Any
from uuid import uuid4

from ecb_dask.algorithms.stages import Event, Stages, checkpoint_key
from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.estimators.new_rows import as_fitted, check_basis
from ecb_dask.estimators.storage import save
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import exists, is_url, remove
from ecb_dask.io.results import checksums
from ecb_dask.io.results.export import SUFFIXES, Export, is_export
from ecb_dask.io.results.predictions import Predictions, write_predictions
from ecb_dask.models.weak import core_of
from ecb_dask.workflow import embedding, files
from ecb_dask.workflow.batches import add_batches, batch_column, with_batch
from ecb_dask.workflow.drift import examine, summarise_new_rows
from ecb_dask.workflow.embedding import EMBEDDINGS
from ecb_dask.workflow.folder import MARKER, MODEL, PREDICTIONS, SUMMARY, UNFINISHED, replace
from ecb_dask.workflow.lock import locked
from ecb_dask.workflow.record.audits import note_answers, note_draw
from ecb_dask.workflow.record.journal import Damaged
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.state import Class
from ecb_dask.workflow.run import PredictFolder, Run
from ecb_dask.workflow.same_data import DataChanged, Listing
from ecb_dask.workflow.summary import write_summary
from ecb_dask.workflow.weak import columns_of, lasting_spec, with_sources


def scratch_for(url: str) -> str:
    """Return the folder for temporary files while the output at `url` is written."""
    return f"{url}.{UNFINISHED}/unpacked"


@dataclasses.dataclass
class Output:
    """The result of `ecb predict`, which is a zarr group or an export of one.

    The group is written in `OUT.unfinished`, and moved when it is whole. An object store cannot move it, so
    there it is written in place.
    """

    run: Run
    legend: list[Class]
    dataset: Dataset
    url: str
    listing: Listing
    batch: str | None = None  # the column; by default the fit's, if the data has it
    flags: dict[str, Any] = dataclasses.field(default_factory=dict)  # for reading the data again
    weak: Sequence[str] = ()  # by default those of the fit's columns that the data has

    def __post_init__(self) -> None:
        inputs = self.run.summary["inputs"]
        self.fitted_batch = inputs.get("fitted_batch", inputs.get("batch"))
        if self.batch:
            batch_column(self.dataset, self.batch)
        elif self.fitted_batch in self.dataset.columns:
            self.batch = self.fitted_batch
        fitted_weak = inputs.get("fitted_weak", inputs.get("weak", []))
        asked = self.weak or [spec for spec in fitted_weak if columns_of(spec, self.dataset)]
        self.weak = [lasting_spec(spec, self.dataset) for spec in asked]
        how = self.run.model, self.flags.get("encoding"), Executor.choose(in_memory=False)
        self.votes = with_sources(self.dataset.rows, self.dataset, self.weak, *how).weak
        if fitted_weak:
            self.flags |= {"fitted_weak": fitted_weak, "weak": self.weak}
            self.flags["weak_checksum"] = self.votes and self.votes.checksum
        self._check_pixel_size()
        data = self.dataset.rows.fingerprint or uuid4().hex, self.dataset.id, self.batch
        self.key = checkpoint_key(
            "predict", self.run.summary["key"], *data, self.votes and self.votes.checksum
        )
        self.is_export = any(map(self.url.lower().endswith, SUFFIXES.values()))
        self.in_place = is_url(self.url) and not self.is_export
        self.folder = self.url if self.in_place else f"{self.url}.{UNFINISHED}"
        self.draft = self.url if self.in_place else f"{self.folder}/{PREDICTIONS}"

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Lock the output, and move it into place if all goes well."""
        with ExitStack() as stack:
            with files.writing(self.url):
                self._check()
                new = not self.in_place and not exists(self.folder)
                stack.enter_context(locked(f"{self.url}.{UNFINISHED}/{MARKER}", self.url))
            try:
                yield
            except InputError as error:
                if new or isinstance(error, DataChanged):
                    files.clear(self.folder)
                raise
            if not (self.in_place or self.is_export):
                replace(Path(self.url), Path(self.draft))
            remove(scratch_for(self.url) if self.in_place else self.folder)

    def write(self, executor: Executor, progress: Callable[[Event], None] | None) -> dict[str, Any]:
        """Answer the rows, and return their summary."""
        model, start, stages = self.run.model, time.time(), Stages(executor, progress=progress)
        try:
            rows, key = with_batch(self.dataset, self.batch, executor), self.key
            if self.dataset.embed:
                encoder = embedding.encoder_of(self.run.summary)
                done = embedding.embed(self.dataset, scratch_for(self.url), encoder, stages)
                rows = dataclasses.replace(done.rows, batch=rows.batch)
                self.flags |= embedding.describe(self.dataset, done)
                key = f"{key}-{rows.fingerprint}"  # Pictures may change under their names.
            else:
                executor.compute(check_basis(model, self.dataset.rows))
            rows = as_fitted(model, dataclasses.replace(rows, weak=self.votes), executor)
            placed = dataclasses.replace(self.dataset, rows=rows)
            with stages.stage("predict"):
                tally = write_predictions(self.draft, placed, model.model_, model.classes_, executor, key=key)
            found = examine(model, placed, executor)
            summary = summarise_new_rows(self.run, self.dataset, tally, found, start, executor)
        finally:
            if self.listing.has_changed(self.folder):
                raise DataChanged(
                    f"{self.dataset.path} changed while it was being read, so nothing was kept; run the same"
                    " command again once nothing writes to it"
                )
        summary["inputs"] |= self.flags | {"fitted_batch": self.fitted_batch}
        summary |= {"key": key, "folder": self.url}
        add_batches(summary, self.batch, rows, self.draft, model, executor)
        if self.is_export:
            data = self.dataset if self.url.lower().endswith(".h5ad") else None
            legend = [(class_.key - 1, class_.colour) for class_ in self.legend]
            Export(Predictions(self.draft), legend=legend, data=data, summary=summary).write(self.url)
        else:
            self._start_record(summary["classes"])
            self._keep(summary, executor)
        return summary

    def _start_record(self, classes: list[Any]) -> None:
        """Write a record with the classes of the fit's run, and the audits of any earlier output at OUT."""
        record = Record(PredictFolder(self.draft).record_folder, read=False)
        for class_, name in zip(self.legend, classes, strict=True):
            record.stage("class", **class_._replace(name=name)._asdict())
        with suppress(Damaged):
            earlier = Record(PredictFolder(self.url).record_folder)
            for name, audit in earlier.audits.items():
                note_draw(record, audit.tags, None, audit.file)
                note_answers(
                    record, name, {row: earlier.classes[key].name for row, key in audit.answers.items()}
                )
        record.save()

    def _keep(self, summary: dict[str, Any], executor: Executor) -> None:
        """Add the model, any vectors and the summary, so that the output needs nothing of the run."""
        folder, recorded = PredictFolder(self.draft), checksums.read_checksums(self.draft)
        remove(folder.current(MODEL))
        save(self.run.model, folder.current(MODEL))
        if self.dataset.embed:
            remove(folder.current(EMBEDDINGS))
            files.move(f"{scratch_for(self.url)}/{EMBEDDINGS}", folder.current(EMBEDDINGS))
        for part in (MODEL, EMBEDDINGS) if self.dataset.embed else (MODEL,):
            found = checksums.take_checksums(folder.current(part), executor)
            recorded = {
                name: checksum for name, checksum in recorded.items() if not name.startswith(f"{part}/")
            }
            recorded |= {f"{part}/{name}": checksum for name, checksum in found.items()}
        checksums.write_checksums(self.draft, recorded)
        summary["model_checksum"] = checksums.group_checksum(folder.current(MODEL))
        write_summary(folder.current(SUMMARY), summary)

    def _check_pixel_size(self) -> None:
        surroundings = getattr(core_of(self.run.model.model_), "surroundings", None)
        if self.dataset.grid is not None and surroundings is not None:
            from ecb_dask.io.results.maps import stored_grid

            self.dataset.grid.check_pixel_size(stored_grid(self.run.predictions), self.dataset.path)

    def _check(self) -> None:
        """Refuse an OUT that holds an input, or anything that `ecb predict` did not write."""
        # The last task of a refused attempt may have written a chunk after its folder was removed.
        drafts = set(files.names_in(self.folder)) - {PREDICTIONS}
        if drafts and MARKER not in drafts and not is_url(self.url):
            raise InputError(f"{self.folder} is in the way; move it, or choose another --out")
        if self.is_export:
            inputs = self.run.summary["inputs"]
            if realpath(self.url) in map(realpath, (self.dataset.path, inputs["data"], *inputs["labels"])):
                raise InputError(f"{self.url} is one of the inputs; choose another --out")
            if self.url.lower().endswith(SUFFIXES["map"]) and self.dataset.grid is None:
                raise InputError(f"{self.dataset.path} is no image, so it makes no map; end --out in .csv")
            if exists(self.url) and not is_export(self.url):
                raise InputError(f"{self.url} holds something other than an export; choose another --out")
            return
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
        if is_url(self.url) and not key.startswith(self.key):
            raise InputError(
                f"{self.url} holds other predictions, and is in an object store; choose a new --out"
            )
