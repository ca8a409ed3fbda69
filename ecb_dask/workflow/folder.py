"""The layout of a run folder, and how a new result takes the place of the last.

On a disk a result is written in `unfinished/`. One rename, to `finished/`, makes it the folder's result, and
its parts then move up. Readers look in `finished/` first, so a kill at any moment leaves one whole result.
An object store cannot rename, so a folder there belongs to one fit, which writes in place.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ecb_dask.errors import InputError
from ecb_dask.io.locations import content_of, exists, is_url, remove
from ecb_dask.workflow import files
from ecb_dask.workflow.lock import locked

PREDICTIONS, MODEL, SUMMARY = RESULT = "predictions.zarr", "model.zarr", "summary.json"
CHECKPOINTS, UNFINISHED, FINISHED = "checkpoints", "unfinished", "finished"
RECORD, TABLE = "record.journal", "labels.csv"
UNTAKEN = "untaken.json"  # names the label files of fits that have not finished
MARKER = ".ecb-run"  # the lock on a disk; in an object store, the key of the fit
DATA_KEY = "data"  # starts the names of the checkpoints that are checksums of the data


@dataclass(frozen=True)
class RunFolder:
    """The paths in a run folder, and the steps that change its result."""

    url: str

    @property
    def checkpoints(self) -> str:
        return f"{self.url}/{CHECKPOINTS}"

    @property
    def scratch(self) -> str:
        """A folder for unpacked data, which lasts until the checkpoints are pruned."""
        return f"{self.checkpoints}/unpacked"

    def current(self, name: str) -> str:
        """Return where a part of the last whole result is."""
        moving = f"{self.url}/{FINISHED}/{name}"
        return moving if exists(moving) else f"{self.url}/{name}"

    def draft(self, name: str) -> str:
        """Return where a part of the next result is written."""
        return f"{self.url}/{name}" if is_url(self.url) else f"{self.url}/{UNFINISHED}/{name}"

    def check(self, fit_key: str | None) -> None:
        """Refuse a folder that this fit may not write to. The key is None if nothing is to be fitted."""
        names = files.names_in(self.url)
        if set(names) - {TABLE} and {MARKER, RECORD}.isdisjoint(names) and not self._has_our_summary():
            raise InputError(f"{self.url} holds something other than a run; choose a new or empty --out")
        if (
            fit_key is not None
            and names
            and is_url(self.url)
            and content_of(f"{self.url}/{MARKER}") != fit_key.encode()
        ):
            raise InputError(
                f"{self.url} holds a run with other data, labels or settings, and in an object store a run"
                " can only be resumed; choose a new --out"
            )

    @contextmanager
    def claim(self, fit_key: str | None) -> Iterator[None]:
        """Lock the folder for one fit. If its input is refused before any work, a new folder is removed."""
        with ExitStack() as stack:
            with files.writing(self.url):
                self.check(fit_key)
                new = not exists(self.url)
                stack.enter_context(locked(f"{self.url}/{MARKER}", self.url))
                self.check(fit_key)  # Another fit may have begun and ended in between.
                if not is_url(self.url):
                    self._move_up()
                elif fit_key is not None:
                    files.write(f"{self.url}/{MARKER}", fit_key.encode())
            try:
                yield
            except InputError:
                if new and self._holds_no_work():
                    files.clear(self.url)
                raise

    def discard_drafts(self) -> None:
        files.clear(f"{self.url}/{UNFINISHED}")

    def discard_work(self) -> None:
        """Remove all but the last whole result.

        In an object store, the folder is then free for other data.
        """
        files.clear(self.checkpoints)
        self.discard_drafts()
        if is_url(self.url) and not exists(self.current(SUMMARY)):
            for name in (*RESULT, MARKER):
                remove(f"{self.url}/{name}")

    def publish(self) -> None:
        """Make the drafts the folder's result. A part with no draft stays as it is."""
        if not is_url(self.url):
            Path(self.url, UNFINISHED).rename(Path(self.url, FINISHED))
            self._move_up()

    def _move_up(self) -> None:
        finished = Path(self.url, FINISHED)
        for name in RESULT:
            if (finished / name).exists():
                replace(Path(self.url, name), finished / name)
        remove(str(finished))

    def _holds_no_work(self) -> bool:
        only_checksums = all(name.startswith((DATA_KEY, ".")) for name in files.names_in(self.checkpoints))
        return only_checksums and set(files.names_in(self.url)) <= {MARKER, CHECKPOINTS}

    def _has_our_summary(self) -> bool:
        """Recognise a run by its summary, since a copy of it may lack the hidden files."""
        try:
            return "ecb-dask" in json.loads(content_of(self.current(SUMMARY)) or b"")["versions"]
        except (OSError, ValueError, KeyError, TypeError):
            return False


def replace(old: Path, new: Path) -> None:
    """Move `new` to `old`'s place. A folder cannot be renamed over, so it is left beside where `new` was."""
    if old.is_dir():
        aside = new.with_name(f"{new.name}.replaced")
        remove(str(aside))
        old.rename(aside)
    new.replace(old)
