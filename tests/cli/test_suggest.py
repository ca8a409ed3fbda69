import csv
import io

import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from sklearn.datasets import make_blobs

STRUCTURE = {"sample", "landmarks", "neighbours", "views"}
HERE = "--workers", 0


def lines_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def fill_in(lines, labels, path):
    pd.DataFrame(lines).assign(label=labels).to_csv(path, index=False)
    return path


def test_the_loop_finds_a_new_class_and_reuses_the_structure(blobs, finished, command, tmp_path):
    code, out, err = command("suggest", finished, "-n", 6, *HERE)
    lines = lines_of(out)
    rows = [int(line["row"]) for line in lines]
    assert (code, list(lines[0]), len(rows)) == (0, ["row", "label", "reason"], 6)
    assert blobs.y[rows[0]] == 2
    assert lines[0]["reason"] == "no label reaches its region of about 3,000 rows"
    assert all(line["reason"] and not line["label"] for line in lines)
    assert "--audit measures it" in err

    more = fill_in(lines, ["abc"[code] for code in blobs.y[rows]], tmp_path / "more.csv")
    assert command(*blobs.command(finished, "--labels", more)).code == 0
    assert np.mean(blobs.read(finished, "label") == blobs.y) > 0.99
    assert blobs.reused(finished) >= {"sample", "landmarks", "neighbours"}

    again = lines_of(command("suggest", finished, "-n", 6, *HERE).out)
    assert not set(rows) & {int(line["row"]) for line in again}
    assert "no label reaches" not in again[0]["reason"]


@pytest.mark.slow
def test_a_refit_with_20_more_labels_runs_no_task_of_the_structure(blobs, command, client, tmp_path):
    def tasks_of_a_fit(*labels):
        run, address = tmp_path / "run", client.scheduler.address
        with get_task_stream(client) as stream:
            code = command(
                "fit", blobs.data, "--labels", *labels, "--out", run, "--scheduler", address, *small
            ).code
        assert code == 0
        return {str(task["key"]).rpartition("-")[0] for task in stream.data}

    small = "--set", "n_landmarks=40", "--set", "n_estimators=2"
    first = blobs.write_labels(tmp_path / "first.csv", np.arange(12))
    structure_tasks = STRUCTURE | {"principal-axes", "landmark-gram"}
    assert tasks_of_a_fit(first) >= structure_tasks
    rows = [int(line["row"]) for line in lines_of(command("suggest", tmp_path / "run", *HERE).out)]
    assert len(rows) == 20
    ran = tasks_of_a_fit(first, blobs.write_labels(tmp_path / "more.csv", rows))
    assert "evidence" in ran
    assert not ran & structure_tasks
    assert blobs.reused(tmp_path / "run") == STRUCTURE


def test_an_audit_is_scored_by_evaluate(blobs, finished, command, tmp_path):
    _, out, err = command("suggest", finished, "-n", 90, "--random", *HERE)
    lines = lines_of(out)
    assert {line["reason"] for line in lines} == {"drawn at random"}
    assert "--truth" in err
    truth = blobs.y[[int(line["row"]) for line in lines]]
    audit = fill_in(lines, ["abc"[code] for code in truth], tmp_path / "audit.csv")
    scored = command("evaluate", finished, "--truth", audit).out
    assert "Scored 90 rows" in scored
    assert f"{np.mean(truth == 2):.2%}" in scored


@pytest.mark.parametrize(
    ("pattern", "in_file"),
    [
        ("cell-{}", "cell-{}"),
        ("=1+{}", "'=1+{}"),
        ("00{}", '="00{}"'),
        ("123456789012345678{}", '="123456789012345678{}"'),
    ],
)
def test_first_rows_go_by_ids_that_survive_a_spreadsheet(pattern, in_file, blobs, command, tmp_path):
    X, truth = make_blobs(90, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    data, table = tmp_path / "data.parquet", tmp_path / "first.csv"
    pd.DataFrame({"id": map(pattern.format, range(90)), "a": X[:, 0], "b": X[:, 1]}).to_parquet(data)
    assert command("suggest", data, "-n", 3, "--out", table, *HERE).code == 0
    lines = lines_of(table.read_text("utf-8"))
    rows = [int(line.pop("row")) for line in lines]
    assert [line["id"] for line in lines] == list(map(in_file.format, rows))

    fill_in(lines, truth[rows], table)
    fitted = command(
        "fit",
        data,
        "--labels",
        table,
        "--out",
        tmp_path / "run",
        "--set",
        "structure=lsc",
        "--set",
        "n_estimators=0",
        *HERE,
    )
    assert fitted.code == 0
    assert (blobs.read(tmp_path / "run", "label")[rows] == truth[rows]).all()


def test_bad_requests_are_refused_and_overwrite_nothing(blobs, refused, tmp_path):
    before = blobs.labels.read_bytes()
    assert "may hold labels" in refused("suggest", blobs.run, "--out", blobs.labels)
    assert blobs.labels.read_bytes() == before
    assert "-n is 0" in refused("suggest", blobs.run, "-n", 0)
    assert ".csv" in refused("suggest", blobs.run, "--out", tmp_path / "next.xlsx")
    assert "drop --features" in refused("suggest", blobs.run, "--id", "name")
    assert "nowhere" in refused("suggest", tmp_path / "nowhere")
