import gzip

import openpyxl
import pandas as pd
import pytest

from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.labels.tables import read_table

CLEAN = {3: "cat", 1200: "big dog"}


@pytest.fixture
def read(tmp_path):
    def read(content, name="labels.csv", **options):
        path = tmp_path / name
        if isinstance(content, list):
            book = openpyxl.Workbook()
            book.active.title = "notes"
            sheet = book.create_sheet("labels")
            for cells in content:
                sheet.append(cells)
            if merged := options.pop("merged", None):
                sheet.merge_cells(merged)
            book.save(path := path.with_suffix(".xlsx"))
        elif isinstance(content, pd.DataFrame):
            content.to_parquet(path := path.with_suffix(".parquet"))
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(str(path), 2000, **options)

    return read


def pairs(table):
    return dict(zip(table.keys.tolist(), table.values, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        "row,label\n3,cat\n1200,big dog\n",
        '\ufeff"Row";"LABEL"\r\n"3";"cat"\r\n"1200";"big dog"',
        "row,label,note\n3,cat,a,\n1200,big dog,b,\n",
        "label\trow\rcat\t3\rbig dog\t1200\r",
        "sep=;\nMy labels, June\n\n;;\n;row;label\n;3;cat\n;;\n\n;1.200;big dog\nChecked twice\n",
        " row , label \n 3 , cat \n1200.0, big dog,,\n3,cat\n",
        'row,label,reason\n3,cat,"far,\nnew"\n4,,unsure\n5\nrow,label,reason\n1200,big dog,\n',
        "row,label\n3.000000000000000000e+00,cat\n1.200000000000000000e+03,big dog\n",
        [["Title"], [], [None, "Row", "Label"], [None, 3, "cat"], [], [None, 1200.0, "big dog"]],
        pd.DataFrame({"row": [3, 4, 1200], "label": pd.Categorical(["cat", None, "big dog"]), "x": 0}),
    ],
)
def test_tables_as_they_are_saved_give_the_clean_result(read, content):
    assert pairs(read(content)) == CLEAN


def test_compressed_and_otherwise_encoded_tables(read):
    text = "row,label\n3,Größe\n"
    assert pairs(read(gzip.compress(text.encode()), "labels.csv.gz")) == {3: "Größe"}
    assert pairs(read(text.encode("utf-16"), encoding="utf-16")) == {3: "Größe"}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1", "2.0", "-1", "nan"], [1, 2, None, None]),
        (["1.0e+00", "-1.0e+00", "0.5"], [1, None, 0.5]),
        (["007", "7"], ["007", "7"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["<b>", "=1+1", "NA", "None", "Größe", "-1"], ["<b>", "=1+1", "NA", "None", "Größe", None]),
        (["'=1+1", '"=""007"""'], ["=1+1", "007"]),
        (["Größe", "Gro\u0308ße "], ["Größe", "Größe"]),
    ],
)
def test_labels_are_numbers_only_if_nothing_is_lost(read, written, meant):
    table = read("row,label\n" + "\n".join(f"{row},{label}" for row, label in enumerate(written)))
    assert repr(table.values.tolist()) == repr(meant)


def test_a_marker_that_is_text_leaves_the_classes_numbers(read):
    assert pairs(read("row,label\n0,-1\n1,Unknown\n2,1", unlabelled=["Unknown"])) == {0: -1, 1: None, 2: 1}


def test_a_spreadsheet_of_long_ids_is_read_exactly(read):
    table = read("\ufeffID;Label;Note\r\n1234567890123456789;Cat;x\r\n0042;cat ;y\r\n", id_name="id")
    assert pairs(table) == {"1234567890123456789": "Cat", "0042": "cat"}


def test_ids_are_preferred_to_rows_if_the_data_has_them(read):
    text = "row,Cell,label,group\n3,AAC-1,cat,p1\n4,AAG-1,dog,\n"
    assert pairs(read(text, id_name="cell")) == {"AAC-1": "cat", "AAG-1": "dog"}
    assert pairs(read(text)) == {3: "cat", 4: "dog"}
    assert read(text).groups.tolist() == ["p1", None]


def test_a_merged_cell_labels_all_its_rows(read):
    table = read([["row", "label"], [1, "cat"], [2], [3, "dog"]], merged="B2:B3")
    assert pairs(table) == {1: "cat", 2: "cat", 3: "dog"}


def test_an_unknown_id_names_its_line_and_the_likely_cause(read):
    table = read("id,label\n42,a\n\n1234567890123450000,b\n", id_name="id")
    assert "line 2" in str(table.unknown_id(0))
    assert "rounded" not in str(table.unknown_id(0))
    assert "line 4" in str(table.unknown_id(1))
    assert "rounded" in str(table.unknown_id(1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\nrow,label\n3,cat\n\n3,dog\n", "line 5 .* row 3 has the label 'dog', but 'cat' on line 3"),
        ("row,label,group\n3,cat,a\n3,cat,b\n", "line 3 .* group 'b', but 'a' on line 2"),
        ('row,label\n1,"a\nb"\n2000,cat\n', "line 4 .* row 2000 is out of range.* from 0 to 1999"),
        ("row,label\n-1,cat\n", "line 2 .* out of range"),
        ("row,label\n1.5,cat\n", "line 2 .* '1.5' is not a plain whole number"),
        ("row;label\n1.000;cat\n", "may be decimals or thousands"),
        ("row,label\n,cat\n", "line 2 .* has no row"),
        ("row,label\n1,T cell, naive\n", "line 2 .* 3 cells, but the header has 2"),
        ("row,label\n1,cat\n2;dog\n", "line 3 .* another separator"),
        ('row,label\n1,"cat\n2,dog\n', "line 2 .* quote is never closed"),
        ("row,label\n1,#N/A\n", "line 2 .* formula has failed"),
        ([["row", "label"], [1, "=1+1"]], "line 2 .* no saved value"),
        ("row,label,Label\n1,a,b\n", "several columns are named 'label'"),
        ("3,cat\n4,dog\n", "no header that names the columns row,label or id,label"),
        ("row,label\n3,Größe\n".encode("cp1252"), "--encoding"),
        ("row,label\n3,cat\n".encode("utf-16"), "--encoding"),
        ("id,label\nA,cat\n", "the data has no ids.*--id"),
    ],
)
def test_a_faulty_table_gets_the_line_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "id;label\n1,23457E+18;cat\n",
        "id,label\n1234567890123450000,cat\n1234567890123450000,dog\n",
        [["id", "label"], [1234567890123456789, "cat"]],
        pd.DataFrame({"id": [1234567890123456789.0], "label": ["cat"]}),
    ],
)
def test_rounded_ids_are_refused(read, content):
    with pytest.raises(InputError, match="rounded"):
        read(content, id_name="id")


@pytest.mark.parametrize("name", ["labels.xlsx", "labels.parquet", "labels.csv.gz"])
def test_a_file_that_is_not_what_its_suffix_says_is_refused(read, name):
    with pytest.raises(InputError, match="save it"):
        read("row,label\n3,cat\n", name)


def test_the_size_limit_counts_unpacked_bytes(read, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", limits.TABLE_BYTES._replace(most=1000))
    with pytest.raises(InputError, match="the limit is 1,000"):
        read(gzip.compress(b"row,label\n" + b"3,cat\n" * 1000), "labels.csv.gz")


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("Barcode,My types\nAAC,cat\nAAG,dog\n", "my types"),
        (
            "# Annotations generated today\n# Input data file was a.h5ad\nindex,kind\nAAC,cat\nAAG,dog\n",
            "kind",
        ),
        (",label\nAAC,cat\nAAG,dog\n", None),
        ('"","x"\n"AAC","cat"\n"AAG","dog"\n', "x"),
        ('"id" "label"\n"1" "AAC" "cat"\n"2" "AAG" "dog"\n', None),
        ('"label"\n"AAC" "cat"\n"AAG" "dog"\n', None),
        ("id,label,checked\nAAC,fox,cat\nAAG,fox,dog\n", "checked"),
        (pd.DataFrame({"label": ["cat", "dog"]}, ["AAC", "AAG"]), None),
    ],
)
def test_other_programs_exports(read, content, column):
    assert pairs(read(content, id_name="obs_names", label_column=column)) == {"AAC": "cat", "AAG": "dog"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Barcode,My types\nAAC,cat\n", "'Barcode', 'My types'.*--label-column"),
        (",label\n0,cat\n1,dog\n", "may hold rows or ids"),
        (pd.DataFrame({"id": ["p"], "label": [["cat", "dog"]]}), "several labels"),
    ],
)
def test_what_leaves_doubt_is_asked_about(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, id_name="id")


def test_an_empty_parquet_table_has_no_labels(read):
    assert pairs(read(pd.DataFrame({"row": [1], "label": ["a"]})[:0])) == {}


def test_rows_with_thousands_separators(read):
    assert pairs(read('row,label\n3,cat\n"1,000",dog\n')) == {3: "cat", 1000: "dog"}


def test_a_col_is_not_passed_over_in_silence(read):
    with pytest.raises(InputError, match="the data is no image"):
        read("row,col,label\n3,4,cat\n")


@pytest.mark.parametrize(
    "content",
    [
        '"row","label","note"\n"1",3,"cat",\n"2",1200,"big dog",\n',
        "row\tlabel\tnote\n1\t3\tcat\t\n2\t1200\tbig dog\t\n",
        "row,label,note\n1,3,cat,\n2,1200,big dog,\n",
    ],
)
def test_r_s_row_names_never_shift_a_table_whose_last_column_is_empty(read, content):
    with pytest.raises(InputError, match="one cell shorter"):
        read(content)


@pytest.mark.parametrize("index", ["index", "", "name_0"])
def test_cellxgene_s_annotations(read, index):
    content = (
        "# Annotations generated on 2024-03-14T09:00:00 using cellxgene version 1.2.0\n"
        "# Input data file was pbmc.h5ad, which was last modified on 2024-03-01T10:00:00\n"
        f"{index},kind\nAAC,T cell\nAAG,unassigned\nAAT,B\n"
    )
    for column in "kind", None:
        assert pairs(read(content, id_name="obs_names", label_column=column)) == {"AAC": "T cell", "AAT": "B"}


def test_rows_count_within_the_file_that_is_named(read):
    shards = [("/a/mon.csv", range(900)), ("/a/tue.csv", range(900, 950)), ("/a/tue.csv", range(950, 2000))]
    content = "file,row,label\nmon.csv,3,cat\ntue.csv,300,big dog\n"
    assert pairs(read(content, shards=shards)) == CLEAN
    assert pairs(read("file,row,label\ncat.jpg,3,cat\n", shards=shards)) == {3: "cat"}
    with pytest.raises(InputError, match=r"'tue\.csv' is not the name of one file"):
        read(content, shards=shards[:1])


def test_far_cells_of_a_workbook_cost_nothing(tmp_path):
    book = openpyxl.Workbook()
    for cells in [["row", "label"], [3, "cat"], [1200, "big dog"]]:
        book.active.append(cells)
    book.active["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    book.active["XFD900000"] = "a stray note"
    book.active.merged_cells.add("D5:XFC1048575")
    book.save(tmp_path / "labels.xlsx")
    assert pairs(read_table(str(tmp_path / "labels.xlsx"), 2000)) == CLEAN


@pytest.mark.parametrize(("form", "key"), [("f", "row"), (".18e", "row"), (".18e", "id")])
def test_numbers_as_numpy_saves_them(read, form, key):
    lines = "".join(f"{row:{form}},{label:{form}}\n" for row, label in [(3, 1), (4, -1), (12, 0)])
    table = read(f"# {key},label\n{lines}", id_name="id")
    assert repr({int(row): label for row, label in pairs(table).items()}) == "{3: 1, 4: None, 12: 0}"


def test_a_table_in_markdown(read):
    assert pairs(read("| row | label |\n|---|---|\n| 3 | cat |\n| 1200 | big dog |\n")) == CLEAN


def test_a_pixel_s_column_may_be_spelled_out(read):
    assert pairs(read("Row,Column,Label\n1,2,cat\n", grid=(40, 50))) == {52: "cat"}
