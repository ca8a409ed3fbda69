import numpy as np
import pytest

from ecb_dask.algorithms.labelled import labelled_set
from ecb_dask.algorithms.pipeline import learn_structure
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Rows
from ecb_dask.io.labels.classes import as_labels


@pytest.fixture(scope="session")
def prepare():
    """The views of X, and the labelled set of its first rows."""

    def prepare(X, truth, n_labels, groups=None, **settings):
        labels = as_labels(np.where(np.arange(len(X)) < n_labels, truth, -1), len(X), groups)
        stages = Stages(Executor())
        found = learn_structure(stages, Rows.from_matrix(X), labels.n_classes, Settings(**settings))
        block, near = stages.executor.compute([found.pool.blocks[0], found.graph.blocks[0]])
        anchored = found.clustering.anchors, found.clustering.smoothed_reference
        given = labelled_set(X[:n_labels], labels, found.embedding, *anchored, block, near, 0)
        return (*found.views, *found.clustering.mixtures), given

    return prepare
