"""Puts an export in its place: only once it is whole, and never over what a person has changed.

A hidden file beside the export holds the checksum that it was written with.
"""

import fcntl
import glob
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ecb_dask.errors import InputError
from ecb_dask.io.locations import exists, filesystem, is_url, open_file
from ecb_dask.io.results.checksums import content_of

FORMAT_VERSION = 1
DRAFT = ".ecb-unfinished-"


@contextmanager
def replacing(location: str) -> Iterator[str]:
    """Yield the path of a local draft. If all goes well, it and its side files then move to `location`."""
    written = _written_checksums(location)
    if written and (present := _checksum(location)) not in (None, *written):
        raise _edited(location)
    with _draft_folder(location) as folder:
        yield (draft := os.path.join(folder, Path(location).name))
        new, present = _checksum(draft), _checksum(location)
        if present not in (None, new, *written):
            raise _edited(location)
        # Both are noted first, so that a kill at any moment leaves a file that is known to be ours.
        note = {
            "format_version": FORMAT_VERSION,
            "sha256": [checksum for checksum in (new, present) if checksum],
        }
        Path(folder, "checksums").write_text(json.dumps(note))
        _move(Path(folder, "checksums"), _note_path(location))
        for file in sorted(Path(folder).iterdir()):
            _move(file, location + file.name.removeprefix(Path(location).name))


def _edited(location: str) -> InputError:
    return InputError(
        f"{location} is not as an export left it, so it may have edits; choose another --out, or delete it."
    )


def _note_path(location: str) -> str:
    folder, slash, name = location.rpartition("/")
    return f"{folder}{slash}.{name}.checksum"


def _written_checksums(location: str) -> list[str]:
    try:
        return list(json.loads(content_of(_note_path(location)) or b"")["sha256"])
    except (ValueError, KeyError, TypeError):
        return []


def _checksum(location: str) -> str | None:
    if not exists(location):
        return None
    hashed = hashlib.sha256()
    with open_file(location) as file:
        while piece := file.read(2**22):
            hashed.update(piece)
    return hashed.hexdigest()


def _move(file: Path, place: str) -> None:
    if is_url(place):
        fs, key = filesystem(place)
        fs.put_file(str(file), key)
        file.unlink()
    else:
        os.replace(file, place)


@contextmanager
def _draft_folder(location: str) -> Iterator[str]:
    """Yield a new folder for drafts, and remove those that a killed export left.

    A folder is locked while it is in use, which tells the two apart.
    """
    parent = Path(tempfile.gettempdir()) if is_url(location) else Path(location).parent
    prefix = Path(location).name + DRAFT
    for left in parent.glob(glob.escape(prefix) + "*"):
        with suppress(OSError), open(left / ".lock", "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(left)
    with ExitStack() as stack:
        try:
            parent.mkdir(parents=True, exist_ok=True)
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=prefix, dir=parent))
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise InputError(f"Cannot write {location} ({error.strerror}); choose another --out.") from error
        lock = stack.enter_context(open(Path(folder, ".lock"), "ab"))
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        os.mkdir(drafts := os.path.join(folder, ".draft"))  # hidden, so that no reader takes it for data
        yield drafts
