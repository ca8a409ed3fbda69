"""A finished run, opened for reading."""

import json
import os
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.io.locations import exists, locate
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.workflow import files
from ecb_dask.workflow.folder import MARKER, MODEL, PREDICTIONS, SUMMARY, RunFolder
from ecb_dask.workflow.summary import FORMAT_VERSION


class Run:
    """The last whole result in a run folder. `summary` is the content of `summary.json`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = locate(os.fspath(path))
        self.folder = RunFolder(self.path)
        self.summary = self._read_summary()

    @cached_property
    def model(self) -> Any:
        """The fitted estimator."""
        from ecb_dask.estimators.storage import load  # scikit-learn is slow to import, and exports need none

        return load(self.folder.current(MODEL))

    @cached_property
    def predictions(self) -> Predictions:
        return Predictions(self.folder.current(PREDICTIONS))

    def dataset(self) -> Dataset:
        """The data that was fitted, opened as it was then."""
        inputs = self.summary["inputs"]
        dataset = self.open_like(inputs["data"], id=inputs["id"], encoding=inputs["encoding"])
        if dataset.rows.n_rows != inputs["n_rows"]:
            raise InputError(
                f"{dataset.path} has {dataset.rows.n_rows:,} rows, but had {inputs['n_rows']:,} when it was"
                " fitted; run `ecb fit` again"
            )
        return dataset

    def open_like(
        self,
        path: str,
        features: list[str] | None = None,
        id: str | None = None,
        encoding: str | None = None,
        scratch: str | None = None,
    ) -> Dataset:
        """Any data, with its columns matched and encoded as the fitted data's were."""
        inputs = self.summary["inputs"]
        read = partial(
            open_data,
            path,
            features,
            like_features=inputs["features"],
            encoding=encoding,
            like=self.model.encoding_,
            scratch=scratch,
        )
        if id is None and inputs["id"] is not None:
            with suppress(InputError):  # new data need not have the ids
                return read(id=inputs["id"])
        return read(id=id)

    def _read_summary(self) -> dict[str, Any]:
        url = self.folder.current(SUMMARY)
        if not exists(url):
            if exists(f"{self.path}/{MARKER}"):
                raise InputError(f"the run in {self.path} has not finished; run its `ecb fit` command again")
            raise InputError(f"there is no run in {self.path}; give the folder that was `ecb fit`'s --out")
        try:
            summary = json.loads(files.read(url))
            later = summary["format_version"] > FORMAT_VERSION
            if not later and not {"key", "inputs", "classes"} <= summary.keys():
                raise KeyError
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{url} is damaged or is not a run's; run `ecb fit` again") from error
        if later:
            raise InputError(f"{url} was written by a later version; upgrade ecb-dask")
        return dict(summary)
