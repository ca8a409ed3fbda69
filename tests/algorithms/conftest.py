import numpy as np
import pytest

from ecb_dask.algorithms.evidence.initial import fit_views
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.structure import learn_structure
from ecb_dask.blocks import Executor, Rows
from ecb_dask.io.labels.classes import as_labels


@pytest.fixture(scope="session")
def prepare():
    """The views of X, and the labelled set of its first rows."""

    def prepare(X, truth, n_labels, groups=None, **settings):
        labels = as_labels(np.where(np.arange(len(X)) < n_labels, truth, -1), len(X), groups)
        stages, rows = Stages(Executor()), Rows.from_matrix(X)
        structure = learn_structure(stages, rows, labels.n_classes, Settings(**settings))
        given, views, _ = fit_views(rows, labels, structure, 0, stages.executor)
        given, *views = stages.executor.compute([given, *views])
        return views, given

    return prepare
