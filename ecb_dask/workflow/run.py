"""Opens a finished run, or the output of `ecb predict`, for reading."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from ecb_dask.algorithms.batches import shifted
from ecb_dask.blocks import Executor, Rows
from ecb_dask.encoders.store import stored_rows
from ecb_dask.errors import InputError
from ecb_dask.estimators.new_rows import as_fitted, with_fitted_columns
from ecb_dask.estimators.storage import load
from ecb_dask.io.data.batches import with_batch
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.io.locations import content_of, exists, locate
from ecb_dask.io.results.checksums import ROOT, damaged, group_checksum
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.workflow import migration, same_data
from ecb_dask.workflow.embedding import EMBEDDINGS
from ecb_dask.workflow.folder import MARKER, MODEL, PREDICTIONS, SUMMARY, RunFolder
from ecb_dask.workflow.summary import FORMAT_VERSION, summary_checksum
from ecb_dask.workflow.weak import with_sources

T = TypeVar("T")

NEW_SUMMARY = f"label/{SUMMARY}"  # zarr warns of a strange file in a group, but not of one in an array


class PredictFolder(RunFolder):
    """The output of `ecb predict` is the zarr group of its predictions, which holds the other parts."""

    def current(self, name: str) -> str:
        return self.url if name == PREDICTIONS else f"{self.url}/{NEW_SUMMARY if name == SUMMARY else name}"

    @property
    def record_folder(self) -> str:
        """The record, which has classes and audits but no labels, lies beside the summary."""
        return f"{self.url}/label"


class Run:
    """The last whole result in a run folder. `summary` is the content of `summary.json`.

    Its parts open when first used. Each is undamaged and belongs with `summary`, or raises `InputError`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = locate(os.fspath(path))
        self.has_new_rows = exists(f"{self.path}/{ROOT}")
        self.folder = PredictFolder(self.path) if self.has_new_rows else RunFolder(self.path)
        self._done, command = ("predicted", "predict") if self.has_new_rows else ("fitted", "fit")
        self._redo = f"run `ecb {command}` again"
        self.summary = self._read_summary()

    @cached_property
    def model(self) -> Any:
        """The fitted estimator."""

        def read(path: str) -> Any:
            model = load(path)
            if "checksum" in self.summary and group_checksum(path) != self.summary["model_checksum"]:
                raise damaged(path)
            migration.name_batches(model, self.summary)
            if self.has_new_rows:  # The labels are on other rows.
                model.labels_ = model.labels_.subset(model.labels_.rows[:0])
            return model

        return self._open_part(MODEL, read)

    @cached_property
    def predictions(self) -> Predictions:
        def read(path: str) -> Predictions:
            predictions = Predictions(path)
            if predictions.attrs.get("key") != self.summary["key"]:
                raise InputError(f"{path} is another run's; run `ecb fit` again")
            return predictions

        return self._open_part(PREDICTIONS, read)

    def dataset(self, path: str | None = None) -> Dataset:
        """Open the fitted data as it was opened then, or refuse it if it has changed.

        `path` is where it is.
        """
        inputs = self.summary["inputs"]
        # Versions up to 0.2.0, which kept no record, read zarr's absent chunks as the fill value.
        is_whole = not self.has_new_rows and "record" not in self.summary
        path = same_data.find_data(path or inputs["data"], self.summary.get("folder", self.path), self.path)
        how = inputs.get("chosen_features"), inputs["id"], inputs["encoding"]
        dataset = self.open_like(path, *how, is_whole=is_whole)
        if dataset.rows.n_rows != inputs["n_rows"]:
            raise InputError(
                f"{dataset.path} has {dataset.rows.n_rows:,} rows, but had {inputs['n_rows']:,} when it was"
                f" {self._done}; {self._redo}"
            )
        if not self._is_fitted_data(dataset):
            raise self._changed(dataset.path)
        return dataset

    def fitted_rows(self, dataset: Dataset, executor: Executor) -> Rows:
        """Return the rows of `dataset()` as the model saw them: embedded, and shifted by their batches."""
        inputs = self.summary["inputs"]
        rows = stored_rows(f"{self.path}/{EMBEDDINGS}") if dataset.embed else dataset.rows
        if rows is None or (dataset.embed and rows.fingerprint != inputs["embed"]["vectors"]):
            raise InputError(
                f"{self.path}/{EMBEDDINGS} is gone, or is of other data than the result; {self._redo}"
            )
        rows = with_batch(rows, dataset.columns.get(inputs.get("batch") or ""), executor)
        if (rows.batch and rows.batch.checksum) != inputs.get("batch_checksum"):
            raise self._changed(f"{inputs['batch']!r} of {dataset.path}")
        if self.has_new_rows:
            return as_fitted(self.model, rows, executor)
        return rows if rows.batch is None else shifted(rows, self.model.batch_shifts_)

    def with_sources(self, rows: Rows, dataset: Dataset, executor: Executor) -> Rows:
        """Add the weak labels that the rows' answers rest on, or refuse them if they have changed."""
        inputs = self.summary["inputs"]
        rows = with_sources(rows, dataset, inputs.get("weak", ()), self.model, inputs["encoding"], executor)
        if rows.weak is not None and rows.weak.checksum != inputs["weak_checksum"]:
            raise InputError(f"the weak labels have changed since they were {self._done}; {self._redo}")
        return rows

    def open_like(
        self,
        path: str,
        features: Sequence[str] | None = None,
        id: str | None = None,
        encoding: str | None = None,
        scratch: str | None = None,
        is_whole: bool = False,
    ) -> Dataset:
        """Open any data, with its columns matched and encoded as the fitted data's were."""
        inputs = self.summary["inputs"]

        def read(id: str | None) -> Dataset:
            if "embed" in inputs:
                if len(columns := features or [inputs["embed"]["column"]]) > 1:
                    raise InputError("the run embeds one column; name only that in --features")
                return open_data(path, None, id, encoding, scratch=scratch, embed=columns[0])
            options = {"like_features": inputs["features"], "encoding": encoding, "scratch": scratch}
            return with_fitted_columns(
                self.model,
                lambda like: open_data(path, features, id, like=like, is_whole=is_whole, **options),
                path,
            )

        if id is None and inputs["id"] is not None:
            with suppress(InputError):  # new data need not have the ids
                return read(id=inputs["id"])
        return read(id=id)

    def _changed(self, what: str) -> InputError:
        return InputError(f"{what} has changed since it was {self._done}; put it back, or {self._redo}")

    def _is_fitted_data(self, dataset: Dataset) -> bool:
        inputs, rows, executor = self.summary["inputs"], dataset.rows, Executor()
        untouched = rows.fingerprint is not None and rows.fingerprint == inputs["fingerprint"]
        if untouched and not same_data.is_small(rows):
            return True
        if not (untouched or same_data.has_identifiers_of(dataset, self.predictions, executor)):
            return False
        if "checksum" in inputs:
            return bool(same_data.data_checksum(rows, executor) == inputs["checksum"])
        return untouched or migration.gets_answers_of(dataset, self.model, self.predictions, executor)

    def _open_part(self, name: str, read: Callable[[str], T]) -> T:
        """Read one part of the result, and make sure that it belongs with `summary`.

        A refit puts its summary in place no later than its other parts, so the summary is read again
        afterwards.
        """
        path = self.folder.current(name)
        try:
            return read(path)
        except (InputError, FileNotFoundError):
            if self.folder.current(name) == path:
                raise
            return read(self.folder.current(name))  # it moved up meanwhile
        finally:
            if self._read_summary()["key"] != self.summary["key"]:
                raise InputError(f"{self.path} was refitted while it was being read; run this command again")

    def _read_summary(self) -> dict[str, Any]:
        url = f"{self.path}/{SUMMARY}"
        content = content_of(self.folder.current(SUMMARY)) or content_of(url)  # it may just have moved up
        if content is None:
            if self.has_new_rows:
                raise InputError(
                    f"there is no run in {self.path}, and only `ecb export` reads bare predictions; give the "
                    "--out of `ecb fit`, or run `ecb predict` again"
                )
            if exists(f"{self.path}/{MARKER}"):
                raise InputError(f"the run in {self.path} has not finished; run its `ecb fit` command again")
            raise InputError(f"there is no run in {self.path}; give the folder that was `ecb fit`'s --out")
        try:
            summary = json.loads(content)
            later = summary["format_version"] > FORMAT_VERSION
            if not later and not _is_sound(summary):
                raise KeyError
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{url} is damaged or is not a run's; {self._redo}") from error
        if later:
            raise InputError(f"{url} was written by a later version; upgrade ecb-dask")
        return dict(summary)


def _is_sound(summary: dict[str, Any]) -> bool:
    if "checksum" in summary or "model_checksum" in summary:
        return "data" in summary["inputs"] and summary["checksum"] == summary_checksum(summary)
    return migration.is_whole_summary(summary)
