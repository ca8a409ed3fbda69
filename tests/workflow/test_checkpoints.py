import errno
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from ecb_dask.algorithms.graph.pool import PoolBlock
from ecb_dask.models.labels import Labels
from ecb_dask.workflow import checkpoints
from ecb_dask.workflow.checkpoints import CheckpointFolder


@pytest.fixture(params=["disk", "object store"])
def folder(request, tmp_path):
    return CheckpointFolder(f"{'' if request.param == 'disk' else 'memory:/'}{tmp_path}/checkpoints")


def test_a_value_comes_back_through_a_pickled_folder(folder):
    labels = Labels(np.array([3, 8]), np.array([1, 0], np.int32), np.array(["a", "ö"], object))
    weights = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))
    assert not folder.has("key")
    folder.save("key", (labels, weights, sp.eye_array(3, format="csr"), np.nan))

    found = pickle.loads(pickle.dumps(folder)).load("key")
    assert found[0].classes.tolist() == ["a", "ö"]
    np.testing.assert_array_equal(found[1], weights, strict=True)
    assert found[1].flags.f_contiguous  # BLAS rounds differently for each memory order
    assert found[1].flags.writeable
    np.testing.assert_array_equal(found[2].toarray(), np.eye(3))
    assert np.isnan(found[3])


@pytest.mark.slow
def test_a_new_worker_can_load_a_block_as_its_first_task(tmp_path):
    folder = CheckpointFolder(str(tmp_path))
    rows = np.arange(3)
    folder.save("key", PoolBlock(rows, rows, rows, np.ones((3, 1)), sp.eye_array(3, format="csr")))
    worker = [sys.executable, "-c", "import pickle, sys; print(pickle.load(sys.stdin.buffer)('key').rows)"]
    assert subprocess.check_output(worker, input=pickle.dumps(folder.load)) == b"[0 1 2]\n"


def test_pruning_keeps_the_named_keys_and_their_blocks(folder):
    for key in ("pool-a", "pool-a-0", "pool-b", "pool-b-0"):
        folder.save(key, 1)
    folder.prune({"pool-a"})
    assert [folder.has(key) for key in ("pool-a", "pool-a-0", "pool-b", "pool-b-0")] == [
        True,
        True,
        False,
        False,
    ]


def test_any_torn_or_changed_byte_makes_a_checkpoint_absent(tmp_path):
    folder, file = CheckpointFolder(str(tmp_path)), tmp_path / "key"
    folder.save("key", np.arange(5))
    whole = file.read_bytes()
    for i in range(0, len(whole), 7):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]):
            file.write_bytes(damaged)
            assert not folder.has("key")


def test_another_key_s_or_version_s_file_is_ignored(tmp_path, monkeypatch):
    folder = CheckpointFolder(str(tmp_path))
    folder.save("key", 1)
    (tmp_path / "other").write_bytes((tmp_path / "key").read_bytes())
    assert folder.has("key")
    assert not folder.has("other")
    monkeypatch.setattr(checkpoints, "__version__", "99")
    assert not folder.has("key")


def test_a_disk_that_fills_during_a_save_keeps_the_earlier_value(tmp_path, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = CheckpointFolder(str(tmp_path))
    folder.save("rounds", 10)
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match="No space"):
        folder.save("rounds", 20)
    assert folder.load("rounds") == 10
    assert [path.name for path in tmp_path.iterdir()] == ["rounds"]
