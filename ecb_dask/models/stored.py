"""Values as JSON and arrays, which is all that a model or a checkpoint holds. Nothing runs on loading."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, dataclass_transform

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array

T = TypeVar("T")

_CLASSES: dict[str, type] = {}
_KINDS: dict[type, str] = {}
_STORED_AS: dict[str, dict[str, str]] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def stored(kind: str, **stored_as: str) -> Callable[[type[T]], type[T]]:
    """Make a frozen dataclass that `pack` can write. `kind` and the field names are part of the format.

    `stored_as` gives a field's name in the format, where that is not its name in the code.
    """

    def register(cls: type[T]) -> type[T]:
        made = dataclasses.dataclass(frozen=True, eq=False)(cls)
        _CLASSES[kind], _KINDS[made] = made, kind
        _STORED_AS[kind] = stored_as
        return made

    return register


def pack(value: Any) -> tuple[Any, dict[str, Array]]:
    """Turn a value into a JSON tree and the numeric arrays that it names. Lists come back as tuples."""
    arrays: dict[str, Array] = {}

    def walk(item: Any) -> Any:
        if isinstance(item, np.generic):
            item = item.item()
        if isinstance(item, float) and not math.isfinite(item):
            return {"float": repr(item)}
        if item is None or isinstance(item, str | int | float):
            return item
        if isinstance(item, np.ndarray):
            if item.dtype.kind not in "biuf":
                return {"values": [walk(v) for v in item.tolist()], "dtype": item.dtype.str}
            name = str(len(arrays))
            arrays[name] = item
            return {"array": name}
        if sp.issparse(item):
            item = sp.csr_array(item)
            return {"csr": walk((item.data, item.indices, item.indptr)), "shape": walk(item.shape)}
        if isinstance(item, list | tuple):
            return [walk(v) for v in item]
        if isinstance(item, dict):
            return {"dict": [[walk(k), walk(v)] for k, v in item.items()]}
        kind, names = _KINDS[type(item)], [field.name for field in dataclasses.fields(item)]
        return {"kind": kind, "fields": {_STORED_AS[kind].get(n, n): walk(getattr(item, n)) for n in names}}

    return walk(value), arrays


def unpack(tree: Any, arrays: Mapping[str, Array]) -> Any:
    """Rebuild the value that was given to `pack`. A damaged tree raises KeyError, TypeError or ValueError."""
    match tree:
        case list():
            return tuple(unpack(item, arrays) for item in tree)
        case {"float": text}:
            return float(text)
        case {"array": name}:
            return np.asarray(arrays[name])
        case {"values": values, "dtype": dtype}:
            return np.array(unpack(values, arrays), dtype)
        case {"csr": parts, "shape": shape}:
            matrix = sp.csr_array(unpack(parts, arrays), shape=tuple(shape))
            matrix.check_format()
            return matrix
        case {"dict": pairs}:
            return dict(unpack(pairs, arrays))
        case {"kind": kind, "fields": dict(fields)}:
            names = {written: name for name, written in _STORED_AS[kind].items()}
            return _CLASSES[kind](
                **{str(names.get(n, n)): unpack(item, arrays) for n, item in fields.items()}
            )
        case dict():
            raise ValueError(f"unknown entry with keys {sorted(tree)}")
    return tree
