"""Takes `--labels` into the record. An unchanged file changes nothing, and a changed one its own labels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.labels.sources import LabelSource
from ecb_dask.io.locations import exists, locate
from ecb_dask.io.values import as_text, some, warn
from ecb_dask.kernels.arrays import Array
from ecb_dask.workflow.record.follow import AFRESH
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.state import OLD_PAGE, Label, Source


class Line(NamedTuple):
    """What a source says of one row."""

    text: str | None
    group: str | None
    value: Any

    def repeats(self, label: Label | None) -> bool:
        return label is not None and (label.text, label.group) == (self.text, self.group)


def lines_of(rows: Array, values: Array, groups: Array | None) -> dict[int, Line]:
    """Return what a source says of each of its rows."""
    texts = {value: None if value is None else as_text(value) for value in set(values.tolist())}
    of_groups = [None] * len(rows) if groups is None else groups.tolist()
    lines = map(Line, map(texts.get, values.tolist()), of_groups, values.tolist())
    return dict(zip(rows.tolist(), lines, strict=True))


def source_name(spec: str, dataset: Dataset) -> str:
    """Return the name that the record knows a source by: a column's name, or a file's whole path."""
    path = locate(spec)
    inside = [name for name in (spec, path.removeprefix(f"{dataset.path}/")) if name in dataset.columns]
    return inside[0] if inside else path if exists(path) else spec


def take_sources(record: Record, named: Sequence[tuple[str, LabelSource]]) -> None:
    """Take in the sources that one command names. A later one corrects an earlier one."""
    names = list(dict.fromkeys(name for name, _ in reversed(named)))[::-1]
    unnamed = [name for name in record.label_files if name not in names]
    n_keys = record.n_keys
    for name in names:
        read = dict(named)[name]
        lines, is_new = lines_of(read.rows, read.values, read.groups), name not in record.sources
        if is_new and (earlier := _earlier_version(record, lines, unnamed)):
            source = record.sources[earlier]
            numbering = (read.numbered and _numbering(name, source, lines)) or {row: row for row in lines}
            rows = [
                numbering[number]
                for number in lines
                if lines[number].repeats(source.labels.get(numbering[number]))
            ]
            record.stage("copy", source=name, of=earlier, rows=rows)
        take_source(record, name, lines, read.numbered, read.dtype)
        if is_new:
            _keep_old_corrections(record, name)
    record.has_new_classes |= record.n_keys > n_keys
    _check_same_task(record, names, unnamed, n_keys)
    for place, name in enumerate(names):
        labels, before = record.sources[name].labels, set(names[:place])
        _repeat(record, name, [row for row in labels if record.standing[row].source in before])


def take_source(
    record: Record, name: str, lines: Mapping[int, Line], numbered: bool, dtype: str | None
) -> None:
    """Record how a source's `lines` differ from what it said before. `numbered` says that it has no ids."""
    source = record.sources.get(name, Source())
    numbering = _numbering(name, source, lines) if numbered else None
    if numbering:
        lines = {numbering[number]: line for number, line in lines.items()}
    if name not in record.sources or (source.dtype, source.numbering) != (dtype, numbering):
        record.stage("source", source=name, dtype=dtype, renumbered=numbering is None)
    labels = record.sources[name].labels
    record.withdraw(name, [row for row in labels if row not in lines])
    new = {row: line for row, line in lines.items() if not line.repeats(labels.get(row))}
    record.give(name, {row: new[row].value for row in new}, {row: new[row].group for row in new})


def _repeat(record: Record, name: str, rows: list[int]) -> None:
    """Make these labels of a source the latest again."""
    if rows:
        labels = [record.sources[name].labels[row] for row in rows]
        _, _, texts, keys, groups, _ = map(list, zip(*labels, strict=True))
        record.stage("label", source=name, rows=rows, texts=texts, keys=keys, groups=groups)


def _keep_old_corrections(record: Record, name: str) -> None:
    """Let the corrections of version 0.2.0's page stand over a file that it had copied.

    That page copied a fit's labels, and did not note from which file. A file that it mostly agrees with is
    taken for that one, so where the two differ the page has the correction.
    """
    old, new = record.sources.get(OLD_PAGE, Source()).labels, record.sources[name].labels
    shared = [row for row in new if row in old and record.standing[row].source == name]
    differing = [row for row in shared if old[row].key != new[row].key]
    if differing and 2 * (len(shared) - len(differing)) > len(new):
        _repeat(record, OLD_PAGE, differing)
        warn(
            f"On {len(differing):,} rows ({some(differing)}) the page's correction stands, and not the label"
            f" in {name}; to change those, give them in a file of their own."
        )


def _earlier_version(record: Record, lines: Mapping[int, Line], unnamed: Sequence[str]) -> str | None:
    """Find the source that a new file was moved or copied from, by having most of its lines."""

    def n_repeated(name: str) -> int:
        source = record.sources[name]
        numberings = source.numbering or {}, {row: row for row in source.labels}
        return max(_n_repeated(source, lines, numbering) for numbering in numberings)

    versions = [name for name in unnamed if 2 * n_repeated(name) > len(record.sources[name].labels)]
    return max(versions, key=n_repeated, default=None)


def _n_repeated(source: Source, lines: Mapping[int, Line], numbering: Mapping[int, int]) -> int:
    return sum(
        number in lines and lines[number].repeats(source.labels.get(row)) for number, row in numbering.items()
    )


def _numbering(name: str, source: Source, lines: Mapping[int, Line]) -> dict[int, int] | None:
    """Return the rows that a file's numbers stand for, or None if they are of the data's present order."""
    numbering = source.numbering or {}
    moved = {number: row for number, row in numbering.items() if number != row and row in source.labels}
    if not moved:
        return None
    placed = {row: row for row in moved.values() if row >= 0}
    as_then, as_now = _n_repeated(source, lines, moved), _n_repeated(source, lines, placed)
    if lines.keys() <= numbering.keys():
        if _n_repeated(source, lines, numbering) == len(lines) == len(source.labels):
            return numbering
        if as_then > as_now and 2 * as_then > len(moved.keys() & lines.keys()):
            return numbering
    if not placed or (as_now > as_then and 2 * as_now > len(placed)):
        return None
    raise InputError(
        f"{name} names rows by number, and both it and the order of the data have changed, so its numbers can"
        " be read two ways; restore it, and give the changes in a new file"
    )


def _check_same_task(record: Record, named: Sequence[str], unnamed: Sequence[str], n_keys: int) -> None:
    """Refuse files with only new classes beside earlier labels, since they are probably for another task."""
    new = {label.key for name in named for label in record.sources[name].labels.values()} - {None}
    kept = {label.key for label in record.standing.values() if label.source in unnamed} - {None}
    if len(new) > 1 and len(kept) > 1 and all((key or 0) > n_keys for key in new):
        names = [record.classes[key or 0].name for key in kept]
        raise InputError(
            f"{record.folder} has labels of quite other classes ({some(sorted(names, key=str))}) from"
            f" {unnamed[0]}; name that in --labels too, or {AFRESH}"
        )
