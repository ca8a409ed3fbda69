import dask.array as da
import numpy as np
from dask._task_spec import convert_legacy_graph

from ecb_dask.blocks.fusion import fused_chunks
from ecb_dask.blocks.tasks import as_dask_array, task


def test_a_key_means_the_same_in_a_fit_and_in_a_result_that_dask_optimises():
    values = np.arange(60.0).reshape(20, 3)
    X = (da.from_array(values, chunks=(4, 3)) * 2 + 1).astype("f4")[:, :2]
    chunks = fused_chunks(X).ravel().tolist()
    parts = [task("negate", np.negative, chunk) for chunk in chunks]
    result = as_dask_array(parts, np.arange(0, 21, 4), (2,), "f4", "result")
    plain = convert_legacy_graph(dict(result.dask))
    optimised = result.__dask_optimize__(result.dask, result.__dask_keys__())
    for chunk in chunks:
        assert optimised[chunk.key].dependencies == plain[chunk.key].dependencies
    np.testing.assert_array_equal(result.compute(), -(2 * values + 1)[:, :2])
