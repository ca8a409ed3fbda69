"""The time and memory of `ecb fit` with ten times the labels, classes, features or rows.

    python -m benchmarks growth [--grow labels classes features rows]
    python -m benchmarks growth --grow labels --rows 500000 --features 16 --classes 10 --labels 20000

One fit has the usual shape, which the flags give. Each other fit has one of its sizes ten times as large. The
data is made: a Gaussian cloud for each class in 20 dimensions, turned into the features, with noise.
"""

import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.common.measure import table
from benchmarks.common.runs import Measured, add_fit_flags
from benchmarks.common.stores import add_work_folder, fit_store, write_labels, write_store

LATENT = 20


class Shape(NamedTuple):
    rows: int = 150_000
    features: int = 64
    classes: int = 100
    labels: int = 3000


def fit(shape: Shape, args: Namespace) -> tuple[Measured, float]:
    rng = np.random.default_rng(0)
    centres, axes = rng.normal(size=(shape.classes, LATENT)), rng.normal(size=(LATENT, shape.features))

    def make(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        rng, y = np.random.default_rng([1, start]), np.arange(start, stop) % shape.classes
        latent = centres[y] + rng.normal(size=(len(y), LATENT))
        return latent @ axes + rng.standard_normal((len(y), shape.features), np.float32), y

    store = write_store(args.work / "clouds-{}-{}-{}".format(*shape), shape[:2], make, "i2")
    found = fit_store(write_labels(store, np.arange(shape.labels)), args)
    shutil.rmtree(store / "run")
    return found


def lines(args: Namespace) -> Iterator[list]:
    usual = Shape(*(getattr(args, size) for size in Shape._fields))
    first, error = fit(usual, args)
    yield [*usual, *first.cost, "", error]
    for size in args.grow:
        larger = usual._replace(**{size: 10 * getattr(usual, size)})
        measured, error = fit(larger, args)
        yield [*larger, *measured.cost, measured.seconds / first.seconds, error]


def add_flags(flags: ArgumentParser) -> None:
    add_work_folder(flags)
    add_fit_flags(flags, memory="2GB")
    flags.add_argument("--grow", nargs="+", choices=Shape._fields, default=Shape._fields[::-1])
    for size, usual in Shape._field_defaults.items():
        flags.add_argument(f"--{size}", type=int, default=usual, help="in the usual shape (%(default)s)")


def run(args: Namespace) -> None:
    table([*Shape._fields, *Measured.HEADER, "× the usual time", "error %"], lines(args))
