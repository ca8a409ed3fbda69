"""The commands and the page, one after another on one run: no label is lost, moved or overruled unsaid."""

import base64
import io
import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio

from ecb_dask.errors import InputError
from ecb_dask.io.results.export import Export
from ecb_dask.labelling.project import Project
from ecb_dask.workflow.folder import RECORD, RunFolder
from ecb_dask.workflow.job import InputFlags
from ecb_dask.workflow.run import Run

QUICK = "--set", "structure=lsc", "--set", "n_estimators=0", "--set", "n_landmarks=15", "--quiet"
NAMES = np.array(["ash", "birch", "cedar"])
TRUTH = NAMES[np.arange(90) % 3]
FIRST = {f"s{row}": TRUTH[row] for row in range(9)}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).normal(size=(90, 3)) + 7 * np.eye(3)[np.arange(90) % 3]
    frame = pd.DataFrame(values.round(3), columns=list("abc")).assign(id=[f"s{row}" for row in range(90)])
    frame.to_csv("data.csv", index=False)
    write("labels.csv", dict(enumerate(TRUTH[:9])))
    return frame


@pytest.fixture
def fit(command):
    def run(*labels, data="data.csv", flags=(), code=0):
        ended = command("fit", data, "--labels", *labels or ["labels.csv"], "--out", "run", *QUICK, *flags)
        assert ended.code == code, ended.err
        return ended

    return run


@pytest.fixture
def given(command):
    """The exported label of each row that the fit had a label for."""

    def read(run="run"):
        ended = command("export", run, "--out", "out.csv")
        assert ended.code == 0, ended.err
        return dict(pd.read_csv("out.csv").iloc[Run(run).model.labels_.rows, :2].to_numpy())

    return read


@contextmanager
def page(data="data.csv"):
    folder = RunFolder(str(Path("run").absolute()))
    with folder.claim(""):
        yield Project(folder, InputFlags(data, ())).sheet


def write(path, labels, key="row"):
    Path(path).write_text(f"{key},label\n" + "".join(f"{row},{name}\n" for row, name in labels.items()))


def listed(command, *flags):
    return pd.read_csv(io.StringIO(command("labels", "run", *flags).out), keep_default_na=False)


@pytest.mark.parametrize("reader", ["export", "evaluate", "suggest", "report"])
def test_no_command_answers_from_a_result_that_is_older_than_the_labels(reader, fit, command, monkeypatch):
    monkeypatch.setattr("ecb_dask.plot.maps._flatten", lambda sample, _: sample.points[:, :2])
    fit()
    with page() as sheet:
        sheet.update({20: "yew"})
    words = reader, "run", *["--out", "out.csv"] * (reader == "export")
    code, _, err = command(*words)
    assert (code, "fitted first" in err, Run("run").summary["inputs"]["n_labels"]) == (0, True, 10)
    assert Run("run").summary["parameters"]["n_landmarks"] == 15
    assert reader == "report" or "fitted first" not in command(*words).err


def test_a_run_that_only_the_page_has_seen_is_exported(given, refused):
    with page() as sheet:
        sheet.update({0: "ash"})
    assert "only one class" in refused("export", "run", "--out", "out.csv")
    with page() as sheet:
        sheet.update({1: "birch", 3: "ash"})
        assert "use Export" in refused("export", "run", "--out", "out.csv")
    assert given() == {"s0": "ash", "s1": "birch", "s3": "ash"}


@pytest.mark.parametrize("has_ids", [True, False])
def test_labels_follow_their_rows_through_a_sort(has_ids, data, fit, given):
    columns = list(data)[: 3 + has_ids]
    data[columns].to_csv("data.csv", index=False)
    fit()
    with page() as sheet:
        sheet.update({20: "yew"})
    order = np.argsort(data["a"].to_numpy())
    data[columns].iloc[order].to_csv("data.csv", index=False)
    fit()  # The file's numbers are of the old order.
    labels = dict(enumerate(TRUTH[:9])) | {20: "yew"}
    places = {row: f"s{row}" if has_ids else order.tolist().index(row) for row in labels}
    assert given() == {places[row]: name for row, name in labels.items()}
    assert order[pd.read_csv("run/labels.csv")["row"]].tolist() == list(labels)


def test_a_numbered_file_that_changes_after_a_sort(data, fit, given):
    fit()
    data[::-1].to_csv("data.csv", index=False)
    write("labels.csv", dict(enumerate(TRUTH[:9])) | {4: "yew"})
    fit()
    assert given() == FIRST | {"s4": "yew"}
    write("labels.csv", dict(enumerate(TRUTH[:10])))
    assert "read two ways" in fit(code=2).err
    write("labels.csv", {89 - row: TRUTH[row] for row in range(10)})
    fit()
    assert given() == FIRST | {"s9": "ash"}


def test_labels_that_cannot_be_placed_stop_the_command(data, fit, given):
    write("labels.csv", FIRST, "id")
    fit()
    with page() as sheet:
        sheet.update({20: "yew"})
    data.drop(20).to_csv("data.csv", index=False)
    assert "the id 's20' is gone" in fit(code=2).err
    data[::-1].assign(id=data["id"].to_numpy()).to_csv("data.csv", index=False)
    assert "other ids than before" in fit(code=2).err
    data.drop(20).to_csv("data.csv", index=False)
    table = pd.read_csv("run/labels.csv")
    table[table["id"] != "s20"].to_csv("run/labels.csv", index=False)
    assert given() == FIRST


def test_other_features_and_new_categories_are_the_same_rows(data, fit, given):
    data = data.drop(columns="id").assign(town=["Ayr", "Oslo"] * 45)
    data.to_csv("data.csv", index=False)
    fit(flags=["--features", "a", "b"])
    fit()
    pd.concat([data[-9:].assign(town="Bern", a=1.5), data]).assign(d=data["a"] ** 2).to_csv(
        "data.csv", index=False
    )
    fit()
    assert given() == dict(enumerate(TRUTH[:9], 9))


def test_the_page_s_corrections_survive_a_refit_a_copy_and_a_renamed_file(fit, given):
    write("back.csv", {5: -1})
    fit("labels.csv", "back.csv")
    with page() as sheet:
        sheet.update({0: "birch", 20: "cedar"})
    expected = {key: name for key, name in FIRST.items() if key != "s5"} | {"s0": "birch", "s20": "cedar"}
    assert "2 labels from the page" in fit().out
    assert given() == given(shutil.copytree("run", "copy", copy_function=shutil.copy)) == expected
    write("again.csv", dict(enumerate(TRUTH[:10])))
    fit("again.csv")
    assert given() == expected | {"s9": "ash"}


def test_a_changed_file_corrects_its_own_labels_and_the_history_tells(fit, given, command):
    write("more.csv", {1: "ash", 30: "ash"})
    fit("labels.csv", "more.csv")
    write("more.csv", {30: "yew"})
    fit("more.csv")
    assert given() == FIRST | {"s30": "yew"}
    history = listed(command, "--history")[9:]
    assert history[["action", "id", "label"]].to_numpy().tolist() == [
        ["labelled", "s1", "ash"],
        ["labelled", "s30", "ash"],
        ["erased", "s1", ""],
        ["labelled", "s30", "yew"],
    ]
    assert command("labels", "run", "--out", "all.csv").code == 0
    fit("all.csv", flags=["--out", "other"])
    assert given("other") == given()


@pytest.mark.parametrize("own", ["row,label,note\n0,ash,sure\n1,birch,\n", "id,label\ns0,ash\ns1,birch\n"])
def test_a_table_of_the_user_s_own_is_read_and_never_written(own, given):
    Path("run").mkdir()
    Path("run/labels.csv").write_text(own)
    with page() as sheet:
        sheet.update({2: "cedar"})
    assert given() == {"s0": "ash", "s1": "birch", "s2": "cedar"}
    assert Path("run/labels.csv").read_text() == own
    Path("run/labels.csv").write_text(own.replace("birch", "yew"))
    assert given() == {"s0": "ash", "s1": "yew", "s2": "cedar"}


def test_a_column_of_labels_moves_with_its_rows_and_stays_out_of_the_features(data, fit, given):
    data = data.assign(kind=pd.Series(TRUTH[:9]))
    data.to_csv("data.csv", index=False)
    fit("kind")
    data.drop(8)[::-1].to_csv("data.csv", index=False)
    with page() as sheet:
        sheet.update({0: "yew"})
    write("more.csv", {"s30": "ash"}, "id")
    fit("more.csv")
    assert given() == {f"s{row}": TRUTH[row] for row in range(8)} | {"s89": "yew", "s30": "ash"}
    assert Run("run").summary["inputs"]["n_features"] == 3


def test_the_run_s_table_may_be_edited_and_is_left_alone_once_it_has_notes(fit, given):
    fit()
    with page():
        table = pd.read_csv("run/labels.csv")
    table[1:].replace("birch", "beech").to_csv("run/labels.csv", index=False)
    with open("run/labels.csv", "a") as file:
        file.write("40,beech\n")
    expected = {key: name.replace("birch", "beech") for key, name in FIRST.items() if key != "s0"}
    assert given() == expected | {"s40": "beech"}
    pd.read_csv("run/labels.csv").assign(note="checked").to_csv("run/labels.csv", index=False)
    with_notes = Path("run/labels.csv").read_text()
    with page() as sheet:
        sheet.update({40: "ash"})
    assert (given(), Path("run/labels.csv").read_text()) == (expected | {"s40": "ash"}, with_notes)


def test_other_data_or_another_task_needs_a_fresh_start_which_keeps_the_labels_aside(data, fit, given):
    fit()
    np.save("other.npy", data[list("abc")].to_numpy()[:60] + 1)
    assert "--fresh" in fit(data="other.npy", code=2).err
    write("sizes.csv", {30: "small", 31: "large"})
    assert "quite other classes" in fit("sizes.csv", code=2).err
    assert given() == FIRST
    fit("sizes.csv", data="other.npy", flags=["--fresh"])
    assert given() == {30: "small", 31: "large"}
    assert dict(pd.read_csv("run/earlier-001/labels.csv")[["id", "label"]].to_numpy()) == FIRST


def test_a_record_that_is_cut_short_is_refused(fit, refused):
    fit()
    first = Path("run", RECORD).read_bytes()
    write("more.csv", {30: "ash"})
    fit("more.csv")
    Path("run", RECORD).write_bytes(first)
    assert "cut short" in refused("export", "run", "--out", "out.csv")
    assert "cut short" in fit(code=2).err


def test_a_class_keeps_its_key_and_colour_and_can_be_renamed_or_merged(fit, command, refused, monkeypatch):
    def legend():
        assert command("export", "run", "--out", "map.tif", "--palette").code == 0
        with rasterio.open("map.tif") as image:
            values = {name: int(tag[6:]) for tag, name in image.tags(1).items() if tag.startswith("CLASS_")}
            return {
                name: (at + 1, "#" + bytes(image.colormap(1)[at][:3]).hex()) for name, at in values.items()
            }

    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 4e5, 0, -10, 5e6), "dtype": "float32"}
    with rasterio.open("scene.tif", "w", "GTiff", 9, 10, 3, **place) as scene:
        scene.write(pd.read_csv("data.csv")[list("abc")].to_numpy().T.reshape(3, 10, 9))
    flags = {"data": "scene.tif", "flags": ["--set", "spatial=false"]}
    fit(**flags)
    before = legend()
    with page("scene.tif") as sheet:
        sheet.update({20: "alder"})
    assert before.items() < legend().items()
    changes = "--rename", "ash", "yew", "--rename", "alder", "cedar", "--colour", "birch", "#00FF00"
    classes = listed(command, *changes).set_index("class")
    fit(**flags)  # The file still says ash.
    expected = {"yew": before["ash"], "birch": (2, "#00ff00"), "cedar": before["cedar"]}
    assert legend() == expected == {name: (own.key, own.colour) for name, own in classes.iterrows()}
    assert classes["labels"].tolist() == [3, 3, 4]
    monkeypatch.setattr("ecb_dask.plot.maps._flatten", lambda sample, _: sample.points[:, :2])
    assert command("report", "run").code == 0
    image, scatter, sizes = re.findall(r'base64,([^"]+)', Path("run/report.html").read_text())[:3]
    assert all(b"#00ff00" in base64.b64decode(figure) for figure in (image, scatter, sizes))
    assert "no class 'oak'" in refused("labels", "run", "--rename", "oak", "elm")
    assert "means no label" in refused("labels", "run", "--rename", "yew", "-1")


def test_an_audit_belongs_to_its_run_until_the_answers_change(fit, command, refused):
    def evaluated(run="run"):
        return json.loads(command("evaluate", run, "--json").out)

    fit()
    command("suggest", "run", "--audit", "-n", 30, "--out", "audit.csv")
    assert "error" not in evaluated()
    audit = pd.read_csv("audit.csv")
    audit.assign(label=["yew"] * 3 + list(TRUTH[audit["row"]][3:])).to_csv("audit.csv", index=False)
    assert (evaluated()["n_scored"], evaluated()["audit"]["level"]) == (30, 0.9)
    expected = json.loads(command("evaluate", "run", "--truth", "audit.csv", "--json").out)
    Path("audit.csv").rename("elsewhere.csv")
    assert evaluated(shutil.copytree("run", "copy")) == expected
    assert "are kept" in command("export", "run", "--out", "sure.csv", "--max-error", 0.5).out

    write("fixes.csv", dict.fromkeys(audit["row"][:3], "yew"))
    fit("fixes.csv")
    assert "error" not in evaluated()
    assert "no filled-in audit" in refused("export", "run", "--out", "sure.csv", "--max-error", 0.5)
    pd.read_csv("elsewhere.csv").drop(columns="audit").to_csv("plain.csv", index=False)
    for truth in ("elsewhere.csv", "plain.csv"):
        assert "The error is unknown: 3 rows" in refused("evaluate", "run", "--truth", truth)


def test_a_truth_that_the_fit_saw_is_refused(data, fit, given, command, refused):
    data.assign(kind=TRUTH).to_csv("data.csv", index=False)
    fit()
    assert "--features '!kind'" in refused("evaluate", "run", "--truth", "kind")
    fit(flags=["--features", "!kind"])
    assert command("evaluate", "run", "--truth", "kind").code == 0
    for own in ("out.csv", "out.parquet"):
        command("export", "run", "--out", own)
        assert "a model's own answers" in refused("evaluate", "run", "--truth", own)
    assert "a model's own answers" in refused("evaluate", "run", "--truth", "run/predictions.zarr/label")


def test_one_label_a_class_gives_no_estimate(command):
    write("labels.csv", dict(enumerate(NAMES)))
    fitted = command("fit", "data.csv", "--labels", "labels.csv", "--out", "run", "--quiet")
    for said in (fitted.out, command("evaluate", "run").out):
        assert "unknown: no label can be tested" in said
        assert "50.0%" not in said
    assert Run("run").summary["estimated_error"] is None


def test_an_export_replaces_only_an_untouched_export(fit, command, refused):
    fit()
    export = "export", "run", "--out", "out.csv"
    assert (command(*export).code, command(*export, "--min-confidence", 1).code) == (0, 0)
    Path("out.csv").write_text(edited := Path("out.csv").read_text().replace("s3,ash", "s3,yew"))
    assert "may have edits" in refused(*export)
    Path(".out.csv.checksum").unlink()  # as for a copy, or an earlier release's export
    assert "may have edits" in refused(*export)
    assert Path("out.csv").read_text() == edited


def test_a_failed_export_keeps_the_last_and_what_a_kill_left_is_cleared(fit, command, monkeypatch):
    def full(_, path):
        Path(path).write_text("id,lab")
        raise OSError(28, "No space left on device")

    fit()
    command("export", "run", "--out", "out.csv")
    good, files = Path("out.csv").read_text(), set(Path().iterdir())
    Path("out.csv.ecb-unfinished-left/.draft").mkdir(parents=True)
    monkeypatch.setattr(Export, "_write_text", full)
    assert command("export", "run", "--out", "out.csv").code == 75
    assert (Path("out.csv").read_text(), set(Path().iterdir())) == (good, files)


def write_weak(name, codes):
    if name == "weak.csv":
        write(name, dict(enumerate(NAMES[codes])))
    else:
        np.save(name, codes if name == "weak.npy" else np.c_[codes, codes])


@pytest.mark.parametrize(("name", "n_columns"), [("weak.csv", 4), ("weak.npy", 3), ("matrix.npy", 4)])
def test_a_weak_source_in_the_old_order_is_refused(name, n_columns, data, fit, refused):
    data, codes, order = data.iloc[:, :n_columns], np.arange(90) % 3, np.argsort(data["a"].to_numpy())
    data.to_csv("data.csv", index=False)
    write_weak(name, codes)
    fit(flags=["--weak", name])
    data.iloc[order].to_csv("data.csv", index=False)
    assert "by position" in fit(code=2).err
    if "id" not in data:  # The last result's rows could not be matched to the data's.
        assert "by position" in refused("export", "run", "--out", "out.csv")
    assert "by position" in fit(flags=["--weak", shutil.copy(name, f"copy-{name}")], code=2).err
    write_weak(name, np.r_[1, codes[1:]])
    with pytest.raises(InputError, match="by position"), page():
        pass
    write_weak(name, codes[order])
    fit()
    assert Run("run").summary["sources"][0]["agreement"] > 0.95


def test_weak_labels_alone_outlast_new_rows_and_by_id_a_sort(data, command, refused):
    words = "fit", "data.csv", "--out", "run", *QUICK
    data[:60].to_csv("data.csv", index=False)
    write_weak("weak.csv", np.arange(60) % 3)
    assert command(*words, "--weak", "weak.csv").code == 0
    data.to_csv("data.csv", index=False)
    assert command(*words).code == 0
    data.sort_values("a").assign(id=data["id"].to_numpy()).to_csv("data.csv", index=False)
    assert "by position" in refused(*words)
    write("weak.csv", dict(zip(data["id"], TRUTH, strict=True)), "id")
    data.sort_values("a").to_csv("data.csv", index=False)
    assert command(*words).code == 0
    assert Run("run").summary["sources"][0]["agreement"] > 0.95


def test_an_export_follows_a_sort_of_data_with_only_a_weak_column(data, command):
    data = data.drop(columns="id").assign(said=TRUTH)
    data.to_csv("data.csv", index=False)
    command("fit", "data.csv", "--weak", "said", "--out", "run", *QUICK)
    (data := data.sort_values("a")).to_csv("data.csv", index=False)
    assert "fitted first" in command("export", "run", "--out", "out.csv").err
    assert pd.read_csv("out.csv")["label"].tolist() == data["said"].tolist()


def test_every_command_names_the_labels_of_a_stopped_fit_until_they_are_taken(fit, command, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    fit()
    write("second.csv", {20: "cedar"})
    write("third.csv", {21: "ash"})
    with monkeypatch.context() as patch:
        patch.setattr("ecb_dask.workflow.fit._draft_result", stop)
        fit("labels.csv", "second.csv", code=75)
    fit("third.csv", flags=["--set", "class_prior=[1]"], code=2)
    for ended in command("export", "run", "--out", "out.csv"), command("labels", "run"), fit("third.csv"):
        assert re.search(r"NOT taken the labels in \S*second.csv, as", ended.err)
    assert "NOT" not in fit("second.csv").err + command("labels", "run").err
    assert len(listed(command)) == 11


def test_a_row_with_a_trusted_label_is_an_issue_only_for_that_label(fit, command):
    write("labels.csv", dict(enumerate(TRUTH[:30])) | {3: "birch"})
    write("weak.csv", dict(enumerate(TRUTH)) | {4: "ash", 40: "ash"})
    fit(flags=["--weak", "weak.csv"])
    command("export", "run", "--issues", "--out", "issues.csv")
    issues = pd.read_csv("issues.csv")
    assert issues.query("row < 30")[["row", "source"]].to_numpy().tolist() == [[3, "trusted"]]
    assert 40 in issues["row"].tolist()
