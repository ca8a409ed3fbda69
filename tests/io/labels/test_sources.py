import numpy as np
import pandas as pd
import pytest

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import open_data
from tests.io.reading import read_labels


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Labels, from arrays and from the text of tables, for six rows with the ids k0 to k5."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"id": [f"k{i}" for i in range(6)], "a": range(6)}).to_parquet("a.parquet", row_group_size=2)

    def labels_from(*sources):
        specs = [f"{i}.csv" if isinstance(own, str) else f"{i}.npy" for i, own in enumerate(sources)]
        for spec, own in zip(specs, sources, strict=True):
            (tmp_path / spec).write_text(own) if isinstance(own, str) else np.save(spec, own)
        labels, n_corrected = read_labels(specs, open_data("a.parquet"))
        given = dict(zip(labels.rows.tolist(), labels.classes[labels.codes].tolist(), strict=True))
        return given, n_corrected, labels.groups

    return labels_from


def test_a_later_table_changes_adds_and_takes_back(read):
    given, n_corrected, _ = read([0, 1, 1, -1, -1, 0], "id,label\nk4,2\nk0,0\nk1,0\nk2,-1\n")
    assert (given, n_corrected) == ({0: 0, 1: 0, 4: 2, 5: 0}, 2)


def test_a_table_of_digits_corrects_one_of_words(read):
    assert read("row,label\n0,1\n1,other\n", "row,label\n2,1\n")[0] == {0: "1", 1: "other", 2: "1"}


def test_a_correction_keeps_its_group(read):
    groups = read("row,label,group\n0,a,p\n1,a,p\n2,b,q\n", "row,label\n1,b\n3,b\n")[2]
    assert groups.tolist() == [0, 0, 1, -4]  # below 0 for no group


def test_strings_in_an_array(read):
    assert read(["cat", "", "007", "-1", "", ""])[0] == {0: "cat", 2: "007"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([0, 1], r"shape \(2,\), but the data has 6 rows"),
        ([-1] * 6, "no label"),
        (np.array([0, 1, 255, 255, 255, 255], "uint8"), "-1 becomes 255"),
        ("id,label\nk1,a\nk9,b\n", "line 3 .* 'k9' is not in the data"),
    ],
)
def test_bad_labels(read, source, message):
    with pytest.raises(InputError, match=message):
        read(source)


def test_a_name_that_is_neither_file_nor_column(read):
    with pytest.raises(InputError, match="nor in the data, which has 'id', 'a'"):
        read_labels(["kind"], open_data("a.parquet"))


def test_lists_written_as_text_are_no_classes(read):
    with pytest.raises(InputError, match="several labels"):
        read("row,label\n0,['a']\n1,\"['a', 'b']\"\n")


def test_ids_as_r_and_pandas_spell_them(tmp_path):
    (tmp_path / "a.csv").write_text("id,a\n99999,1\n1e+05,2\n200000,3\n")
    (tmp_path / "labels.csv").write_text("id,label\n100000,x\n2e+05,y\n99999.0,z\n")
    labels, _ = read_labels([f"{tmp_path}/labels.csv"], open_data(tmp_path / "a.csv"))
    assert labels.codes.tolist() == [2, 0, 1]


def test_genes_as_rows_are_recognised(tmp_path):
    (tmp_path / "a.csv").write_text(",c1,c2\nG1,1,2\nG2,3,4\n")
    (tmp_path / "labels.csv").write_text("barcode,label\nc1,x\nc2,y\n")
    with pytest.raises(InputError, match="transpose"):
        read_labels([f"{tmp_path}/labels.csv"], open_data(tmp_path / "a.csv"))
