"""Runs `ecb predict`, which applies a run's model to new data."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from ecb_dask.algorithms.stages import Event, Stages, checkpoint_key
from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.estimators.new_rows import as_fitted
from ecb_dask.estimators.recognition import check_basis
from ecb_dask.estimators.storage import save
from ecb_dask.io.data.batches import with_batch
from ecb_dask.io.locations import exists, is_url, remove
from ecb_dask.io.results import checksums
from ecb_dask.io.results.export import SUFFIXES, Export, check_vacant
from ecb_dask.io.results.predictions import Predictions, write_predictions
from ecb_dask.models.weak import core_of
from ecb_dask.workflow import embedding, files
from ecb_dask.workflow.drift import describe_drift
from ecb_dask.workflow.embedding import EMBEDDINGS
from ecb_dask.workflow.folder import MARKER, MODEL, PREDICTIONS, SUMMARY, UNFINISHED, replace
from ecb_dask.workflow.job import InputFlags
from ecb_dask.workflow.lock import locked
from ecb_dask.workflow.record.audits import note_answers, note_draw
from ecb_dask.workflow.record.journal import Damaged
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.run import PredictFolder, Run
from ecb_dask.workflow.same_data import DataChanged, Listing, data_checksum, is_small
from ecb_dask.workflow.summary import describe_answers, estimates, write_summary
from ecb_dask.workflow.weak import columns_of, lasting_spec, with_sources

# What the summary of new rows repeats from the run's.
KEPT = ("versions", "method", "seed", "parameters", "classes", "view_weights", "n_estimators", "stop_reason")


class Output:
    """The result of `ecb predict`, which is a zarr group or an export of one.

    The group is written in `OUT.unfinished`, and moved when it is whole. An object store cannot move it, so
    there it is written in place.
    """

    def __init__(self, run: Run, record: Record, flags: InputFlags, url: str) -> None:
        """Open the new data. Its batches and weak labels are by default those columns that the fit had."""
        self.run, self.url, self.listing = run, url, Listing(flags.data)
        self.legend = record.legend(run.summary["classes"])
        self.is_export = any(map(url.lower().endswith, SUFFIXES.values()))
        self.in_place = is_url(url) and not self.is_export
        self.folder = url if self.in_place else f"{url}.{UNFINISHED}"
        self.draft = url if self.in_place else f"{self.folder}/{PREDICTIONS}"
        self.scratch = f"{url}.{UNFINISHED}/unpacked"
        self.dataset = run.open_like(flags.data, flags.features, flags.id, flags.encoding, self.scratch)
        self._check_pixel_size()

        fitted, data = run.summary["inputs"], self.dataset
        fitted_batch = fitted.get("fitted_batch", fitted.get("batch"))
        self.batch = flags.batch or (fitted_batch if fitted_batch in data.columns else None)
        self.batches = data.column(self.batch, "--batch") if self.batch else None
        self.inputs = {  # for the summary
            "features": fitted["features"],
            "chosen_features": flags.features,
            "encoding": flags.encoding,
            "fingerprint": data.rows.fingerprint,
            "fitted_batch": fitted_batch,
            "unlabelled": fitted["unlabelled"],
            "labels": [],
            "n_labels": 0,
            "n_corrected": 0,
        }
        fitted_weak = fitted.get("fitted_weak", fitted.get("weak", []))
        asked = flags.weak or [spec for spec in fitted_weak if columns_of(spec, data)]
        weak = [lasting_spec(spec, data) for spec in asked]
        executor = Executor.choose(in_memory=False)
        self.votes = with_sources(data.rows, data, weak, run.model, flags.encoding, executor).weak
        checksum = self.votes and self.votes.checksum
        if fitted_weak:
            self.inputs |= {"fitted_weak": fitted_weak, "weak": weak, "weak_checksum": checksum}
        version = data.rows.fingerprint or uuid4().hex
        self.key = checkpoint_key("predict", run.summary["key"], version, data.id, self.batch, checksum)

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
            remove(self.scratch if self.in_place else self.folder)

    def write(self, executor: Executor, progress: Callable[[Event], None] | None) -> dict[str, Any]:
        """Answer the rows, and return their summary."""
        model, start, stages = self.run.model, time.time(), Stages(executor, progress=progress)
        try:
            rows, key = self.dataset.rows, self.key
            if is_small(rows):
                self.inputs["checksum"] = data_checksum(rows, executor)
            if self.dataset.embed:
                encoder = embedding.encoder_of(self.run.summary)
                done = embedding.embed(self.dataset, self.scratch, encoder, stages)
                rows, self.inputs["embed"] = done.rows, embedding.describe(self.dataset, done)
                key = f"{key}-{rows.fingerprint}"  # Pictures may change under their names.
            else:
                executor.compute(check_basis(model, rows))
            rows = with_batch(dataclasses.replace(rows, weak=self.votes), self.batches, executor)
            placed = dataclasses.replace(self.dataset, rows=as_fitted(model, rows, executor))
            with stages.stage("predict"):
                tally = write_predictions(self.draft, placed, model.model_, model.classes_, executor, key=key)
            summary = self._describe_fit()
            summary |= describe_drift(model, summary["fit"], placed, tally, executor)
            summary |= describe_answers(placed, self.batch, model, tally, start, executor)
        finally:
            if self.listing.has_changed(self.folder):
                raise DataChanged(
                    f"{self.dataset.path} changed while it was being read, so nothing was kept; run the same"
                    " command again once nothing writes to it"
                )
        summary |= {"key": key, "folder": self.url, "inputs": summary["inputs"] | self.inputs}
        if self.is_export:
            data = self.dataset if self.url.lower().endswith(".h5ad") else None
            legend = [(class_.key - 1, class_.colour) for class_ in self.legend]
            Export(Predictions(self.draft), legend=legend, data=data, summary=summary).write(self.url)
        else:
            self._start_record(summary["classes"])
            self._keep(summary, executor)
        return summary

    def _describe_fit(self) -> dict[str, Any]:
        """Return what the summary says of the fit. Its own estimates and counts go under "fit"."""
        run = self.run.summary
        fit = run.get("fit") or estimates(run) | {name: run[name] for name in ("key", "class_counts")}
        unknown = dict.fromkeys(["supervised_error", "estimated_precision"])
        no_fit = {"label_counts": [0] * len(run["classes"]), "stages": {}}
        return {name: run.get(name) for name in KEPT} | {"fit": fit} | unknown | no_fit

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
        folder = PredictFolder(self.draft)
        for part in (MODEL, EMBEDDINGS):
            remove(folder.current(part))
        save(self.run.model, folder.current(MODEL))
        if self.dataset.embed:
            files.move(f"{self.scratch}/{EMBEDDINGS}", folder.current(EMBEDDINGS))
        checksums.renew_checksums(self.draft, (MODEL, EMBEDDINGS), executor)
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
            if self.url.lower().endswith(SUFFIXES["map"]) and self.dataset.grid is None:
                raise InputError(f"{self.dataset.path} is no image, so it makes no map; end --out in .csv")
            return check_vacant(self.url, [self.dataset.path, inputs["data"], *inputs["labels"]])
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
