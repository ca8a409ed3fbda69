import gzip
import json

import numpy as np
import pytest

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import open_data
from tests.io.reading import read_labels


def save(path, records):
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    path.write_bytes(gzip.compress(text.encode(), 1) if path.suffix == ".gz" else text.encode())
    return path


def matrix(dataset):
    return dataset.rows.source.read(0, dataset.rows.n_rows)


@pytest.mark.parametrize("name", ["a.jsonl", "a.ndjson", "a.json", "a.jsonl.gz"])
def test_vectors_beside_text_with_ids_and_a_few_labels(tmp_path, name):
    X = np.random.default_rng(0).normal(size=(3000, 400)).round(2)  # more than one batch
    records = [
        {"id": 2**62 + row, "meta": {"text": f"猫\u2028{row}", "tags": ["a"]}, "embedding": vector}
        for row, vector in enumerate(X.tolist())
    ]
    records[2998]["label"], records[2999]["label"], records[5]["label"] = 7, 8, None
    dataset = open_data(save(tmp_path / name, records))
    np.testing.assert_allclose(matrix(dataset), X, rtol=1e-6)
    assert dataset.ids.read(2998, 3000).tolist() == [2**62 + 2998, 2**62 + 2999]
    assert dataset.columns["meta.text"].read(1, 2).tolist() == ["猫\u20281"]
    labels = read_labels(["label"], dataset)[0]
    assert (labels.rows.tolist(), labels.classes.tolist()) == ([2998, 2999], [7, 8])


def test_shards_with_absent_keys_and_any_order(tmp_path):
    save(tmp_path / "part-2.jsonl", [{"id": 2**70 + 1, "x": 1, "ok": True, "city": "Oslo"}])
    (tmp_path / "part-10.jsonl").write_bytes(
        b'\xef\xbb\xbf{"city": "Bern", "x": 2.5, "id": 2, "ok": false}\r\n\r\n{"id": 3, "x": NaN}'
    )
    dataset = open_data(tmp_path)
    assert dataset.rows.feature_names == ("x", "ok", "city=Bern", "city=Oslo")
    np.testing.assert_array_equal(matrix(dataset), [[1, 1, 0, 1], [2.5, 0, 1, 0], [np.nan] * 4])
    assert dataset.ids.read(0, 3).tolist() == [str(2**70 + 1), "2", "3"]


def test_a_folders_json_is_data_only_if_named(tmp_path):
    save(tmp_path / "part-0.json", [{"x": 1}, {"x": 2}])
    with pytest.raises(InputError, match="no known format"):
        open_data(tmp_path)
    assert matrix(open_data(tmp_path / "part-*.json")).tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"x": 1}\n{"x": 2', "line 2 of"),
        ('[{"x": 1}, {"x": 2}]', "one whole JSON object a line"),
        ('{"v": [1, 2]}\n{"v": [1]}', "should hold 2 numbers"),
        ('{"v": [1, 2]}\n{"v": [1, "a"]}', "should hold 2 numbers"),
        ('{"v": [1, 2]}\n{"v": 3}', "not only lists of numbers"),
        ("\n", "has no rows"),
    ],
)
def test_refusals(tmp_path, text, cause):
    (tmp_path / "a.jsonl").write_text(text)
    with pytest.raises(InputError, match=cause):
        matrix(open_data(tmp_path / "a.jsonl"))


def test_dates_empty_text_and_null_objects(tmp_path):
    records = [{"day": "1970-01-02", "a": "", "meta": {"b": 1}}, {"day": None, "a": 2, "meta": None}]
    dataset = open_data(save(tmp_path / "a.jsonl", records))
    assert dataset.rows.feature_names == ("day", "a", "meta.b")
    np.testing.assert_array_equal(matrix(dataset), [[86400, np.nan, 1], [np.nan, 2, np.nan]])
    assert dataset.columns["day"].read(0, 2).tolist() == ["1970-01-02", None]
