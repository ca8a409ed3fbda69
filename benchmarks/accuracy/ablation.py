"""How the error changes when each view is left out.

    python -m benchmarks ablation --data FOLDER [--suites book100 graph uci] [--splits 2]
    python -m benchmarks ablation --data FOLDER --fields FOLDER --suites cells embeddings --splits 1

A cell has the mean change in points, and in brackets the worst of one fit. Above 0, the view helps. A fit in
which the view had no weight is not run again, and counts as no change.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks.common.measure import table
from benchmarks.common.trials import Trial, add_trial_flags, change, trials
from ecb_dask.algorithms import pipeline
from ecb_dask.algorithms.evidence import initial


@contextmanager
def without(name: str) -> Iterator[None]:
    learn_structure, weigh_views = pipeline.learn_structure, pipeline.weigh_views

    def others(views: tuple) -> tuple:
        return tuple(view for view in views if view.name != name)

    def learn_others(*inputs):
        whole = learn_structure(*inputs)
        return whole._replace(learnt=replace(whole.learnt, views=others(whole.learnt.views)))

    def weigh_others(*inputs):
        model = weigh_views(*inputs)
        model.assessment.view_weights.setdefault(name, 0)  # Later steps may ask for it.
        return model

    with (
        patch.object(pipeline, "weigh_views", weigh_others),
        patch.object(pipeline, "learn_structure", learn_others),
        patch.object(initial, "local_views", (lambda *_: []) if name == "local" else initial.local_views),
    ):
        yield


def error_without(name: str, trial: Trial) -> float:
    with without(name):
        error, weights = trial.fit()
    assert not weights.get(name), f"the {name} view was not left out"
    return error


def lines(args: Namespace) -> Iterator[list]:
    suites = [trials(args, suite) for suite in args.suites]
    errors, weights = {}, {}
    for trial in (trial for own in suites for trial in own):
        errors[trial], weights[trial] = trial.fit()
    before = [np.array([errors[trial] for trial in own]) for own in suites]
    yield ["none: the error, %", *(f"{own.mean():.2f}" for own in before)]
    for name in args.views or sorted(set().union(*weights.values())):
        after = [
            [error_without(name, t) if weights[t].get(name) else errors[t] for t in own] for own in suites
        ]
        yield [name, *map(change, before, after)]


def add_flags(flags: ArgumentParser) -> None:
    add_trial_flags(flags)
    flags.add_argument("--views", nargs="+", help="leave out only these, one at a time")


def run(args: Namespace) -> None:
    table(["view left out", *args.suites], lines(args))
