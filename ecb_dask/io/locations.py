"""Paths and URLs. Credentials come from each process's environment, so no task or record holds any."""

import errno
import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec

from ecb_dask.errors import InputError

# The extra of this package that brings each optional library. All others come with `formats`.
EXTRAS = {"s3fs": "s3", "dask_jobqueue": "hpc", "matplotlib": "plots", "jinja2": "plots"}
EXTRAS |= {"bokeh": "label", "PIL": "label"}


def is_url(location: str) -> bool:
    return "://" in location


def locate(path: str | os.PathLike[str]) -> str:
    """Return an absolute path, or a URL that is safe to print and to record."""
    location = os.fspath(path).removeprefix("file://")
    if not is_url(location):
        return os.path.abspath(Path(location).expanduser())
    url = urlsplit(location)
    if "@" in url.netloc or ("@" in url.path and ":" in url.netloc) or "=" in url.query:
        raise InputError(
            f"The {url.scheme}:// URL holds credentials or a query, which would be recorded; give the plain "
            "URL, and set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    if url.scheme == "s3":
        require("s3fs")
    return location.rstrip("/")


def filesystem(location: str) -> tuple[Any, str]:
    """Return the fsspec file system and the path in it. It caches no listing, as workers write there too."""
    if not is_url(location):
        return fsspec.filesystem("file", auto_mkdir=True), location
    return fsspec.url_to_fs(location, use_listings_cache=False)


def open_file(location: str, mode: str = "rb", **options: Any) -> Any:
    fs, path = filesystem(location)
    return fs.open(path, mode, **options)


def content_of(location: str) -> bytes | None:
    """Return a whole file, or None if it is not there."""
    fs, path = filesystem(location)
    try:
        return bytes(fs.cat_file(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def exists(location: str) -> bool:
    fs, path = filesystem(location)
    return bool(fs.exists(path))


def remove(location: str) -> None:
    """Remove a file or a folder, if it is there."""
    fs, path = filesystem(location)
    if fs.exists(path):
        # An object store takes the path as a pattern, so `run[1]` would remove `run1`.
        fs.rm(glob.escape(path) if is_url(location) else path, recursive=True)


def listing(location: str) -> dict[str, tuple[str, ...]]:
    """List the file at `location`, or those below it or that match it, with sizes and times or ETags."""
    fs, path = filesystem(location)
    found = fs.find(path, detail=True) if fs.exists(path) else fs.glob(path, detail=True)
    files: dict[str, tuple[str, ...]] = {}
    for name, info in found.items():
        if info.get("islink"):  # it is the target that changes
            info = fs.info(os.path.realpath(name))
        name = fs.unstrip_protocol(name) if is_url(location) else name
        if name.endswith("/"):  # S3's console marks a folder with an empty object
            continue
        if info["type"] == "directory":
            files |= listing(name + "/")
        else:
            files[name] = version_of(info)
    return files


def version_of(info: dict[str, Any]) -> tuple[str, ...]:
    """Pick, from what fsspec says of a file, what changes when the file does."""
    return tuple(str(info[key]) for key in ("size", "mtime", "LastModified", "ETag", "etag") if key in info)


def below(root: str, path: str) -> str:
    """Return the part of a listed file's path that follows the folder `root`, or a pattern's fixed part."""
    return path.removeprefix(root if path.startswith(root) else re.split(r"[^/]*[*?[]", root)[0])


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn whatever a format's library raises while it reads `path` into an `InputError`."""
    try:
        yield
    except UnicodeError:
        message = f"{path} is not in the expected encoding; save it as UTF-8, or name it: --encoding cp1252."
        raise InputError(message) from None
    except Exception as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        if (
            is_full
            or isinstance(error, MemoryError | Warning)
            or type(error).__module__.startswith("ecb_dask")
        ):
            raise
        reason = " ".join(str(error.__cause__ or error).split()).rstrip(".")[:300] or type(error).__name__
        raise InputError(
            f"Cannot read {path} ({reason}); check that it is whole, or save it again."
        ) from error


def digest(facts: Iterable[Any]) -> str:
    """Return a checksum of some plain values."""
    hashed = hashlib.sha256()
    for fact in facts:
        hashed.update(repr(fact).encode())
    return hashed.hexdigest()[:32]


def require(module: str, extra: str | None = None) -> Any:
    """Import an optional library, or name the extra to install: by default, the one that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = (error.name or module).partition(".")[0]
        extra = extra or EXTRAS.get(module.partition(".")[0], "formats")
        raise InputError(f'{package} is needed for this; run: pip install "ecb-dask[{extra}]"') from error
