import io
import json
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from ecb_dask.cli import main

HERE = "--workers", 0
NAMES = np.array(["a&b", "\x1b]0;owl\x07"])
TEXTS = ["=SUM(A1)", "<script>alert(1)</script>", 'two\nlines, "quoted"', "\x1b[2J\x9b\u202e", "Größe 猫"]


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    """Vectors beside awkward text. The first label is wrong."""
    folder = tmp_path_factory.mktemp("notes")
    X, y = make_blobs(9000, centers=[[0, 9], [9, 0]], random_state=0)
    data = pd.DataFrame({"id": 10**17 + np.arange(9000), "vector": list(X), "label": "old"})
    data["text"] = [f"{TEXTS[row % 5]} #{row}" for row in range(9000)]
    data["stars"] = pd.array([None] * 5000 + [2**53 + 1] * 4000, "Int64")
    data.to_parquet(folder / "data.parquet", row_group_size=700)
    given = np.where(np.arange(40) == 1, 1 - y[:40], y[:40])
    pd.DataFrame({"row": range(40), "label": NAMES[given]}).to_csv(folder / "labels.csv", index=False)
    fit = "fit", folder / "data.parquet", "--labels", folder / "labels.csv", "--out", folder / "run", *HERE
    assert main([*map(str, fit), "--set", "n_landmarks=40", "--set", "n_estimators=0", "--quiet"]) == 0
    return SimpleNamespace(folder=folder, run=folder / "run", data=data, truth=NAMES[y])


def test_shown_text_is_harmless_in_a_terminal(notes, command):
    out = command("suggest", notes.run, "-n", 40, "--show", "text", "label", *HERE).out
    table = pd.read_csv(io.StringIO(out))
    assert list(table) == ["row", "id", "label", "reason", "text", "data label"]
    assert all(line.isprintable() for line in out.split("\n"))
    written = ["'=SUM(A1)", TEXTS[1], 'two\\nlines, "quoted"', "\\x1b[2J\\x9b\\u202e", TEXTS[4]]
    assert table["text"].tolist() == [f"{written[row % 5]} #{row}" for row in table["row"]]


def test_a_table_with_shown_text_goes_round_the_loop(notes, command, tmp_path):
    out = tmp_path / "audit.csv"
    command(
        "suggest", notes.run, "--audit", "-n", 40, "--show", "text", "label", "stars", "--out", out, *HERE
    )
    table = pd.read_csv(out, dtype=str, keep_default_na=False)
    rows = table["row"].astype(int)
    assert table["stars"].tolist() == ["" if row < 5000 else str(2**53 + 1) for row in rows]
    assert table["text"][rows % 5 == 2].str.startswith(TEXTS[2]).tolist() == [True] * np.sum(rows % 5 == 2)
    table.assign(label=notes.truth[rows]).to_csv(out, index=False)
    scores = json.loads(command("evaluate", notes.run, "--truth", out, "--json").out)
    assert (scores["n_scored"], scores["audit"]["level"]) == (40, 0.9)


def test_exports_put_the_columns_beside_every_row(notes, command, refused, tmp_path):
    for name in ("all.parquet", "all.csv", "all.csv"):
        assert command("export", notes.run, "--out", tmp_path / name, "--show", "text", "stars").code == 0
    exact = pd.read_parquet(tmp_path / "all.parquet")
    assert list(exact) == ["id", "text", "stars", "label", "confidence", "novelty"]
    assert exact["text"].tolist() == notes.data["text"].tolist()
    assert exact["stars"].equals(notes.data["stars"])
    sheet = pd.read_csv(tmp_path / "all.csv")
    assert sheet["text"].tolist() == notes.data["text"].str.replace("=", "'=").tolist()
    assert "choose from 'id'" in refused("export", notes.run, "--out", tmp_path / "x.csv", "--show", "txet")


def test_the_report_shows_a_suspect_as_text(notes, command, tmp_path):
    assert command("report", notes.run, "--show", "text", "--out", tmp_path / "page.html", *HERE).code == 0
    page = (tmp_path / "page.html").read_text()
    assert "<td>&lt;script&gt;alert(1)&lt;/script&gt; #1</td>" in page.partition('id="suspects"')[2]


def test_label_studio_gets_the_guess_except_in_an_audit(notes, command, refused, tmp_path):
    """The format is that of labelstud.io/guide/predictions."""
    command("suggest", notes.run, "-n", 10, "--show", "text", "--out", tmp_path / "next.json", *HERE)
    command("export", notes.run, "--out", tmp_path / "all.parquet")
    answers, view = pd.read_parquet(tmp_path / "all.parquet"), ElementTree.parse(tmp_path / "next.xml")
    text, choices = view.find("Text"), view.find("Choices")
    tasks = json.loads((tmp_path / "next.json").read_text())
    assert len(tasks) == 10
    for task in tasks:
        row, (prediction,) = task["data"]["row"], task["predictions"]
        (result,) = prediction["result"]
        assert task["data"][text.get("value").removeprefix("$")] == notes.data["text"][row]
        assert task["data"]["id"] == str(10**17 + row)
        assert (result["from_name"], result["type"]) == (choices.get("name"), "choices")
        assert result["to_name"] == choices.get("toName") == text.get("name")
        assert result["value"]["choices"] == [answers["label"][row].encode("unicode_escape").decode()]
        assert result["value"]["choices"][0] in [choice.get("value") for choice in choices]
        assert prediction["score"] == pytest.approx(answers["confidence"][row], abs=1e-4)

    for flag in ("--audit", "--random"):
        command("suggest", notes.run, flag, "-n", 9, "--out", out := tmp_path / f"{flag}.json", *HERE)
        assert [(list(task), list(task["data"])) for task in json.loads(out.read_text())] == 9 * [
            (["data"], ["row", "id", "reason", "audit", "data_id", "text"])
        ]
    (tmp_path / "next.json").unlink()
    assert "next.xml" in refused("suggest", notes.run, "--out", tmp_path / "next.json")
