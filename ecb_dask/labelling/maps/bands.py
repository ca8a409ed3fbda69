"""Which three bands show a scene as the eye would see it, and how to say so when they do not."""

import re
from collections.abc import Sequence

import numpy as np

from ecb_dask.blocks import Rows
from ecb_dask.kernels.arrays import Array

NUMBERED = re.compile(r"(?<![a-z0-9])b(?:and)?[ _]?0?(\d+a?)(?![a-z0-9])", re.IGNORECASE)
OLDER_LANDSAT = re.compile(r"(?<![a-z])(L[TE]0?[457]|(lsat|landsat)[ _-]?[457])|VCID", re.IGNORECASE)
NEWER_SENSOR = re.compile(r"(?<![a-z])(L[CO]0?[89]|landsat[ _-]?[89]|S2[ABC]|T\d\d[A-Z]{3})", re.IGNORECASE)
GAMMA = 0.75  # Most land is dark beside roofs and clouds.


def band_names(rows: Rows) -> Sequence[str]:
    return rows.feature_names or [str(band + 1) for band in range(rows.n_features)]


def shown_bands(names: Sequence[str]) -> tuple[list[int], str]:
    """Choose the bands to show as red, green and blue at first. Return their indices and a caption."""
    spread = [0, 1, 2] if len(names) == 3 else [len(names) * sixths // 6 for sixths in (5, 3, 1)]
    bands = _true_colour(names) or spread
    return bands, caption(names, bands)


def caption(names: Sequence[str], bands: Sequence[int]) -> str:
    listed = ", ".join(band_name(names[band]) for band in bands)
    if len(set(bands)) == 1:
        return f"Grey: {band_name(names[bands[0]])}"
    if (true := _true_colour(names)) is None:
        return f"{listed} as red, green, blue (may be false colour)"
    return f"True colour: {listed}" if list(bands) == true else f"False colour: {listed} as red, green, blue"


def band_name(name: str) -> str:
    return f"band {name}" if name.isdigit() else name


def contrast_limits(values: Array) -> Array:
    """Find the values to show as black and as full brightness, for each band along the last axis."""
    known = (band[np.isfinite(band)] for band in values.reshape(-1, values.shape[-1]).T)
    return np.column_stack([np.percentile(band, [2, 98]) if len(band) else [0, 1] for band in known])


def brightness(values: Array, limits: Array) -> Array:
    """Stretch the values to between 0 and 1. No-data stays NaN."""
    low, high = limits.astype(np.float32)
    return ((values - low) / np.where(high > low, high - low, 1)).clip(0, 1) ** np.float32(GAMMA)


def _true_colour(names: Sequence[str]) -> list[int] | None:
    """Find red, green and blue by name, or by number if the sensor can be told. Otherwise return None."""
    words = [re.findall("[a-z]+", name.lower()) for name in names]
    plain = {word: i for i, name in reversed(list(enumerate(words))) if "edge" not in name for word in name}
    if len({plain.get(colour) for colour in ("red", "green", "blue")} - {None}) == 3:
        return [plain["red"], plain["green"], plain["blue"]]
    found = [NUMBERED.search(name) for name in names]
    numbers = {match[1].upper(): i for i, match in reversed(list(enumerate(found))) if match}
    text = " ".join(names)
    # Landsat 4 to 7 number red as 3, and their sixth band is thermal, so it is usually left out.
    if OLDER_LANDSAT.search(text) or numbers.keys() == set("123457"):
        wanted = "321"
    elif (
        NEWER_SENSOR.search(text)
        or numbers.keys() & {"8A", "9", "10", "11", "12"}
        or numbers.keys() in (set("2348"), set("234567"))
    ):
        wanted = "432"
    else:
        return None
    return [numbers[number] for number in wanted] if set(wanted) <= numbers.keys() else None
