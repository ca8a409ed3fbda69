"""Whether a source's words still mean on new rows what they meant in the fit."""

from typing import Any

import numpy as np

from ecb_dask.kernels.arrays import Matrix
from ecb_dask.kernels.loss import softmax
from ecb_dask.kernels.votes import statements
from ecb_dask.models.weak import WeakModel

ODDS = 1000  # against the fitted meanings, at which a source has changed
SLACK = 0.05  # nats a vote, by which the fitted meanings of a useless source may miss


def changed_sources(model: Any, sample: Matrix, votes: Matrix | None) -> tuple[str, ...]:
    """Name the sources whose `votes` on the `sample` the features predict worse than chance would.

    The answers would follow such a source and be wrong, as after its codes were numbered anew.
    """
    if votes is None or not isinstance(model, WeakModel) or model.lessons.student is None:
        return ()
    answered = np.flatnonzero(model.space.scaling.answered(sample))
    if not len(answered):
        return ()
    points, sources = model.basis.space.points(sample[answered]), model.sources
    by_features = softmax(model.basis.outputs(points, model.lessons.student))
    rows, said = statements(votes[answered], sources.of_words)
    # P(vote | features) / P(vote), whose logarithm has a mean of 0 or more while the fit holds.
    gains = np.log(np.einsum("nc,nc->n", by_features[rows], said @ model.lessons.ratios))
    totals = np.bincount(sources.of_words[said.indices[said.indptr[:-1]]], gains + SLACK)
    return tuple(sources.names[place] for place in np.flatnonzero(totals < -np.log(ODDS)))
