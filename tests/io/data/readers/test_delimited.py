import gzip
import re

import numpy as np
import pandas as pd
import pytest

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.readers import open_data
from tests.io.reading import read_labels

CLEAN = "id,size,land,label\n007,1.5,NA,=1+1\n7,-2,EU,\n8,30.25,NA,Größe\n"
FEATURES = [[1.5, 0, 1], [-2, 1, 0], [30.25, 0, 1]]

SAVED = {
    "clean": CLEAN,
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "accents apart": CLEAN.replace("ö", "o\u0308"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "padded": CLEAN.replace(",", " , "),
    "title": "Survey, spring\n\n" + CLEAN,
    "padded title": "Survey,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n7", "\n\n,,,\n7") + ",,,\n",
    "empty column": CLEAN.replace("\n", ",\n"),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    "pandas index": CLEAN.removeprefix("id"),
    "R row names": CLEAN.removeprefix("id,"),
}


@pytest.fixture
def table(tmp_path):
    def write(text, name="data.csv", **options):
        (tmp_path / name).write_bytes(text.encode(options.get("encoding") or "utf-8"))
        return open_data(tmp_path / name, **options)

    return write


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(form, table, matrix):
    dataset = table(SAVED[form])
    assert dataset.rows.feature_names == ("size", "land=EU", "land=NA")
    np.testing.assert_array_equal(matrix(dataset), FEATURES)
    assert dataset.ids.read(0, 3).tolist() == ["007", "7", "8"]
    labels, _ = read_labels(["label"], dataset)
    assert (labels.rows.tolist(), labels.classes.tolist()) == ([0, 2], ["=1+1", "Größe"])


def test_another_encoding_must_be_named(table, tmp_path, matrix):
    np.testing.assert_array_equal(matrix(table(CLEAN, encoding="cp1252")), FEATURES)
    with pytest.raises(InputError, match="--encoding"):
        open_data(tmp_path / "data.csv")


def test_a_first_line_of_numbers_is_a_row(table, matrix):
    with pytest.warns(InputWarning, match="no header"):
        dataset = table("5.1,3.5,setosa\n4.9,3,virginica\n", labels=["2"])
    np.testing.assert_array_equal(matrix(dataset), [[5.1, 3.5], [4.9, 3]])
    assert table("400,402,label\n4.9,3,grass\n").rows.feature_names == ("400", "402")
    assert table("0,1\n4.9,3\n").rows.n_rows == 1


def test_ids_labels_and_groups_are_never_features(table):
    dataset = table(
        "key,Group,a,kind,Label\n1,p,0.5,1.0,x\n2,p,1,,y\n3,q,2,2.0,x\n", id="key", labels=["kind"]
    )
    assert dataset.rows.feature_names == ("a",)
    labels, _ = read_labels(["kind"], dataset)
    assert (repr(labels.classes.tolist()), labels.groups.tolist()) == ("[1, 2]", [0, 1])
    with pytest.raises(InputError, match="holds the labels"):
        table(CLEAN, features=["size", "label"], labels=["label"])


@pytest.mark.parametrize(
    ("asked", "names"), [(["b*"], ("b1", "b2")), (["!b1"], ("a", "b2")), (["group"], ("group",))]
)
def test_features_are_chosen_by_name_or_pattern(table, asked, names):
    assert table("a,b1,b2,group\n1,2,3,4\n", features=asked).rows.feature_names == names


def test_new_data_gets_the_fitted_columns_and_categories(table, matrix):
    like = table("size,code\n1,01\n2,x\n").encoding
    np.testing.assert_array_equal(
        matrix(table("more,code,size\nq,01,5\nq,1,6\n", like=like)), [[5, 1, 0], [6, 0, 0]]
    )
    with pytest.raises(InputError, match="lacks 1 of the 2"):
        table("size,more\n1,2\n", like=like)


def test_what_a_column_holds_is_judged_on_all_its_rows(table, matrix, unpack_everything):
    dataset = table("doors,n\n" + "2,1\n" * 300 + "more,?\n")
    assert dataset.rows.feature_names == ("doors=2", "doors=more", "n")
    np.testing.assert_array_equal(matrix(dataset)[-2:], [[1, 0, 1], [0, 1, np.nan]])


def test_dates_and_truth_values_are_numbers(table, matrix):
    dataset = table("day,ok\n1970-01-02,True\n1970-01-01 00:01:00,\n,FALSE\n")
    np.testing.assert_array_equal(matrix(dataset), [[86400, 1], [60, np.nan], [np.nan, 0]])


def test_a_line_break_in_a_cell_starts_no_row(table, tmp_path):
    text = pd.DataFrame({"a": [1, 2], "id": ["two\nlines", "a,b"]}).to_csv(index=False)
    assert table(text).ids.read(0, 2).tolist() == ["two\nlines", "a,b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "named 'a'"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "Expected 2 fields"),
        ('a,b\n"1,234",2\n', "decimal or thousands"),
        ("a,b\n" + "".join(f"{i},1\n" for i in range(30)) + "12 kg,1\n3,1\n", "'12 kg'"),
        ("name,b\n" + "".join(f"n{i},1\n" for i in range(30)), "--id"),
    ],
)
def test_what_would_be_misread_is_refused(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text)


@pytest.mark.parametrize("cell", ["12 kg", "#DIV/0!", "14/03/2024", "March 3, 2024"])
def test_amounts_with_stray_text_are_categories_only_on_request(table, cell):
    text = f"a;b\n1.5;1\n2.5;2\n{cell};3\n"
    with pytest.raises(InputError, match=f"'a' holds amounts .* '{re.escape(cell)}'.*--features"):
        table(text)
    assert set(table(text, features=["a"]).rows.feature_names) == {"a=1.5", "a=2.5", f"a={cell}"}


@pytest.mark.parametrize(
    "cells", [["1st", "2nd", "3rd"], ["1.5 L", "2.0 L"], [f"{i}-{i + 4}" for i in range(0, 110, 5)]]
)
def test_categories_that_start_with_a_figure_stay_categories(table, cells):
    assert table("a,b\n" + "".join(f"{cell},1\n" for cell in cells * 3)).rows.n_features == len(cells) + 1


@pytest.mark.parametrize("end", ["Total,,", ",435,60", "Summe,435,60", "Average,14.5,2", "Total,,\nBy us,,"])
def test_a_row_of_totals_is_refused(table, end):
    with pytest.raises(InputError, match="sums up the others"):
        table("id,a,b\n" + "".join(f"p{i},{i},2\n" for i in range(30)) + end)


def test_a_category_called_total_is_no_row_of_totals(table):
    assert table("sex,a\n" + "Male,1\nFemale,2\nTotal,3\n" * 5).rows.n_rows == 15


@pytest.mark.parametrize("units", [",kg,m", ",-,-", "name,[kg],[m]"])
def test_a_row_of_units_is_refused(table, units):
    with pytest.raises(InputError, match=r"Line 2 .* units"):
        table(f"id,a,b\n{units}\n" + "p,1,2\n" * 4)


def test_a_column_named_row_is_never_mixed_up_with_the_positions(table, tmp_path):
    text, labels = "row,a\n1,5\n2,6\n3,7\n", [str(tmp_path / "labels.csv")]
    (tmp_path / "labels.csv").write_text("row,label\n1,x\n2,y\n")
    assert read_labels(labels, table(text, id="row"))[0].rows.tolist() == [0, 1]
    with pytest.raises(InputError, match="--id row"):
        read_labels(labels, table(text))
    assert read_labels(labels, table("row,a\n0,5\n1,6\n2,7\n"))[0].rows.tolist() == [1, 2]


def test_svmlight_keeps_the_fitted_indices(table, matrix):
    fitted = table("# a note\n+1 qid:4 0:1 2:3 # more\n\n-1 qid:4 1:2\n0 qid:5\n", "a.svm")
    np.testing.assert_array_equal(matrix(fitted).toarray(), [[1, 0, 3], [0, 2, 0], [0, 0, 0]])
    labels, _ = read_labels(["label"], fitted, unlabelled=["0"])
    assert (labels.classes.tolist(), labels.groups.tolist()) == ([-1, 1], [0, 0])
    for text in ("0 1:5\n", "0 1:5 9:1\n"):
        np.testing.assert_array_equal(
            matrix(table(text, "b.svm", like=fitted.encoding)).toarray(), [[0, 5, 0]]
        )


MARCH = [pd.Timestamp(day, tz="UTC").timestamp() for day in ("2024-03-02", "2024-03-14")]


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "2,000.5"], [1234, 2000.5]),
        (["1.234", "2.000,5"], [1234, 2000.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1\xa0234,5", "7"], [1234.5, 7]),
        (["1'234.5", "NA"], [1234.5, np.nan]),
        (["12,34,567.5", "−3"], [1234567.5, -3]),
        (["-$1,200.50", "($3.25)"], [-1200.5, -3.25]),
        (["12.5%", "3%"], [0.125, 0.03]),
        (["0.5-", "2"], [-0.5, 2]),
        (["02/03/2024", "14/03/2024"], MARCH),
        (["2.3.2024", "14.3.2024 00:00"], MARCH),
        (["3/2/2024", "3/14/2024"], MARCH),
        (["2024/03/02", "2024/03/14"], MARCH),
        (["2-Mar-2024", "March 14, 2024"], MARCH),
    ],
)
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_amounts_and_dates_are_read_where_the_column_leaves_no_doubt(table, matrix, cells, meant, separator):
    text = pd.DataFrame({"id": ["p", "q"], "a": cells}).to_csv(sep=separator, index=False)
    np.testing.assert_array_equal(matrix(table(text))[:, 0], meant)


def test_one_late_cell_settles_a_column_s_dates(table, matrix, unpack_everything):
    dataset = table("id,day\n" + "p,02/03/2024\n" * 300 + "q,14/03/2024\n")
    np.testing.assert_array_equal(matrix(dataset)[[0, -1], 0], MARCH)


def test_dates_in_doubt_matter_only_as_features(table):
    text = "a,day\n1,02/03/2024\n2,04/03/2024\n"
    with pytest.raises(InputError, match=r"'day' .* '02/03/2024' may be day first or month first"):
        table(text)
    assert table(text, features=["!day"]).rows.feature_names == ("a",)


def test_an_accent_is_one_category_however_it_is_encoded(table, matrix):
    np.testing.assert_array_equal(matrix(table("a,b\n1,ö\n2,o\u0308\n")), [[1, 1], [2, 1]])


def test_two_currencies_are_not_one_amount(table):
    with pytest.raises(InputError, match="holds amounts"):
        table("id,a\n" + "".join(f"p,${i}.50\nq,€{i}.50\n" for i in range(12)) * 2)


@pytest.mark.filterwarnings("error::ecb_dask.errors.InputWarning")
@pytest.mark.parametrize(
    "text",
    [
        "```csv\nid,a,b\np,1,2\nq,3,4\n```\n",
        "# a b label\n1 2 0\n3 4 1\n",
        "# label,a,b\n0,1,2\n1,3,4\n",
        '"a" "b"\n"1" 1 2\n"2" 3 4\n',
        f'label,a,b\n"{"1 2, " * 50_000}",1,2\nx,3,4\n',
    ],
    ids=["fenced", "savetxt", "savetxt with commas", "write.table", "long cell"],
)
def test_what_other_programs_write(table, matrix, text):
    dataset = table(text)
    assert dataset.rows.feature_names == ("a", "b")
    np.testing.assert_array_equal(matrix(dataset), [[1, 2], [3, 4]])


def test_two_columns_keep_their_header(table):
    assert table("Group\na,b\n1,2\n3,4\n").rows.feature_names == ("a", "b")
    assert table(",a\n0,1.5\n1,2.5\n").rows.feature_names == ("a",)


@pytest.mark.parametrize("first", ["1.5,,,", ",,,1.5", "1.5,NA,2,3"])
def test_a_first_row_with_missing_cells_is_a_row(table, first):
    with pytest.warns(InputWarning, match="no header"):
        assert table(f"{first}\n" + "1,2,3,4\n" * 3).rows.n_rows == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p,,,\n" + "q,2,3,4\n" * 3, "Line 1 .* may be a title or a row"),
        ("a;b\n1.234;2\n987;4\n", "decimal or thousands"),
        ("a;b\n1,234;2\n987;4\n", "decimal or thousands"),
        ("a,b\n0.5,2,3\n1.5,2,3\n", "one cell shorter"),
        ("id,a\np,0.5,3\nq,1.5,3\n", "one cell shorter"),
        ("a,text\n" + "".join(f"1,this is note number {i % 30}\n" for i in range(40)), "sentences; embed"),
        ("a,v\n" + "".join(f'1,"[{i}.5, -1e-3]"\n' for i in range(30)), "vectors as text"),
    ],
)
def test_what_can_be_read_two_ways_or_is_no_category_is_refused(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text)


def test_rows_are_not_counted_past_a_line_that_may_be_one(table, tmp_path):
    dataset = table("a,b,label\n1,2,x\n,,\n3,4,y\n5,6,\n")
    assert read_labels(["label"], dataset)[0].rows.tolist() == [0, 1]
    (tmp_path / "labels.csv").write_text("row,label\n0,x\n2,y\n")
    with pytest.raises(InputError, match="bare separators"):
        read_labels([str(tmp_path / "labels.csv")], dataset)


def test_spark_s_folders(tmp_path, matrix):
    parts = {
        "site=n/0.csv": "",
        "site=n/1.csv": "a\n1\n",
        "site=s/0.csv": "a\n2\n",
        "site=s/_tmp/0.csv": "a\n9\n",
    }
    for name, text in parts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    dataset = open_data(tmp_path)
    assert dataset.rows.feature_names == ("a", "site=n", "site=s")
    np.testing.assert_array_equal(matrix(dataset), [[1, 1, 0], [2, 0, 1]])


def test_a_workbook_is_a_table(tmp_path, matrix):
    frame = pd.DataFrame({"id": ["007", "7"], "a": [1.234, 2], "day": pd.to_datetime(MARCH, unit="s")})
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    dataset = open_data(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(matrix(dataset), np.c_[[1.234, 2], MARCH])
    assert dataset.ids.read(0, 2).tolist() == ["007", "7"]


@pytest.mark.parametrize(
    ("header", "first"),
    [
        ("name,2019,2020", "p,NA,3"),
        ("name,2020,2019", "p,1,?"),
        ("name,400.5,402.5", "p,NA,3"),
        ("None,1,2", "7,8,9"),
    ],
)
def test_numbered_columns_keep_their_header_beside_a_missing_cell(table, header, first):
    dataset = table(f"{header}\n{first}\n{first[0]},4,5\n")
    assert (dataset.rows.n_rows, dataset.rows.feature_names[-2:]) == (2, tuple(header.split(",")[1:]))


@pytest.mark.parametrize("cells", [("(1)", "(2)"), ("1-", "2-"), ("192.168.100.200", "192.168.100.201")])
def test_a_column_of_codes_alone_is_no_amount(table, cells):
    dataset = table("a,b\n" + "".join(f"{cell},1\n" for cell in cells))
    assert dataset.rows.feature_names == (*(f"a={cell}" for cell in cells), "b")


def test_a_fitted_amount_stays_one_where_all_new_cells_are_negative(table, matrix):
    like = table("a,b\n(1),1\n2,1\n").encoding
    np.testing.assert_array_equal(matrix(table("a,b\n(3),1\n", like=like)), [[-3, 1]])


@pytest.mark.filterwarnings("error::ecb_dask.errors.InputWarning")
@pytest.mark.parametrize(
    "text",
    [
        "# made by us, in spring\n# version: 2, final\na,b\n1,2\n3,4\n",
        "a,b\n1,2\na,b\n3,4\n",
        "\ufeffa,b\r\n1,2\r\n\ufeffa,b\r\n3,4",
        "a,b\n1,2\n3,4\n\x1a",
        "| a | b |\n|---|--:|\n| 1 | 2 |\n| 3 | 4 |\n",
        "Site,North\nDate,2024-01-01\n\nid,a,b\np,1,2\nq,3,4\n",
        "Unnamed: 0.1,Unnamed: 0,a,b\n0,0,1,2\n1,1,3,4\n",
    ],
    ids=["comments", "joined", "joined with marks", "DOS", "Markdown", "notes", "saved thrice by pandas"],
)
def test_what_surrounds_a_table_is_no_part_of_it(table, matrix, text):
    dataset = table(text)
    assert dataset.rows.feature_names == ("a", "b")
    np.testing.assert_array_equal(matrix(dataset), [[1, 2], [3, 4]])


def test_lines_that_only_look_like_no_rows_are_kept(table, matrix):
    np.testing.assert_array_equal(matrix(table("0,1\n0,1\n1,1\n")), [[0, 1], [1, 1]])
    assert table('id,a\n"p\n```\nq",1\nr,2\n```\n').ids.read(0, 2).tolist() == ["p\n```\nq", "r"]


def test_empty_rows_are_passed_over_throughout_a_long_file(table, matrix):
    dataset = table("a,label\n" + "".join(f"{i},x\n,\n" for i in range(50_000)))
    np.testing.assert_array_equal(matrix(dataset)[:, 0], np.arange(50_000))


@pytest.mark.parametrize("mark", ["NA", "nan", "-nan", "\\N", "n.a.", "–"])
def test_a_row_of_missing_cells_keeps_its_place(table, matrix, mark):
    dataset = table(f"a,b,label\n1,2,x\n{mark},{mark},\n3,4,y\n")
    np.testing.assert_array_equal(matrix(dataset), [[1, 2], [np.nan, np.nan], [3, 4]])
    assert read_labels(["label"], dataset)[0].rows.tolist() == [0, 2]


@pytest.mark.parametrize("names", [["2019", "2020"], [f"{400 + 2.5 * i}" for i in range(8)]])
def test_years_and_wavelengths_are_a_header(table, names):
    dataset = table(",".join(names) + "\n" + ",".join("31415926"[: len(names)]) + "\n")
    assert (dataset.rows.n_rows, dataset.rows.feature_names) == (1, tuple(names))


def test_uneven_wavelengths_are_a_header(table):
    dataset = table("443,490,665\n" + "".join(f"0.{i},0.{9 - i},0.5\n" for i in range(9)))
    assert (dataset.rows.n_rows, dataset.rows.feature_names) == (9, ("443", "490", "665"))


def test_a_first_line_of_categories_is_a_row(table):
    with pytest.warns(InputWarning, match="no header"):
        assert table("p,x,x\ne,x,s\np,b,x\n").rows.n_rows == 3


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (["$1,200", "$950"], [1200, 950]),
        (["$(1,200.50)", " $-   "], [-1200.5, 0]),
        ([".5", "1,200.5"], [0.5, 1200.5]),
        (["2024/3/2", "2024/3/14"], MARCH),
        (["2024.03.02", "2024.03.14"], MARCH),
        (["2024-03-02 00:00:00 UTC", "2024-03-14 12:00 AM"], MARCH),
    ],
)
def test_accounts_and_dates_with_the_year_first(table, matrix, cells, meant):
    text = pd.DataFrame({"id": ["p", "q"], "a": cells}).to_csv(index=False)
    np.testing.assert_array_equal(matrix(table(text))[:, 0], meant)


@pytest.mark.parametrize("cell", ["0000-00-00", "2024-02-30"])
def test_a_date_that_is_none_is_named(table, matrix, cell):
    with pytest.raises(InputError, match=f"'day', '{cell}' is no date"):
        matrix(table(f"a,day\n1,2024-03-14\n2,{cell}\n"))


def test_formulas_with_no_value_are_no_category(tmp_path):
    pd.DataFrame({"a": [1, 2], "b": ["=A2", "=A3"]}).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(InputError, match="'b' has formulas with no saved value"):
        open_data(tmp_path / "a.xlsx")


def test_a_folder_s_rows_are_read_once(tmp_path):
    (tmp_path / "0.csv").write_text("a\n1\n")
    (tmp_path / "1.csv.gz").write_bytes(gzip.compress(b""))
    (tmp_path / "README.txt").write_text("Our measurements\n")
    assert open_data(tmp_path).rows.n_rows == 1
    (tmp_path / "0.csv.gz").write_bytes(gzip.compress(b"a\n1\n"))
    with pytest.raises(InputError, match="also there unpacked"):
        open_data(tmp_path)


def test_new_data_of_one_row(table, matrix):
    like = table("n,2019,2020\np,1,2\np,3,4\n").encoding
    np.testing.assert_array_equal(
        matrix(table("n,2019,2020\np,1950,2000\n", like=like))[:, 1:], [[1950, 2000]]
    )
    with pytest.warns(InputWarning, match="no header"):
        np.testing.assert_array_equal(matrix(table("1.5,2,3\n")), [[1.5, 2, 3]])
