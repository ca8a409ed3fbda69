"""The thesis's toy problems (Figures 3.1 to 3.4), and recovery from wrong pseudo-labels (4.1 to 4.3)."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from benchmarks.common.datasets import hide
from ecb_dask import ClusterRegClassifier, ECBClassifier, LDSClassifier
from ecb_dask.blocks import Executor
from ecb_dask.classic.clusterreg import peers, regularise
from ecb_dask.classic.networks import RadialTrainer
from ecb_dask.classic.partitions import self_tuning_spectral
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.penalties import KAPPA
from ecb_dask.models.labels import Labels
from pipelines.studies.lab import Jobs, Lab, Record
from pipelines.studies.tables import DEFAULT, markdown

SETS, UNUSED = (), ("sets", "labels", "splits", "full", "methods")
METHODS = ("linear TSVM", "ClusterReg", DEFAULT)
COLOURS = ListedColormap(["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"])
ROWS, PIXELS, WIDTH = 600, 100, 0.2


class Toy(NamedTuple):
    X: Array
    y: Array
    labelled: Array
    partition: str = "stsc"

    @classmethod
    def of(
        cls, classes: list[Array], near: list[tuple[int, tuple[float, float]]], partition: str = "stsc"
    ) -> "Toy":
        """Each of `near` labels the row of that class which is nearest to that place."""
        X = np.vstack(classes).astype(np.float32)
        y = np.repeat(np.arange(len(classes)), [len(own) for own in classes])
        rows = [np.where(y == own, ((X - place) ** 2).sum(axis=1), np.inf).argmin() for own, place in near]
        return cls(X, y, np.sort(rows), partition)

    @property
    def grid(self) -> Array:
        sides = np.linspace(self.X.min(axis=0) - 0.2, self.X.max(axis=0) + 0.2, PIXELS, dtype=np.float32)
        return np.stack(np.meshgrid(*sides.T), axis=-1).reshape(-1, 2)


def toys() -> dict[str, Toy]:
    rng = np.random.default_rng(0)

    def moon(x: float, y: float, bend: int) -> Array:
        angles = np.linspace(0, np.pi, ROWS // 2)
        return rng.normal(np.c_[x + np.cos(angles), y + bend * np.sin(angles)], 0.06)

    corners = 3.6 * np.array([(np.cos(turn), np.sin(turn)) for turn in np.arange(6) * np.pi / 3])
    towards_next = 0.65 * corners + 0.35 * np.roll(corners, 1, axis=0)
    sparse = rng.uniform(-1, 1, (ROWS // 2, 2))
    sparse = sparse[np.hypot(sparse[:, 0], sparse[:, 1] + 0.2) > 0.3]
    return {
        "3.1 half-moons": Toy.of([moon(0, 0, 1), moon(1, 0.4, -1)], [(0, (-1, 0.3)), (1, (2, 0.1))]),
        "3.2 one moon inverted": Toy.of([moon(0, 1, 1), moon(0, 0, 1)], [(0, (-1, 1.1)), (1, (1, 0.1))]),
        "3.3 dense inside sparse": Toy.of(
            [sparse, rng.normal((0, -0.2), 0.05, (ROWS // 2, 2))],
            [(0, (-0.7, 0.8)), (0, (0.7, 0.8)), (1, (0, -0.3))],
        ),
        "3.4 six Gaussians": Toy.of(
            [rng.normal(corner, 1, (ROWS // 6, 2)) for corner in corners],
            list(enumerate(towards_next)),
            "gmm",
        ),
    }


def run(lab: Lab, executor: Executor) -> None:
    problems, jobs = toys(), Jobs()
    for name, toy in problems.items():
        jobs.add(_boundaries, lab, name, toy)
    jobs.add(_recovery, lab, problems["3.1 half-moons"])
    records = jobs.run(executor)
    recovery = records.data == "4.1 recovery"

    figure = Figure(figsize=(10, 12), layout="constrained")
    rows = zip(figure.subplots(len(problems), len(METHODS)), problems.items(), strict=True)
    for panels, (name, toy) in rows:
        panels[0].set_ylabel(f"Figure {name}")
        for panel, record in zip(panels, records[records.data == name].itertuples(), strict=True):
            _draw(panel, toy, record)
    figure.savefig(lab.out / "toys.png", dpi=80)

    figure, toy = Figure(figsize=(10, 3), layout="constrained"), problems["3.1 half-moons"]
    for panel, record in zip(figure.subplots(1, 3), records[recovery].itertuples(), strict=True):
        _draw(panel, toy, record)
    figure.savefig(lab.out / "recovery.png", dpi=80)

    lines = [(record.data, record.method, 100 * record.error) for record in records.itertuples()]
    lab.publish("toys", records.drop(columns="regions"), markdown(["figure", "method", "error %"], lines))


def _boundaries(lab: Lab, name: str, toy: Toy) -> list[Record]:
    k = int(toy.y.max()) + 1
    estimators = [
        LDSClassifier(rho=0),
        ClusterRegClassifier(partition=toy.partition, n_clusters=k, width=WIDTH),
        ECBClassifier(),
    ]

    def fit(estimator: ClusterRegClassifier) -> Record:
        estimator.set_params(metric="euclidean", n_jobs=1, random_state=0).fit(
            toy.X, hide(toy.y, toy.labelled)
        )
        return _outcome(toy, estimator.transduction_, estimator.model_.predict(toy.grid).proba.argmax(axis=1))

    return [
        {"data": name, "method": method, **lab.remember(None, (method, tuple(toy)), partial(fit, estimator))}
        for method, estimator in zip(METHODS, estimators, strict=True)
    ]


def _recovery(lab: Lab, toy: Toy) -> list[Record]:
    """A learner is handed the classes of a line that cuts both moons, and may or may not ask the peers."""
    Q = self_tuning_spectral(toy.X, 2, np.random.default_rng(0))
    labels = Labels(toy.labelled, toy.y[toy.labelled], np.arange(2))

    def wrong(X: Array) -> Array:
        return (X[:, 0] > 0.5).astype(int)

    def learn(rounds: int) -> Record:
        network = RadialTrainer(toy.X, np.arange(0, ROWS, 3), WIDTH, 0.2 / ROWS, np.random.default_rng(0))
        regularise(network, one_hot(wrong(toy.X), 2), Q, peers(Q, toy.X, ROWS // 4, KAPPA), labels, 1, rounds)
        return _outcome(toy, *(network.scorer().outputs(X).argmax(axis=1) for X in (toy.X, toy.grid)))

    outcomes = {"wrong pseudo-labels": _outcome(toy, wrong(toy.X), wrong(toy.grid))}
    for method, rounds in {"supervised learner": 0, "semi-supervised learner": 50}.items():
        outcomes[method] = lab.remember(None, (method, tuple(toy)), partial(learn, rounds))
    return [{"data": "4.1 recovery", "method": method, **found} for method, found in outcomes.items()]


def _outcome(toy: Toy, found: Array, regions: Array) -> Record:
    return {"error": float(np.delete(found != toy.y, toy.labelled).mean()), "regions": regions.tolist()}


def _draw(panel: Axes, toy: Toy, record: Any) -> None:
    colours = {"cmap": COLOURS, "vmin": -0.5, "vmax": COLOURS.N - 0.5}
    x, y = toy.grid.T.reshape(2, PIXELS, PIXELS)
    panel.pcolormesh(x, y, np.reshape(record.regions, x.shape), alpha=0.25, **colours)
    panel.scatter(*toy.X.T, c=toy.y, s=6, **colours)
    panel.scatter(
        *toy.X[toy.labelled].T, c=toy.y[toy.labelled], s=70, marker="D", edgecolors="black", **colours
    )
    panel.set(xticks=[], yticks=[], title=f"{record.method}: {record.error:.1%} wrong")
