"""What a fit is asked to do, opened and checked before any long work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

from ecb_dask.algorithms.stages import checkpoint_key
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.io.labels.sources import read_labels
from ecb_dask.models.labels import Labels
from ecb_dask.workflow.batches import batch_column
from ecb_dask.workflow.methods import make_estimator, parameters
from ecb_dask.workflow.same_data import Listing


@dataclass(frozen=True)
class InputFlags:
    """As the flags of the same names give them."""

    data: str
    labels: Sequence[str]
    features: Sequence[str] | None = None
    id: str | None = None
    unlabelled: Sequence[str] | None = None
    encoding: str | None = None
    label_column: str | None = None
    batch: str | None = None


@dataclass(frozen=True)
class Job:
    inputs: InputFlags
    dataset: Dataset
    labels: Labels
    n_corrected: int  # labels that a later table changed
    method: str
    estimator: Any
    key: str  # equal for jobs that must give the same result
    listing: Listing  # of the data, from before it was opened
    reopen: Callable[[], "Job"]


def open_job(
    inputs: InputFlags, method: str, settings: dict[str, Any], seed: int, scratch: str | None
) -> Job:
    """`scratch` is where the workers may unpack data that can only be read from its start."""
    listing = Listing(inputs.data, inputs.labels)
    dataset = open_inputs(inputs, scratch)
    estimator = make_estimator(method, settings, {"random_state": seed, "missing": dataset.missing})
    labels, n_corrected = read_labels(
        inputs.labels, dataset, inputs.unlabelled, inputs.encoding, table_column=inputs.label_column
    )
    if inputs.unlabelled and "unlabelled" in estimator.get_params():
        # The saved model gives the first marker to a row with no answer, and -1 may be a class here.
        estimator.set_params(unlabelled=[_marker(text, labels) for text in inputs.unlabelled])
    data = dataset.rows.fingerprint or uuid4().hex
    key = checkpoint_key("fit", data, dataset.id, labels, method, parameters(estimator))
    key = checkpoint_key("fit", key, inputs.batch) if inputs.batch else key
    reopen = partial(open_job, inputs, method, settings, seed, scratch)
    return Job(inputs, dataset, labels, n_corrected, method, estimator, key, listing, reopen)


def open_inputs(inputs: InputFlags, scratch: str | None = None) -> Dataset:
    """The data, whose columns of labels and batches are no features."""
    names = [*inputs.labels, *filter(None, [inputs.label_column, inputs.batch])]
    if inputs.batch in (inputs.features or ()):
        raise InputError(f"{inputs.batch!r} is the batch, which is no feature; take it out of --features.")
    dataset = open_data(
        inputs.data, inputs.features, inputs.id, inputs.encoding, labels=names, scratch=scratch
    )
    if inputs.batch:
        batch_column(dataset, inputs.batch)
    return dataset


def _marker(text: str, labels: Labels) -> str | int:
    return int(text) if labels.classes.dtype.kind in "iuf" and text.removeprefix("-").isdecimal() else text
