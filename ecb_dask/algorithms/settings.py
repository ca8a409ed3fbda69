"""A fit's parameters, and the sizes that follow from them and from the data's shape."""

from dataclasses import replace

from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks.rows import SPARSE_ROW_VALUES, Rows
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.stored import stored

PASSES = 5  # over X, at most: the sample, the pool, the labelled rows, the pool's first scores, predictions

SAMPLED_POOL_ROWS = 100_000  # that the views are weighed on, and that one task may hold
AUTO_POOL_ROWS = 2_000_000  # take about two minutes on two cores
BLOCK_SCORES = 2**24  # rows × classes in one task
SAMPLE_BYTES = 2**26
MAX_FITTED_LABELS = 20_000


@stored("settings")
class Settings:
    """The parameters that `ECBClassifier` documents. None stands for the structure's own default."""

    structure: str = "auto"
    n_estimators: int = 40
    learning_rate: float = 0.8
    unlabelled_weight: float | None = None
    n_neighbors: int | None = None
    n_clusters: int | None = None
    n_landmarks: int | None = None
    sample_size: int | None = None
    n_centers: int | None = None
    pool_size: int | str | None = "auto"
    neighbor_search: str = "auto"
    metric: str = "auto"
    class_prior: Array | None = None
    class_weight: Array | str | None = None
    missing: str = "auto"
    seed: int = 0

    @property
    def neighbours(self) -> int:
        return self.n_neighbors or (30 if self.structure == "lsc" else 10)

    @property
    def landmarks(self) -> int:
        return self.n_landmarks or (200 if self.structure == "lsc" else 1000)

    @property
    def round_rows(self) -> int:
        return self.sample_size or 3000

    @property
    def centres(self) -> int:
        return self.n_centers or 200

    def for_pool(self, size: int) -> "Settings":
        """Return these settings with the learners' default size grown to suit a pool of `size` rows.

        A larger graph draws finer borders, which take more centres, and more rows to place them.
        """
        growth = min(max(size / 15_000, 1) ** 0.3, TUNING.learner_growth)
        return replace(
            self,
            sample_size=self.sample_size or round(self.round_rows * growth**1.5),
            n_centers=self.n_centers or round(self.centres * growth),
        )

    def pool_rows(self, n_rows: int) -> int:
        """Return the most rows that the pool may have. With "auto", the labels decide if it grows so far."""
        return min(AUTO_POOL_ROWS if self.pool_size == "auto" else int(self.pool_size or n_rows), n_rows)

    def sampled_rows(self, n_rows: int, n_classes: int) -> int:
        return min(self.pool_rows(n_rows), SAMPLED_POOL_ROWS, rows_for_scores(n_classes))


def rows_for_scores(n_classes: int) -> int:
    """Return how many rows' scores one task may hold.

    One more class seldom changes that, so a stored graph stays valid.
    """
    return max(BLOCK_SCORES >> (max(n_classes, 128) - 1).bit_length(), 512)


def rows_within(rows: Rows, most: int, n_bytes: int = SAMPLE_BYTES) -> int:
    """Return how many raw rows, up to `most`, one task may hold. Very wide data still gets 2,000."""
    width = min(rows.n_features, SPARSE_ROW_VALUES) if rows.sparse else rows.n_features
    return min(most, max(n_bytes // (4 * width), 2000))
