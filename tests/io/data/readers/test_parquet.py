import json
from decimal import Decimal

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import open_data
from tests.io.reading import read_labels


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


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 11, 2, name="key"), pd.RangeIndex(101, 104)])
def test_a_range_index_gives_the_ids(tmp_path, index):
    pd.DataFrame({"a": [1, 2, 3]}, index).to_parquet(tmp_path / "a.parquet", row_group_size=2)
    dataset = open_data(tmp_path / "a.parquet")
    assert (dataset.ids.read(0, 3).tolist(), dataset.rows.feature_names) == (list(index), ("a",))


def test_no_level_of_an_index_is_a_feature(tmp_path):
    pd.DataFrame({"a": [1, 2]}, [["p", "q"], [7, 8]]).to_parquet(tmp_path / "a.parquet")
    assert open_data(tmp_path / "a.parquet").rows.feature_names == ("a",)


@pytest.mark.parametrize("empty", [None, np.nan])
@pytest.mark.parametrize("classes", [["x", "y"], [3, 4]])
def test_labels_may_be_absent_from_the_first_shard(tmp_path, empty, classes):
    for i, label in enumerate([[empty] * 2, classes]):
        pd.DataFrame({"a": [1, 2], "label": label}).to_parquet(tmp_path / f"{i}.parquet")
    labels, _ = read_labels(["label"], open_data(tmp_path))
    assert (labels.rows.tolist(), repr(labels.classes.tolist())) == ([2, 3], repr(classes))


@pytest.mark.parametrize(
    ("ids", "written"),
    [([b"\xff\x01", b"\x00\x02"], ["ff01", "0002"]), ([Decimal("17.00"), Decimal("18.00")], ["17", "18"])],
)
def test_binary_and_decimal_ids(tmp_path, ids, written):
    pq.write_table(pa.table({"id": ids, "a": [1, 2]}), tmp_path / "a.parquet")
    (tmp_path / "labels.csv").write_text(f"id,label\n{written[1]},x\n{written[0]},y\n")
    labels, _ = read_labels([f"{tmp_path}/labels.csv"], open_data(tmp_path / "a.parquet"))
    assert labels.codes.tolist() == [1, 0]


def test_a_delta_log_says_which_files_are_live(tmp_path, matrix):
    for a, mode in (0, "error"), (1, "overwrite"), (2, "append"):
        deltalake.write_deltalake(
            tmp_path, pa.table({"a": [a], "p": [f"x {a}"]}), partition_by="p", mode=mode
        )
    pq.write_table(pa.table({"a": [9]}), tmp_path / "uncommitted.parquet")
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    (tmp_path / f"_delta_log/{0:020}.json").unlink()
    dataset = open_data(tmp_path)
    assert dataset.rows.feature_names == ("a", "p=x 1", "p=x 2")
    np.testing.assert_array_equal(matrix(dataset), [[1, 1, 0], [2, 0, 1]])


def test_a_delta_table_whose_files_hold_deleted_rows_is_refused(tmp_path):
    settings = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(tmp_path, pa.table({"a": [1, 2]}), configuration=settings)
    assert open_data(tmp_path).rows.n_rows == 2
    log = tmp_path / f"_delta_log/{0:020}.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    vector = {
        "storageType": "u",
        "pathOrInlineDv": "a" * 20,
        "offset": 1,
        "sizeInBytes": 34,
        "cardinality": 1,
    }
    next(own["add"] for own in actions if "add" in own)["deletionVector"] = vector
    log.write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(InputError, match="deletion vectors"):
        open_data(tmp_path)


def test_structs_and_lists_of_labels_are_refused_as_such(tmp_path):
    pq.write_table(pa.table({"v": [{"type": 1, "values": [0.5]}], "tags": [["x"]]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="vector_to_array"):
        open_data(tmp_path / "a.parquet", ["v"])
    with pytest.raises(InputError, match="several labels"):
        open_data(tmp_path / "a.parquet", labels=["tags"])


def test_periods_and_times_of_day_are_categories(tmp_path, matrix):
    months, hours = pd.period_range("2024-01", periods=2, freq="M"), pd.to_datetime([0, 1], unit="h").time
    pd.DataFrame({"month": months, "hour": hours}).to_parquet(tmp_path / "a.parquet")
    np.testing.assert_array_equal(matrix(open_data(tmp_path / "a.parquet")), [[1, 0, 1, 0], [0, 1, 0, 1]])


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_shard_may_lack_the_labels_but_no_feature(tmp_path, form):
    for i, columns in enumerate([{"a": [1]}, {"kind": [7, 8], "a": [2, 3]}]):
        getattr(pd.DataFrame(columns), f"to_{form}")(tmp_path / f"{i}.{form}", index=False)
    labels, _ = read_labels(["kind"], open_data(tmp_path, labels=["kind"]))
    assert (labels.rows.tolist(), labels.classes.tolist()) == ([1, 2], [7, 8])
    with pytest.raises(InputError, match="lacks 'kind'"):
        open_data(tmp_path)
