"""Which model turns texts or pictures into vectors, and one block of that work."""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ecb_dask.encoders.pictures import place_of, read_picture
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers.raw import PICTURES
from ecb_dask.io.locations import require
from ecb_dask.kernels.arrays import Array

Kind = Literal["text", "image"]

# All are under the Apache licence. The first two are small enough for millions of rows on CPUs.
DEFAULT_MODELS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "image": "facebook/dinov2-small"}
PICTURES_AND_TEXTS = "google/siglip-base-patch16-224"  # the default for pictures that have class names
BLOCK_ROWS = {"text": (256, 1024), "image": (8, 64)}  # the least and the most: a few seconds of one core
ENOUGH_BLOCKS = 256  # to keep a cluster's workers evenly busy
TEXTS_AT_ONCE = 16  # they are padded to one length, which wastes more in larger batches
PICTURES_AT_ONCE = 2  # with more, a worker returns each layer's memory to the system, and faults it in again
SIGNATURE_LENGTH, SIGNATURE_TOLERANCE = 32, 1e-3  # other CPUs round differently, by far less

_loading = threading.Lock()
_loaded: dict[tuple[str, str | None], Any] = {}  # the last model, by name and revision


@dataclass(frozen=True)
class Encoder:
    """A model for one kind of input. It holds no weights, so it can be stored and sent to workers."""

    model: str  # a name on the Hugging Face hub, or an absolute path
    kind: Kind
    revision: str | None  # the hub's commit
    n_features: int
    signature: tuple[float, ...]  # the start of one fixed input's vector, by which other weights are noticed

    @classmethod
    def choose(
        cls, cells: Sequence[str], model: str | os.PathLike[str] | None = None, with_texts: bool = False
    ) -> "Encoder":
        """Load `model`, or the default, for cells like these. They are pictures if most are named so.

        `with_texts` asks for a model that takes texts too, such as the names of classes.
        """
        filled = [cell for cell in cells if cell]
        are_paths = 2 * sum(cell.lower().endswith(PICTURES) for cell in filled) > len(filled)
        kind: Kind = "image" if are_paths else "text"
        name = model_name(model) or (PICTURES_AND_TEXTS if are_paths and with_texts else DEFAULT_MODELS[kind])
        if os.path.isdir(name):  # it may have new weights
            _loaded.clear()
        network = _load(name, None)
        if not network.supports("text") and network.supports("image"):
            kind = "image"
        if not network.supports(kind):
            wanted = "pictures" if are_paths else "texts"
            raise InputError(f"The model {name} takes no {wanted}; name another, or none for the default.")
        if with_texts:
            _check_takes_texts(name, network)
        vector, revision = _probe(network, kind), _cached_revision(name)
        _loaded[name, revision] = network
        return cls(name, kind, revision, len(vector), tuple(vector[:SIGNATURE_LENGTH].tolist()))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Encoder":
        """Undo `asdict` and a trip through JSON."""
        return replace(cls(**stored), signature=tuple(stored["signature"]))

    def for_texts(self) -> "Encoder":
        """The same model for texts, such as the names of classes. Few models of pictures have that side."""
        network = self._network()
        _check_takes_texts(self.model, network)
        return replace(
            self, kind="text", signature=tuple(_probe(network, "text")[:SIGNATURE_LENGTH].tolist())
        )

    def block_rows(self, n_rows: int) -> int:
        """How many of `n_rows` rows one task embeds."""
        return int(np.clip(n_rows // ENOUGH_BLOCKS, *BLOCK_ROWS[self.kind]))

    def encode(self, cells: Sequence[str], root: str = "") -> Array:
        """One vector of length 1 for each cell, and NaN for an empty cell or a picture that cannot be read.

        Paths of pictures start from the folder `root`.
        """
        vectors = np.full((len(cells), self.n_features), np.nan, np.float32)
        step = PICTURES_AT_ONCE if self.kind == "image" else max(len(cells), 1)
        for start in range(0, len(cells), step):
            inputs = {row: cell for row, cell in enumerate(cells[start : start + step], start) if cell}
            if self.kind == "image":
                pictures = {row: read_picture(place_of(path, root)) for row, path in inputs.items()}
                inputs = {row: picture for row, picture in pictures.items() if picture is not None}
            if inputs:
                vectors[list(inputs)] = _vectors(self._network(), self.kind, list(inputs.values()))
        return vectors

    def _network(self) -> Any:
        """The library's model, once it is known to have the same weights."""
        network = _load(self.model, self.revision)
        _check_signature(self, network)
        return network


def model_name(model: str | os.PathLike[str] | None) -> str | None:
    """A folder's absolute path, which workers can follow, or a name on the hub as it was given."""
    if model is None:
        return None
    folder = os.path.expanduser(model)
    return os.path.abspath(folder) if os.path.isdir(folder) else os.fspath(model)


def as_cells(values: Any) -> list[str]:
    """A column's values as text without outer spaces. A missing value becomes the empty text."""
    values = np.ma.asarray(values)
    pairs = zip(values.data.tolist(), np.ma.getmaskarray(values), strict=True)
    return ["" if absent or value is None or value != value else _text(value) for value, absent in pairs]


def _text(value: Any) -> str:
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()


def _check_takes_texts(name: str, network: Any) -> None:
    if not network.supports("text"):
        raise InputError(
            f"The model {name} takes no texts, so it cannot embed the classes' names; name one that takes"
            f" pictures and texts, such as {PICTURES_AND_TEXTS}."
        )


def _load(name: str, revision: str | None) -> Any:
    with _loading:  # the threads of one process share one copy
        if (name, revision) not in _loaded:
            _loaded.clear()
            _loaded[name, revision] = _library_model(name, revision)
        return _loaded[name, revision]


def _library_model(name: str, revision: str | None) -> Any:
    library = require("sentence_transformers", "embed")
    try:
        with _quietly():
            network = library.SentenceTransformer(
                name,
                revision=revision,
                device="cpu",
                trust_remote_code=False,
                model_kwargs={"dtype": "float32"},
            )
    except MemoryError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split()).partition(". ")[0].rstrip(".")[:300]
        raise InputError(
            f"Cannot load the model {name} ({reason}). Give a name on the Hugging Face hub, or a folder; a"
            " model that brings code of its own is never run."
        ) from error
    return network


@contextmanager
def _quietly() -> Iterator[None]:
    """Each worker would draw a progress bar, and remark on settings that the model does not use."""
    bars = require("transformers.utils.logging", "embed")
    remarks = logging.getLogger("transformers.configuration_utils")
    was_on, level = bars.is_progress_bar_enabled(), remarks.level
    bars.disable_progress_bar()
    remarks.setLevel(logging.ERROR)
    try:
        yield
    finally:
        remarks.setLevel(level)
        if was_on:
            bars.enable_progress_bar()


def _cached_revision(name: str) -> str | None:
    if os.path.isdir(name):
        return None
    file = require("huggingface_hub", "embed").try_to_load_from_cache(name, "config.json")
    return Path(file).parent.name if isinstance(file, str) else None


@lru_cache(maxsize=1)
def _check_signature(encoder: Encoder, network: Any) -> None:
    found = _probe(network, encoder.kind)
    same = len(found) == encoder.n_features
    if not (same and np.allclose(found[:SIGNATURE_LENGTH], encoder.signature, 0, SIGNATURE_TOLERANCE)):
        raise InputError(
            f"The model {encoder.model} no longer gives the vectors that it gave; restore it on every"
            " machine, or start again in a new --out."
        )


def _probe(network: Any, kind: Kind) -> Array:
    if kind == "text":
        return _vectors(network, kind, ["A few labels go a long way."])[0]
    return _vectors(network, kind, [require("PIL.Image", "embed").radial_gradient("L").convert("RGB")])[0]


def _vectors(network: Any, kind: Kind, inputs: list[Any]) -> Array:
    """Encode on one thread, so that the result does not depend on the number of cores."""
    # SigLIP reads a text's vector off the last position, so it needs the padding that it was trained with.
    config = getattr(network.transformers_model, "config", None)
    is_siglip = getattr(config, "model_type", "").startswith("siglip")
    padding = {"processing_kwargs": {"text": {"padding": "max_length"}}} if is_siglip else {}
    torch = require("torch", "embed")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        # Left to guess, a model of both kinds would fetch a text that looks like a picture's address.
        named = [{kind: one} for one in inputs] if len(network.modalities) > 1 else inputs
        return network.encode(
            named, batch_size=TEXTS_AT_ONCE, normalize_embeddings=True, show_progress_bar=False, **padding
        )
    finally:
        torch.set_num_threads(threads)
