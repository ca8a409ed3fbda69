"""Map, reduce and take rows. All scheduling is here, apart from the algebra."""

from ecb_dask.blocks.executor import Executor
from ecb_dask.blocks.rows import KeptRows, Rows, Source, block_bounds
from ecb_dask.blocks.tasks import Lazy, as_dask_array, share, slices, task, tree_reduce
from ecb_dask.blocks.threads import single_thread

__all__ = [
    "Executor",
    "KeptRows",
    "Lazy",
    "Rows",
    "Source",
    "as_dask_array",
    "block_bounds",
    "share",
    "single_thread",
    "slices",
    "task",
    "tree_reduce",
]
