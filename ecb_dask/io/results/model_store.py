"""A value that `pack` can write, as a zarr group that is replaced whole or not at all.

The group's attributes hold the JSON, and name one array for each numeric type, in which the value's arrays
lie end to end. New arrays get new names, so rewriting the attributes is the one step that replaces a model.
"""

import hashlib
import json
import re
from typing import Any

import numpy as np
import zarr

from ecb_dask.errors import InputError
from ecb_dask.io.locations import filesystem, remove
from ecb_dask.io.stores import zarr_store
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.stored import pack, unpack

FORMAT = "ecb-dask model"
FORMAT_VERSION = 1
HEADER: dict[str, Any] = {"format": FORMAT, "format_version": FORMAT_VERSION}
CHUNK_VALUES = 2**22


def write_model(value: Any, url: str) -> None:
    """Save a value as a zarr group, in place of nothing or of an earlier model."""
    tree, arrays = pack(value)
    group = _claim(url)
    old = _array_names(url)
    generation = 1 + max((int(name.rpartition("-")[2]) for name in old), default=0)
    layout, joined = _join(arrays, generation)
    for name, values in joined.items():
        chunks = (min(max(len(values), 1), CHUNK_VALUES),)
        group.create_array(name, data=values, chunks=chunks, overwrite=True)
    content = {"model": tree, "arrays": layout}
    group.attrs.put({**HEADER, "complete": True, **content, "sha256": _digest(content, joined)})
    for name in old:
        remove(f"{url}/{name}")


def read_model(url: str) -> Any:
    """Load the value that `write_model` saved, or refuse it if any part is lost or changed."""
    if _is_vacant(url):
        raise InputError(f"There is no model at {url}; give the path that it was saved to.")
    group = _open(url, "r")
    if group is None:
        raise InputError(f"{url} is not a saved model, or is damaged; give a path such as RUN/model.zarr.")
    attrs: dict[str, Any] = group.attrs.asdict()
    _check_version(url, attrs.get("format_version"))
    try:
        if not attrs["complete"]:
            raise ValueError("saving it did not finish")
        content = {name: attrs[name] for name in ("model", "arrays")}
        joined = {
            name: np.asarray(group[name]) for name in {name for name, _, _ in content["arrays"].values()}
        }
        if _digest(content, joined) != attrs["sha256"]:
            raise ValueError("its checksum does not match")
        return unpack(content["model"], _split(content["arrays"], joined))
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError, MemoryError) as error:
        raise damaged(url, error) from error


def damaged(url: str, error: Exception) -> InputError:
    cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else " ".join(str(error).split())
    return InputError(f"The model at {url} is damaged ({cause}); copy it again, or fit again.")


def _check_version(url: str, version: Any) -> None:
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"The model at {url} has format version {version}, from a later release, and this one "
            f"reads version {FORMAT_VERSION}; upgrade ecb-dask."
        )
    if version != FORMAT_VERSION:
        raise damaged(url, ValueError(f"its format version is {version!r}"))


def _claim(url: str) -> zarr.Group:
    """Open the model's group. A new one is marked as ours first, so that a failed save can be repeated."""
    if _is_vacant(url):
        store = zarr_store(url)
        return zarr.create_group(store, zarr_format=3, attributes={**HEADER, "complete": False})
    group = _open(url, "r+")
    if group is None:
        raise InputError(f"{url} holds something that is not a saved model; choose another path.")
    return group


def _is_vacant(url: str) -> bool:
    fs, path = filesystem(url)
    return not fs.exists(path) or (fs.isdir(path) and not fs.ls(path))


def _open(url: str, mode: Any) -> zarr.Group | None:
    """Open the group, or return None if what is there is not a model."""
    try:
        group = zarr.open_group(zarr_store(url), mode=mode, zarr_format=3, use_consolidated=False)
    except (FileNotFoundError, FileExistsError, NotADirectoryError, ValueError, TypeError, AttributeError):
        return None
    return group if group.attrs.get("format") == FORMAT else None


def _array_names(url: str) -> list[str]:
    fs, path = filesystem(url)
    names = (entry.rstrip("/").rpartition("/")[2] for entry in fs.ls(path, detail=False))
    return [name for name in names if re.fullmatch(r"(bool|u?int\d+|float\d+)-\d+", name)]


def _join(arrays: dict[str, Array], generation: int) -> tuple[dict[str, Any], dict[str, Array]]:
    """Join the arrays of each type, and return where each lies (name, offset, shape) and the joined ones.

    An array that the value holds twice is stored once.
    """
    places: dict[int, Any] = {}
    parts: dict[str, list[Array]] = {}
    ends: dict[str, int] = {}
    for array in {id(array): array for array in arrays.values()}.values():
        name = f"{array.dtype.name}-{generation}"
        places[id(array)] = [name, ends.get(name, 0), list(array.shape)]
        parts.setdefault(name, []).append(array.ravel())
        ends[name] = ends.get(name, 0) + array.size
    layout = {key: places[id(array)] for key, array in arrays.items()}
    return layout, {name: np.concatenate(pieces) for name, pieces in parts.items()}


def _split(layout: dict[str, Any], joined: dict[str, Array]) -> dict[str, Array]:
    made: dict[str, Array] = {}
    for name, start, shape in layout.values():
        made[f"{name, start, shape}"] = joined[name][start : start + int(np.prod(shape))].reshape(shape)
    return {key: made[f"{name, start, shape}"] for key, (name, start, shape) in layout.items()}


def _digest(content: dict[str, Any], joined: dict[str, Array]) -> str:
    """Return a checksum of the whole model. zarr reads a lost chunk as zeros, so nothing else shows that."""
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for name in sorted(joined):
        digest.update(np.ascontiguousarray(joined[name]).data)
    return digest.hexdigest()
