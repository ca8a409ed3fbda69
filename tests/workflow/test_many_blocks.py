"""With many blocks, one task takes a run of them. Blocks and runs are made small here."""

from collections import Counter

import numpy as np
import pytest
import zarr
from dask.utils import key_split
from sklearn.datasets import make_classification

from ecb_dask import ECBClassifier
from ecb_dask.algorithms import settings
from ecb_dask.blocks import Executor, rows
from ecb_dask.cli.main import main


@pytest.mark.parametrize("pool_size", [800, 2500])
def test_runs_take_few_tasks_and_give_the_result_in_memory(pool_size, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_BLOCK_ROWS", 128)
    monkeypatch.setattr(rows, "MIN_RUNS", 2)
    monkeypatch.setattr(settings, "BLOCK_SCORES", 128 * 1000)
    X, truth = make_classification(5000, 4, random_state=0)
    zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(300, 4))
    (tmp_path / "y.csv").write_text("row,label\n" + "".join(f"{row},{truth[row]}\n" for row in range(30)))
    given = {"pool_size": pool_size, "n_landmarks": 30, "n_estimators": 2, "n_centers": 10}
    expected = ECBClassifier(**given, random_state=0).fit(X, np.where(np.arange(5000) < 30, truth, -1))

    scheduled, compute = Counter(), Executor.compute

    def record(self, wanted, watch=()):
        scheduled.update(map(key_split, {key for lazy in wanted for key in lazy.dask}))
        return compute(self, wanted, watch)

    monkeypatch.setattr(Executor, "compute", record)
    command = ["fit", tmp_path / "X.zarr", "--labels", tmp_path / "y.csv", "--out", tmp_path / "run"]
    flags = ["--workers=0", "--seed=0", *(f"--set={name}={value}" for name, value in given.items())]
    assert not main([*map(str, command), *flags])
    assert scheduled["predict"] == 3  # for 40 blocks
    assert scheduled["sample"] + scheduled["write"] < 8
    proba = zarr.open_array(tmp_path / "run/predictions.zarr/proba")[:]
    assert np.array_equal(proba, expected.label_distributions_)
