"""Opens and checks what a fit is asked to do, before any long work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from functools import partial
from typing import Any
from uuid import uuid4

from ecb_dask.algorithms.stages import checkpoint_key
from ecb_dask.blocks import Executor
from ecb_dask.classic import METHODS
from ecb_dask.encoders.encoder import model_name
from ecb_dask.errors import InputError
from ecb_dask.estimators.ecb import ECBClassifier
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.io.labels.classes import UNLABELLED
from ecb_dask.io.labels.sources import LabelSource, read_source
from ecb_dask.io.locations import listing, locate
from ecb_dask.io.results.export import is_export
from ecb_dask.io.values import folded, warn
from ecb_dask.models.labels import Labels
from ecb_dask.workflow.folder import RunFolder
from ecb_dask.workflow.record import table
from ecb_dask.workflow.record.follow import check_placed, follow, identify_new_rows
from ecb_dask.workflow.record.opening import fresh_record, stored_record
from ecb_dask.workflow.record.positions import check_positions
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.sources import source_name, take_sources
from ecb_dask.workflow.record.untaken import warn_of_untaken
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.same_data import Listing, find_data
from ecb_dask.workflow.weak import Hints, lasting_spec, read_hints

# Parameters that a flag stands for, since the estimator is not the one that reads or schedules here.
BY_FLAG = {"n_jobs": "--workers", "unlabelled": "--unlabelled", "verbose": "--quiet"}


@dataclass(frozen=True)
class InputFlags:
    """The flags of a fit, under their names on the command line. `settings` are those of --set."""

    data: str
    labels: Sequence[str] = ()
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
    method: str | None = None
    seed: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    def over(self, record: Record) -> "InputFlags":
        """Return these flags, with the last fit's for any that are not given. An empty text drops a flag."""
        flags: dict[str, Any] = {}
        for name in KEPT_FLAGS:
            if (value := getattr(self, name)) in (None, ()):
                value = record.inputs.get(name) or value
            # The empty text is itself a marker for no label.
            flags[name] = getattr(InputFlags, name) if value in ("", [""]) and name != "unlabelled" else value
        flags |= {"method": flags["method"] or "ecb", "seed": flags["seed"] or 0}
        earlier = record.settings if flags["method"] == record.inputs.get("method") else {}
        if self.seed is not None:
            earlier.pop("random_state", None)
        return replace(self, **flags, settings=earlier | self.settings)

    def added_to(self, asked: "InputFlags") -> list[str]:
        """Name the flags that were not `asked` for as they are here, and are not at their defaults."""
        values = {name: value for name, value in vars(self).items() if value and value != "ecb"}
        added = [name for name in values if values[name] != getattr(asked, name)]
        return ["--set" if name == "settings" else f"--{name.replace('_', '-')}" for name in added]

    def files_beside(self, record: Record) -> list[str]:
        """List the labels of every kind. They may lie in the data's folder, and are no part of the data."""
        return [*self.labels, *record.label_files, *self.weak, *filter(None, [self.classes])]

    def estimator(self, **settings: Any) -> Any:
        """Make the checked estimator, with any further `settings`.

        With --embed it skips rows that have no vector, since a warning has named those already.
        """
        kind = ECBClassifier if self.method == "ecb" else METHODS[str(self.method)]
        estimator = kind(random_state=self.seed, missing="skip" if self.embed else "auto")
        names = list(parameters(estimator))
        for name in self.settings:
            if name in BY_FLAG:
                raise InputError(f"{name} has no effect in `ecb fit`; use {BY_FLAG[name]}")
            if name not in names:
                close = get_close_matches(name, names, n=1)
                remedy = f"did you mean {close[0]}?" if close else f"it has {', '.join(names)}"
                raise InputError(f"--set: the method {self.method} has no parameter {name!r}; {remedy}")
        estimator.set_params(**self.settings | settings)._check_parameters()
        return estimator

    def check(self) -> None:
        """Refuse what is wrong whatever the data holds."""
        self.estimator()
        if (self.weak or self.classes) and self.method != "ecb":
            raise InputError(f"the method {self.method} takes no --weak or --classes; drop --method")
        if both := sorted(set(self.weak) & set(self.labels)):
            raise InputError(f"{both[0]} is in both --labels and --weak; give it only where it belongs")
        if self.classes and not (self.embed or self.embed_model):
            raise InputError(
                "--classes embeds the names as the rows are; give --embed COLUMN, or for rows that are"
                " vectors already, name their model with --embed-model"
            )
        if self.embed_model and not (self.embed or self.classes):
            raise InputError("--embed-model has nothing to embed; give --embed COLUMN or --classes FILE")
        if self.batch in (self.features or ()):
            raise InputError(f"{self.batch!r} is the batch, which is no feature; take it out of --features.")


KEPT_FLAGS = [flag.name for flag in fields(InputFlags) if flag.name not in ("data", "labels", "settings")]


@dataclass(frozen=True)
class Job:
    """A fit that is ready to run: its opened data, its labels and its estimator."""

    inputs: InputFlags
    dataset: Dataset
    labels: Labels
    hints: Hints
    state: dict[str, Any]  # what the result says of the record that the labels are from
    estimator: Any
    key: str  # equal for jobs that must give the same result
    listing: Listing  # of the data, from before it was opened
    reopen: Callable[[], "Job"]
    record: Record | None = None  # with changes that are saved once the fit has succeeded
    kept_flags: Sequence[str] = ()  # those that were not given, and are as in the last fit


def open_job(
    asked: InputFlags, folder: RunFolder | None, fresh: bool = False, scratch: str | None = None
) -> Job:
    """Open a fit, without writing anything. What is not given is as in the `folder`'s last fit.

    The labels that are `asked` for join those that the folder has already.
    `scratch` is where the workers may unpack data that can only be read from its start.
    """
    if folder is None:
        record = Record("", read=False)
    else:
        record = fresh_record(folder) if fresh else stored_record(folder, asked.data)
    flags = asked.over(record)
    if not (flags.labels or flags.weak or flags.classes or record.standing):
        raise InputError("there are no labels to fit; give --labels")
    kept = flags.added_to(asked)
    try:
        opened = take_inputs(record, flags, scratch)
    except InputError as error:
        for flag in kept:
            if flag in str(error) and flag not in ("--method", "--set"):
                raise InputError(f"{error} ({flag} is kept from the last fit; {flag} '' drops it)") from error
        raise
    job = make_job(record, *opened, reopen=partial(open_job, asked, folder, fresh, scratch))
    check_positions(record, job.dataset, job.hints.positional)
    return replace(job, record=record, kept_flags=kept)


def last_flags(record: Record, run: Run | None = None) -> InputFlags:
    """Return the flags of the record's last fit.

    If the data is gone, it is looked for beside the run, and then where `summary.json` says.
    """
    data = find_data(record.inputs["data"], record.inputs["folder"], record.folder)
    return InputFlags(run.summary["inputs"]["data"] if run and not listing(data) else data).over(record)


def present_record(folder: RunFolder) -> Record:
    """Return the folder's record, with any edits of its table. Only those need the data."""
    warn_of_untaken(folder.url)
    record = stored_record(folder)
    if not record.inputs:
        raise InputError(f"{folder.url} has no labels yet; give the --out of `ecb fit` or `ecb label`")
    if table.is_edited(record):
        identify_new_rows(record, take_inputs(record, last_flags(record))[1], Executor())
    return record


def take_inputs(
    record: Record, flags: InputFlags, scratch: str | None = None
) -> tuple[InputFlags, Dataset, Listing]:
    """Open the data, and bring the record up to date with it and with the `flags` and their labels.

    The flags come back with paths that hold from any working folder.
    """
    flags.check()
    dataset, listing = open_inputs(record, flags, scratch)
    _take_labels(record, flags, dataset)
    weak = [lasting_spec(spec, dataset) for spec in flags.weak]
    classes = flags.classes and locate(flags.classes)
    flags = replace(flags, weak=weak, classes=classes, embed_model=model_name(flags.embed_model))
    facts = {"data": locate(flags.data), "ever_weak": sorted({*record.inputs.get("ever_weak", ()), *weak})}
    record.remember({name: getattr(flags, name) for name in KEPT_FLAGS} | facts, flags.settings)
    return flags, dataset, listing


def open_inputs(record: Record, flags: InputFlags, scratch: str | None) -> tuple[Dataset, Listing]:
    """Open the data, and list its files. No column that names the batch or ever gave labels is a feature."""
    listing = Listing(flags.data, beside := flags.files_beside(record))
    names = [*beside, *record.inputs.get("ever_weak", ()), *filter(None, [flags.label_column, flags.batch])]
    how = flags.features, flags.id, flags.encoding
    dataset = open_data(flags.data, *how, labels=names, scratch=scratch, embed=flags.embed)
    if flags.batch:
        dataset.column(flags.batch, "--batch")
    return dataset, listing


def make_job(
    record: Record, flags: InputFlags, dataset: Dataset, listing: Listing, reopen: Callable[[], Job]
) -> Job:
    """Prepare a fit of the labels that stand in `record`. `reopen` prepares it again from the files."""
    labels, hints = read_hints(record, dataset, flags.weak, flags.classes, flags.encoding)
    estimator = flags.estimator()
    if flags.unlabelled:
        # The saved model gives the first marker to a row with no answer, and -1 may be a class here.
        estimator.set_params(unlabelled=[_marker(text, labels) for text in flags.unlabelled])
    data = dataset.rows.fingerprint or uuid4().hex, dataset.id, flags.batch, flags.embed_model
    given = labels, hints.weak and hints.weak.checksum, hints.texts
    key = checkpoint_key("fit", *data, *given, flags.method, parameters(estimator))
    state = record.state() | record.tally([source_name(spec, dataset) for spec in flags.labels])
    if not flags.labels:
        flags = replace(flags, labels=record.label_files + [table.table_path(record)] * bool(record.table))
    return Job(flags, dataset, labels, hints, state, estimator, key, listing, reopen)


def parameters(estimator: Any) -> dict[str, Any]:
    """Return the estimator's parameters that bear on the result."""
    return {name: value for name, value in estimator.get_params().items() if name not in BY_FLAG}


def _take_labels(record: Record, flags: InputFlags, dataset: Dataset) -> None:
    """Find the record's rows in the data, and take in the labels of the `flags` and of the run's table."""
    specs, executor = flags.labels, Executor.choose(in_memory=False)
    our_table, was_ours = table.table_path(record), record.table is not None and not record.replaces
    added = table.take_edits(record)
    table.take_added(record, added, dataset.rows.n_rows, follow(record, dataset, executor))
    specs = [spec for spec in specs if not (was_ours and record.table and locate(spec) == our_table)]
    how = flags.unlabelled or UNLABELLED, flags.encoding, executor, flags.label_column
    # These belong to the data and to the folder, so they are read whether or not they are named.
    unasked = [] if flags.labels else [name for name in record.sources if name in dataset.columns]
    names = [source_name(spec, dataset) for spec in specs]
    if table.note_own_table(record, wanted=was_ours or our_table in names or not (names or record.replaces)):
        unasked += [our_table] * (our_table not in names)
    for name in unasked:
        take_sources(record, [(name, read_source(name, dataset, *how))])
    named = [(name, read_source(spec, dataset, *how)) for name, spec in zip(names, specs, strict=True)]
    used = {folded(source.label_column or "") for _, source in named}
    is_new = flags.label_column != record.inputs.get("label_column")
    if flags.label_column and is_new and flags.labels and folded(flags.label_column) not in used:
        raise InputError(f"No label table has a column {flags.label_column!r}; check --label-column.")
    for name, source in named:
        _check_exported(record, name, source, dataset)
    take_sources(record, named)
    check_placed(record, dataset)


def _check_exported(record: Record, name: str, source: LabelSource, dataset: Dataset) -> None:
    """Refuse an export as labels, or warn of it, since a model's guesses would become trusted labels."""
    n_new = len(set(source.rows.tolist()) - record.standing.keys())
    is_label = folded(source.label_column or "label") == "label"
    if not (n_new and is_label and name not in dataset.columns and is_export(name)):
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


def _marker(text: str, labels: Labels) -> str | int:
    return int(text) if labels.classes.dtype.kind in "iuf" and text.removeprefix("-").isdecimal() else text
