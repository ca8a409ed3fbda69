import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import open_data
from ecb_dask.io.labels.sources import read_labels


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float16(), 2)]
)
def test_a_null_vector_is_a_row_of_nan(kind, tmp_path, matrix):
    vectors = pa.array([None, [1, 2], [3, None]], pa.list_(pa.float32())).cast(kind)
    pq.write_table(pa.table({"v": vectors, "text": list("abc")}), tmp_path / "a.parquet")
    np.testing.assert_array_equal(
        matrix(open_data(tmp_path / "a.parquet")), [[np.nan] * 2, [1, 2], [3, np.nan]]
    )


def test_a_tensor_column_is_a_vector(tmp_path, matrix):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(3))
    pq.write_table(pa.table({"v": tensors}), tmp_path / "a.parquet")
    np.testing.assert_array_equal(matrix(open_data(tmp_path / "a.parquet")), np.eye(3))


def test_vectors_of_several_lengths_are_refused(tmp_path, matrix):
    pq.write_table(pa.table({"v": [[1, 2], [3], [4, 5, 6]]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="should hold 2 numbers"):
        matrix(open_data(tmp_path / "a.parquet"))


def test_long_ids_and_whole_labels_beside_nulls_stay_exact(tmp_path):
    ids = [2**62 + 1, None, 2**62 + 2]
    pq.write_table(pa.table({"id": ids, "a": [1, 2, 3], "label": [4, None, 0]}), tmp_path / "a.parquet")
    (tmp_path / "more.csv").write_text(f"id,label\n{ids[2]},5\n")
    dataset = open_data(tmp_path / "a.parquet")
    assert dataset.ids.take(np.array([2, 0])).tolist() == [ids[2], ids[0]]
    labels, n_corrected = read_labels(["label", f"{tmp_path}/more.csv"], dataset)
    assert (repr(labels.classes.tolist()), n_corrected) == ("[4, 5]", 1)


def test_a_pandas_index_gives_the_ids_and_categories_are_pooled(tmp_path, matrix):
    for i, colour in enumerate(["red", "blue"]):
        frame = pd.DataFrame({"colour": pd.Categorical([colour]), "n": [i]}, index=[f"k{i}"])
        frame.to_parquet(tmp_path / f"{i}.parquet")
    (tmp_path / "_SUCCESS").touch()
    for path in (tmp_path, tmp_path / "*.parquet"):
        dataset = open_data(path)
        np.testing.assert_array_equal(matrix(dataset), [[0, 1, 0], [1, 0, 1]])
        assert dataset.ids.read(0, 2).tolist() == ["k0", "k1"]


def test_a_table_of_labels_among_the_shards_is_no_shard(tmp_path):
    pq.write_table(pa.table({"id": [1, 2], "a": [1, 2]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"id": [1], "label": [1]}), labels := tmp_path / "labels.parquet")
    assert open_data(tmp_path, labels=[str(labels)]).rows.n_rows == 2
    with pytest.raises(InputError, match="same columns"):
        open_data(tmp_path)


def test_partition_folders_are_columns(tmp_path, matrix):
    table = pa.table({"year": [10, 9, 11], "label": ["a/b", "c", None], "a": [1, 2, 3]})
    pq.write_to_dataset(table, tmp_path, ["year", "label"])
    dataset = open_data(tmp_path)
    np.testing.assert_array_equal(matrix(dataset), [[2, 9], [1, 10], [3, 11]])
    assert dataset.columns["label"].read(0, 3).tolist() == ["c", "a/b", None]
