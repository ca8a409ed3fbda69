"""What a fit is asked to do, opened and checked before any long work."""

import ast
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any
from uuid import uuid4

from ecb_dask.algorithms.stages import Stages, checkpoint_key
from ecb_dask.blocks import Executor, Rows
from ecb_dask.encoders.encoder import model_name
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.io.labels.classes import UNLABELLED
from ecb_dask.io.labels.sources import LabelSource, read_source
from ecb_dask.io.locations import is_url, listing, locate
from ecb_dask.io.results.export import is_export
from ecb_dask.io.values import folded, warn
from ecb_dask.models.labels import Labels
from ecb_dask.workflow import embedding
from ecb_dask.workflow.batches import batch_column
from ecb_dask.workflow.folder import RunFolder
from ecb_dask.workflow.methods import make_estimator, parameters
from ecb_dask.workflow.record import table
from ecb_dask.workflow.record.afresh import fresh_record
from ecb_dask.workflow.record.follow import check_placed, follow, identify_new_rows
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.release import stored_record
from ecb_dask.workflow.record.sources import source_name, take_sources
from ecb_dask.workflow.record.state import OLD_PAGE, PAGE
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.same_data import Listing
from ecb_dask.workflow.weak import Hints, lasting_spec, read_hints, with_hints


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
    weak: Sequence[str] = ()
    classes: str | None = None
    embed: str | None = None
    embed_model: str | None = None

    def over(self, record: Record) -> "InputFlags":
        """These flags, and the last fit's for any that are not given. An empty text drops a flag."""
        flags = {}
        for name in KEPT_FLAGS:
            value = getattr(self, name)
            if value is None or value == ():
                value = record.inputs.get(name) or value
            # The empty text is itself a marker for no label.
            flags[name] = getattr(InputFlags, name) if value in ("", [""]) and name != "unlabelled" else value
        return replace(self, **flags)


KEPT_FLAGS = [flag.name for flag in fields(InputFlags) if flag.name not in ("data", "labels")]


@dataclass(frozen=True)
class Job:
    inputs: InputFlags
    dataset: Dataset
    labels: Labels
    state: dict[str, Any]  # what the result says of the record that the labels are from
    record: Record | None  # with changes that are saved once the fit has succeeded
    method: str
    estimator: Any
    key: str  # equal for jobs that must give the same result
    listing: Listing  # of the data, from before it was opened
    reopen: Callable[[], "Job"]
    hints: Hints
    kept_flags: Sequence[str] = ()  # those that were not given, and are as in the last fit


def open_job(
    asked: InputFlags,
    method: str | None,
    settings: dict[str, Any],
    seed: int | None,
    folder: RunFolder | None,
    fresh: bool = False,
    scratch: str | None = None,
) -> Job:
    """Open a fit, without writing anything. What is not given is as in the `folder`'s last fit.

    The labels that are `asked` for join those that the folder has already.
    `scratch` is where the workers may unpack data that can only be read from its start.
    """
    if folder is None:
        record = Record("", read=False)
    else:
        record = fresh_record(folder) if fresh else stored_record(folder, asked.data)
    inputs, last = asked.over(record), record.inputs
    if not (inputs.labels or inputs.weak or inputs.classes or record.standing):
        raise InputError("there are no labels to fit; give --labels")
    kept = [name for name in KEPT_FLAGS if getattr(inputs, name) and not getattr(asked, name)]
    kept += ["method"] * (method is None and last.get("method", "ecb") != "ecb")
    kept += ["seed"] * (seed is None and bool(last.get("seed")))
    method = method or last.get("method", "ecb")
    earlier = remembered_settings(record) if method == last.get("method") else {}
    if seed is not None:
        earlier.pop("random_state", None)
    kept += ["set"] * bool(earlier.keys() - settings.keys())
    settings, seed = earlier | settings, last.get("seed", 0) if seed is None else seed
    listing = Listing(inputs.data, [*inputs.labels, *label_sources(record), *hint_files(inputs)])
    make_estimator(method, settings, {})  # A slip in the settings is told before the data is read.
    kept = [f"--{name.replace('_', '-')}" for name in kept]
    try:
        check_hints(inputs, method)
        dataset = take_inputs(record, inputs, scratch)
    except InputError as error:
        if flag := next((flag for flag in kept if flag in str(error)), None):
            raise InputError(f"{error} ({flag} is kept from the last fit; {flag} '' drops it)") from error
        raise
    inputs = with_lasting_paths(inputs, dataset)
    remember(record, inputs, method, settings, seed)
    reopen = partial(open_job, asked, method, settings, seed, folder, fresh, scratch)
    return replace(make_job(record, inputs, dataset, listing, reopen), record=record, kept_flags=kept)


def reopen_job(folder: RunFolder, run: Run | None) -> Job:
    """The folder's fit once more, on the labels that its record has now."""
    inputs = InputFlags(_data_path(stored_record(folder), run), ())
    return open_job(inputs, None, {}, None, folder, scratch=folder.scratch)


def present_record(folder: RunFolder) -> Record:
    """The folder's record, with any edits of its table. Those need the data."""
    record = stored_record(folder)
    if not record.inputs:
        raise InputError(f"{folder.url} has no labels yet; give the --out of `ecb fit` or `ecb label`")
    if table.is_edited(record):
        dataset = take_inputs(record, remembered_flags(record, _data_path(record, None)))
        identify_new_rows(record, dataset, Executor())
    return record


def make_job(
    record: Record, inputs: InputFlags, dataset: Dataset, listing: Listing, reopen: Callable[[], Job]
) -> Job:
    """A fit of the labels that stand in `record`, by the method and settings that it remembers."""
    method = record.inputs["method"]
    labels, hints = read_hints(record, dataset, inputs.weak, inputs.classes, inputs.encoding)
    estimator = make_estimator(
        method, remembered_settings(record), defaults_for(record.inputs["seed"], dataset)
    )
    if inputs.unlabelled and "unlabelled" in estimator.get_params():
        # The saved model gives the first marker to a row with no answer, and -1 may be a class here.
        estimator.set_params(unlabelled=[_marker(text, labels) for text in inputs.unlabelled])
    data = dataset.rows.fingerprint or uuid4().hex
    key = checkpoint_key("fit", data, dataset.id, labels, method, parameters(estimator))
    key = checkpoint_key("fit", key, inputs.batch) if inputs.batch else key
    if hints.weak or inputs.embed:
        key = checkpoint_key("fit", key, hints.weak and hints.weak.checksum, hints.texts, inputs.embed_model)
    named = [source_name(str(spec), dataset) for spec in inputs.labels]
    state = record.state() | record.tally(named)
    if not inputs.labels:
        inputs = replace(
            inputs, labels=label_sources(record) + [table.table_path(record)] * bool(record.table)
        )
    return Job(inputs, dataset, labels, state, None, method, estimator, key, listing, reopen, hints)


def rows_to_fit(job: Job, rows: Rows, folder: RunFolder, stages: Stages) -> tuple[Rows, dict[str, Any]]:
    """The data's `rows`, or its vectors, with any hints; and what the summary's inputs say of those."""
    model: Any = job.inputs.embed_model
    facts: dict[str, Any] = {}
    if job.dataset.embed:
        done = embedding.embed(job.dataset, folder.url, model, stages)
        rows, model, facts = (
            replace(done.rows, batch=rows.batch),
            done.encoder,
            embedding.describe(job.dataset, done),
        )
    if job.hints.weak:
        facts |= {
            "weak": job.inputs.weak,
            "weak_checksum": job.hints.weak.checksum,
            "classes": job.inputs.classes,
        }
    return with_hints(rows, job.labels, job.hints, model, stages), facts


def defaults_for(seed: int, dataset: Dataset) -> dict[str, Any]:
    """An empty text or a damaged picture has no vector, and has been named already."""
    return {"random_state": seed, "missing": dataset.embed and "skip"}


def hint_files(inputs: InputFlags) -> list[str]:
    """They may lie in the data's folder, and are no part of the data."""
    return [*inputs.weak, *filter(None, [inputs.classes])]


def check_hints(inputs: InputFlags, method: str) -> None:
    if (inputs.weak or inputs.classes) and method != "ecb":
        raise InputError(f"the method {method} takes no --weak or --classes; drop --method")
    if both := sorted(set(inputs.weak) & set(inputs.labels)):
        raise InputError(f"{both[0]} is in both --labels and --weak; give it only where it belongs")
    if inputs.classes and not (inputs.embed or inputs.embed_model):
        raise InputError(
            "--classes embeds the names as the rows are; give --embed COLUMN, or for rows that are vectors"
            " already, name their model with --embed-model"
        )
    if inputs.embed_model and not (inputs.embed or inputs.classes):
        raise InputError("--embed-model has nothing to embed; give --embed COLUMN or --classes FILE")


def with_lasting_paths(inputs: InputFlags, dataset: Dataset) -> InputFlags:
    """Paths that hold from any working folder."""
    weak, classes = (
        [lasting_spec(spec, dataset) for spec in inputs.weak],
        inputs.classes and locate(inputs.classes),
    )
    return replace(inputs, weak=weak, classes=classes, embed_model=model_name(inputs.embed_model))


def take_inputs(record: Record, inputs: InputFlags, scratch: str | None = None) -> Dataset:
    """Open the data, find the record's rows in it, and take the labels of `inputs` into the record."""
    specs, executor = list(map(str, inputs.labels)), Executor.choose(in_memory=False)
    # A column that once gave labels never becomes a feature.
    dataset = open_inputs(
        replace(inputs, labels=[*specs, *label_sources(record), *record.inputs.get("weak", ())]), scratch
    )
    our_table, was_ours = table.table_path(record), record.table is not None and not record.replaces
    added = table.take_edits(record)
    table.take_added(record, added, dataset.rows.n_rows, follow(record, dataset, executor))
    specs = [spec for spec in specs if not (was_ours and record.table and locate(spec) == our_table)]
    how = inputs.unlabelled or UNLABELLED, inputs.encoding, executor, inputs.label_column
    # These belong to the data and to the folder, so they are read whether or not they are named.
    unasked = [] if inputs.labels else [name for name in record.sources if name in dataset.columns]
    names = [source_name(spec, dataset) for spec in specs]
    if table.note_own_table(record, wanted=was_ours or our_table in names or not (names or record.replaces)):
        unasked += [our_table] * (our_table not in names)
    for name in unasked:
        take_sources(record, [(name, read_source(name, dataset, *how))])
    named = [(name, read_source(spec, dataset, *how)) for name, spec in zip(names, specs, strict=True)]
    used = {folded(source.label_column or "") for _, source in named}
    is_new = inputs.label_column != record.inputs.get("label_column")
    if inputs.label_column and is_new and inputs.labels and folded(inputs.label_column) not in used:
        raise InputError(f"No label table has a column {inputs.label_column!r}; check --label-column.")
    for name, source in named:
        check_exported(record, name, source, dataset)
    take_sources(record, named)
    check_placed(record, dataset)
    return dataset


def check_exported(record: Record, name: str, source: LabelSource, dataset: Dataset) -> None:
    """An export with a few corrections would turn all the model's other guesses into trusted labels."""
    n_new = len(set(source.rows.tolist()) - record.standing.keys())
    if not n_new or name in dataset.columns or folded(source.label_column or "label") != "label":
        return
    if not is_export(name):
        return
    if record.standing and 2 * n_new > dataset.rows.n_rows:
        raise InputError(
            f"{name} is an export, so {n_new:,} of a model's guesses would become trusted labels; give only"
            " the rows that you have checked, in a table `id,label` or `row,label`, or give it as --weak"
        )
    warn(
        f"{name} is an export, and its labels are taken as true. If some are a model's unchecked guesses,"
        " the estimated error is too low; delete those, or give them as --weak."
    )


def label_sources(record: Record) -> list[str]:
    """The files and columns that have given labels."""
    return [name for name in record.sources if name not in (PAGE, OLD_PAGE)]


def remember(record: Record, inputs: InputFlags, method: str, settings: dict[str, Any], seed: int) -> None:
    flags = asdict(replace(inputs, data=locate(inputs.data)))
    record.remember({name: flags[name] for name in flags if name != "labels"}, method, settings, seed)


def remembered_flags(record: Record, data: str) -> InputFlags:
    return InputFlags(data, ()).over(record)


def remembered_settings(record: Record) -> dict[str, Any]:
    literals = record.inputs.get("settings", {}).items()
    return {name: float(text) if text.endswith("inf") else ast.literal_eval(text) for name, text in literals}


def _data_path(record: Record, run: Run | None) -> str:
    """Where the data was; or where it is if it moved along with the run, or as `summary.json` was told."""
    places = [data := record.inputs["data"]]
    if not any(map(is_url, (data, record.folder, record.inputs["folder"]))):
        places.append(os.path.normpath(f"{record.folder}/{os.path.relpath(data, record.inputs['folder'])}"))
    return str(next(filter(listing, places + ([run.summary["inputs"]["data"]] if run else [])), data))


def open_inputs(inputs: InputFlags, scratch: str | None = None) -> Dataset:
    """The data, whose columns of labels and batches are no features."""
    names = [*inputs.labels, *hint_files(inputs), *filter(None, [inputs.label_column, inputs.batch])]
    if inputs.batch in (inputs.features or ()):
        raise InputError(f"{inputs.batch!r} is the batch, which is no feature; take it out of --features.")
    dataset = open_data(
        inputs.data,
        inputs.features,
        inputs.id,
        inputs.encoding,
        labels=names,
        scratch=scratch,
        embed=inputs.embed,
    )
    if inputs.batch:
        batch_column(dataset, inputs.batch)
    return dataset


def _marker(text: str, labels: Labels) -> str | int:
    return int(text) if labels.classes.dtype.kind in "iuf" and text.removeprefix("-").isdecimal() else text
