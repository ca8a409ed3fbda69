"""Reads a run's record, changes it, and saves the changes all at once."""

import json
import re
import time
from ast import literal_eval
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.labels.classes import UNLABELLED, make_labels, markers
from ecb_dask.io.labels.tables import label_values
from ecb_dask.io.locations import digest
from ecb_dask.io.values import as_text, some, spelling_key
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.colours import class_colour
from ecb_dask.models.labels import Labels
from ecb_dask.workflow.folder import RECORD
from ecb_dask.workflow.record.journal import Journal, Overtaken
from ecb_dask.workflow.record.state import OLD_PAGE, PAGE, Class, Event, Identity, State


class Record(State):
    """A run's labels, classes and audits. A change shows here at once, but is written only by `save`."""

    def __init__(self, folder: str, read: bool = True) -> None:
        """Read the folder's record. Without `read`, start an empty one, whose saving replaces it."""
        super().__init__()
        self.folder, self.journal = folder, Journal(f"{folder}/{RECORD}")
        self.replaces = not read
        self.has_new_classes = False  # from files, in which a word may be meant as no label
        self.unsaved: list[Event] = []
        for entry in self.journal.read() if read else ():
            for event in entry["events"]:
                self.apply(event)
        self._saved = self.order, self.n_keys

    def stage(self, event: str, /, **arguments: Any) -> None:
        """Apply an event, and keep it for the next `save`."""
        self.apply((event, arguments))
        self.unsaved.append((event, arguments))

    def save(self) -> None:
        """Write the changes.

        If this raises, none was written, and this record is again as the disk has it.
        """
        if not self.unsaved:
            return
        entry = {"time": int(time.time()), "events": self.unsaved}
        try:
            (self.journal.replace if self.replaces else self.journal.append)(entry)
        except (Overtaken, OSError) as error:
            ours, (seen, n_keys) = self.unsaved, self._saved
            vars(self).update(vars(Record(self.folder)))
            if isinstance(error, OSError):
                raise
            # Commands note their audits without holding the folder. Only a new class can then clash.
            makes_class = any(name == "class" for name, _ in ours)
            if self.labels_version > seen or (makes_class and self.n_keys > n_keys):
                raise InputError(
                    f"another command changed the labels of {self.folder} meanwhile; do this again"
                ) from None
            for name, arguments in ours:
                self.stage(name, **arguments)
            return self.save()
        self.unsaved, self.replaces, self._saved = [], False, (self.order, self.n_keys)

    def give(
        self, source: str, labels: Mapping[int, Any], groups: Mapping[int, str | None] | None = None
    ) -> None:
        """Label rows with classes' names. None takes a row's label back, whoever gave it."""
        if labels:
            keys = self.keys_for(labels.values(), by_old_names=source != PAGE)
            texts = [None if name is None else as_text(name) for name in labels.values()]
            of_rows = [groups.get(row) for row in labels] if groups else [None] * len(labels)
            self.stage("label", source=source, rows=list(labels), texts=texts, keys=keys, groups=of_rows)

    def withdraw(self, source: str, rows: Iterable[int]) -> None:
        """Erase a source's own labels, so that whatever stood on those rows before them stands again."""
        if rows := list(rows):
            self.stage("withdraw", source=source, rows=rows)

    def identify(self, identities: Mapping[int, Identity]) -> None:
        """Note rows' identities. Every labelled row needs one before the record is saved."""
        if new := {
            row: identity for row, identity in identities.items() if self.identities.get(row) != identity
        }:
            ids, checksums = map(list, zip(*new.values(), strict=True))
            self.stage("identify", rows=list(new), ids=ids, checksums=checksums)

    def remember(self, flags: dict[str, Any], settings: Mapping[str, Any]) -> None:
        """Note how the run is fitted, for the commands that fit it again. Settings are Python literals."""
        literals = {name: repr(value) for name, value in settings.items()}
        inputs = json.loads(json.dumps(flags | {"folder": self.folder, "settings": literals}))
        if inputs != self.inputs:
            self.stage("inputs", inputs=inputs)

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters that the last fit was given with --set."""
        literals = self.inputs.get("settings", {}).items()
        return {name: float(text) if text.endswith("inf") else literal_eval(text) for name, text in literals}

    @property
    def label_files(self) -> list[str]:
        """The files and columns that have given labels."""
        return [name for name in self.sources if name not in (PAGE, OLD_PAGE)]

    def as_classes(self, texts: Iterable[str]) -> list[Any]:
        """Return the class that each text names: a number if a table reads one, and None for no label."""
        texts = list(texts)
        meanings = {text: label_values(np.array([text], object), self.markers)[0] for text in set(texts)}
        return [meanings[text] for text in texts]

    def keys_for(self, names: Iterable[Any], by_old_names: bool = True) -> list[int | None]:
        """Return the key of each name's class.

        New classes are made, in the order in which a fit sorts them.
        """
        names, keys = list(names), dict[Any, int | None]({None: None})
        for name in sorted(set(names) - {None}, key=lambda name: (isinstance(name, str), name)):
            known = self.classes.get(self.keys.get(as_text(name), 0))
            if known is None or not (by_old_names or as_text(known.name) == as_text(name)):
                plain = name.item() if isinstance(name, np.generic) else name
                self.stage("class", key=self.n_keys + 1, name=plain, colour=class_colour(self.n_keys))
            keys[name] = self.keys[as_text(name)]
        return [keys[name] for name in names]

    def class_named(self, name: Any) -> Class:
        """Return the class that has or once had this name, or refuse the name."""
        if (found := self.classes.get(self.keys.get(as_text(name), 0))) is None:
            names = [class_.name for class_ in self.classes.values()]
            raise InputError(f"the run has no class {name!r}; it has {some(names, 12)}")
        return found

    def rename(self, old: str, new: str) -> None:
        """Rename a class, or merge it into one that is called `new`. Files may go on using the old name."""
        renamed = self.class_named(old)
        if (name := self.as_classes([new])[0]) is None:
            raise InputError(f"{new!r} means no label; choose another name")
        for twin in self._spelled_like(renamed.name, renamed):  # A fit takes them for one class.
            self.stage("merge", key=twin.key, into=renamed.key)
        if twins := self._spelled_like(name, renamed):
            self.stage("merge", key=renamed.key, into=twins[0].key)
        else:
            self.stage("class", **renamed._replace(name=name)._asdict())

    def _spelled_like(self, name: Any, but: Class) -> list[Class]:
        return [
            class_
            for class_ in self.classes.values()
            if class_ != but and spelling_key(class_.name) == spelling_key(name)
        ]

    def recolour(self, name: str, colour: str) -> None:
        if not re.fullmatch("#[0-9a-fA-F]{6}", colour):
            raise InputError(f"{colour!r} is no colour; write it as '#1a9850'")
        self.stage("class", **self.class_named(name)._replace(colour=colour.lower())._asdict())

    @property
    def markers(self) -> Any:
        """The values that mean no label."""
        return self.inputs.get("unlabelled") or UNLABELLED

    def names(self) -> dict[int, str]:
        """Return the class of each row that has a label, as text, the oldest label first."""
        names = {key: as_text(class_.name) for key, class_ in self.classes.items()}
        return {row: names[label.key] for row, label in self.standing.items() if label.key is not None}

    def name_of(self, row: int) -> str:
        return as_text(self.classes[self.standing[row].key or 0].name)

    def present_name(self, text: str) -> str:
        """Return what a class is called now, after any renaming or merging."""
        return as_text(self.classes[self.keys[text]].name) if text in self.keys else text

    def legend(self, names: Iterable[Any]) -> list[Class]:
        """Return the key and colour of each of a result's classes. Unknown ones are numbered in order."""
        known = (self.classes.get(self.keys.get(as_text(name), 0)) for name in names)
        return [class_ or Class(place + 1, None, class_colour(place)) for place, class_ in enumerate(known)]

    def labels(self, n_rows: int) -> Labels:
        """Return the labels that stand, checked, as a fit takes them."""
        rows, values, groups, marks = self.given()
        return make_labels(rows, values, n_rows, groups, marks)

    def given(self) -> tuple[Array, Array, Array | None, Any]:
        """Return the standing labels' rows, values and any groups, and the values that mean no label."""
        given = {row: label for row, label in self.standing.items() if label.key is not None}
        names = {key: self.classes[key or 0].name for key in {label.key for label in given.values()}}
        dtypes = {self.sources[source].dtype for source in {label.source for label in given.values()}}
        if any(isinstance(name, str) for name in names.values()):
            names = {key: as_text(name) for key, name in names.items()}  # a table may read 1 as a number
        elif len(dtypes) == 1 and (dtype := np.dtype(dtypes.pop() or object)).kind in "biuf":
            typed = np.array(list(names.values())).astype(dtype)
            names = dict(zip(names, typed, strict=True)) if typed.tolist() == list(names.values()) else names
        values = [names[label.key] for label in given.values()]
        kind = type(values[0]) if values and isinstance(values[0], np.generic) else object
        groups = np.array([label.group for label in given.values()], object)
        has_groups = any(group is not None for group in groups)
        rows = np.fromiter(given, np.int64, len(given))
        # An empty marker says that the classes are meant as they are written.
        marks = self.markers if self.has_new_classes else [*markers(self.markers), ""]
        return rows, np.array(values, kind), groups if has_groups else None, marks

    def state(self) -> dict[str, Any]:
        """Return what a result says of the record that it was fitted on.

        Equal labels give an equal checksum.
        """
        rows, standing = self.names(), self.standing
        facts = sorted((row, name, standing[row].group or "") for row, name in rows.items())
        if self.inputs.get("weak") or self.inputs.get("classes"):  # These name classes that have no label.
            facts += sorted((-1, old, new) for old in self.keys if (new := self.present_name(old)) != old)
        return {"order": self.order, "checksum": digest([facts])}

    def tally(self, named: Sequence[str]) -> dict[str, Any]:
        """Count the corrected labels, and by source those that stand beside the `named` sources'."""
        corrected = {
            row
            for source in self.sources.values()
            for row, label in source.labels.items()
            if label.key not in (None, self.standing[row].key)
        }
        given = [self.sources[name].labels for name in named if name in self.sources]
        kept = Counter(
            label.source
            for row, label in self.standing.items()
            if given
            and label.key
            and not any(row in labels and labels[row].key == label.key for labels in given)
        )
        return {"n_corrected": len(corrected), "kept": dict(kept)}
