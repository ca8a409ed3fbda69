"""A fit's parameters, and the sizes that follow from them and from the data's shape."""

from ecb_dask.blocks.rows import SPARSE_ROW_VALUES, Rows
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.stored import stored

PASSES = 5  # over X: the sample, the landmarks' statistics, the labelled rows, the pool's start, predictions

POOL_BLOCK_ROWS = 2**17
SAMPLE_BYTES = 2**26
MAX_FITTED_LABELS = 20_000


@stored("settings")
class Settings:
    """`ECBClassifier` documents each. None stands for the structure's own default."""

    structure: str = "auto"
    n_estimators: int = 40
    learning_rate: float = 0.8
    unlabelled_weight: float | None = None
    n_neighbors: int | None = None
    n_clusters: int | None = None
    n_landmarks: int | None = None
    sample_size: int = 3000
    n_centers: int = 200
    pool_size: int | None = 100_000
    neighbor_search: str = "auto"
    metric: str = "auto"
    class_prior: Array | None = None
    missing: str = "error"
    seed: int = 0

    @property
    def neighbours(self) -> int:
        return self.n_neighbors or (30 if self.structure == "lsc" else 10)

    @property
    def landmarks(self) -> int:
        return self.n_landmarks or (200 if self.structure == "lsc" else 1000)

    def pool_rows(self, n_rows: int) -> int:
        return min(self.pool_size or n_rows, n_rows)

    def pool_blocks(self, n_rows: int) -> int:
        return -(-self.pool_rows(n_rows) // POOL_BLOCK_ROWS)


def rows_within(rows: Rows, most: int, n_bytes: int = SAMPLE_BYTES) -> int:
    """How many raw rows, up to `most`, one task may hold. Very wide data still gets 2,000."""
    width = min(rows.n_features, SPARSE_ROW_VALUES) if rows.sparse else rows.n_features
    return min(most, max(n_bytes // (4 * width), 2000))
