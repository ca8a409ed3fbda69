"""A run's own output never passes for the truth, and a person's work is not dropped unsaid."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

TRUTH = np.array(["ash", "birch", "cedar"])[np.arange(90) % 3]


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).normal(size=(90, 3)) + 7 * np.eye(3)[np.arange(90) % 3]
    said = np.where(np.arange(90) % 10 == 9, np.roll(TRUTH, 1), TRUTH)
    pd.DataFrame(values.round(3), columns=list("abc")).assign(said=said).to_csv("data.csv", index=False)
    pd.DataFrame({"row": range(9), "label": TRUTH[:9]}).to_csv("labels.csv", index=False)


def fit(labels="labels.csv", out="run"):
    quick = "--set", "structure=lsc", "--set", "n_estimators=0", "--set", "n_landmarks=15", "--quiet"
    return "fit", "data.csv", "--labels", labels, "--out", out, *quick


def test_an_export_does_not_pass_for_labels_or_truth(command, refused):
    command(*fit())
    command("export", "run", "--out", "all.csv")
    assert "81 of a model's guesses" in refused(*fit("all.csv"))
    assert len(command("labels", "run").out.splitlines()) == 1 + 9
    assert "all.csv is an export" in command(*fit("all.csv", "other")).err

    stripped = pd.read_csv("all.csv")[["row", "label"]]
    for lines in stripped, stripped[:50]:
        lines.to_csv("truth.csv", index=False)
        assert "it proves nothing" in command("evaluate", "run", "--truth", "truth.csv").out
    stripped.assign(label=np.roll(TRUTH, 1)).to_csv("truth.csv", index=False)
    assert "so these figures are exact" in command("evaluate", "run", "--truth", "truth.csv").out

    pd.read_csv("all.csv")[20:22].to_csv("checked.csv", index=False)
    assert "from 11 labels" in command(*fit("checked.csv")).out


def test_evaluate_says_why_an_audit_is_not_used(command):
    command(*fit())
    assert command("evaluate", "run").err == ""
    command("suggest", "run", "--audit", "-n", 30, "--out", "audit.csv")
    assert "audit.csv has no label yet" in command("evaluate", "run").err
    audit = pd.read_csv("audit.csv")
    audit.assign(label=TRUTH[audit["row"]]).to_csv("audit.csv", index=False)
    command("labels", "run", "--rename", "ash", "yew")
    assert "audit.csv is not used" in command("evaluate", "run").err
    assert "Scored 30 rows" in command("evaluate", "run", "--truth", "audit.csv").out


def test_a_refit_keeps_the_flags_and_labels_of_the_last_fit(command, refused):
    def fitted(*flags):
        said = command("fit", "data.csv", "--out", "run", "--quiet", *flags)
        assert said.code == 0, said.err
        return json.loads(Path("run/summary.json").read_text()), said.out

    pd.read_csv("data.csv").assign(site=list("pq") * 45).to_csv("data.csv", index=False)
    assert "give --labels" in refused("fit", "data.csv", "--out", "run")
    first, said = fitted(*fit()[2:], "--features", "a", "b", "--batch", "site", "--seed", 3)
    assert "as before" not in said
    again, said = fitted()
    assert again["key"] == first["key"]
    assert "--features, --batch, --seed, --set (kept from the last fit)" in said

    other, _ = fitted("--batch", "", "--seed", 0, "--set", "n_landmarks=12")
    assert ("batch" in other["inputs"], other["inputs"]["features"], other["seed"]) == (False, ["a", "b"], 0)
    assert other["parameters"] == first["parameters"] | {"n_landmarks": 12, "random_state": 0}
    assert fitted("--fresh", *fit()[2:])[0]["inputs"]["features"] == []

    fitted("--features", "a", "b")
    pd.read_csv("data.csv").drop(columns="b").to_csv("data.csv", index=False)
    assert "--features is kept from the last fit" in refused("fit", "data.csv", "--out", "run")


def test_a_column_that_gave_the_labels_is_no_feature_of_a_later_fit(command):
    known = pd.read_csv("data.csv").assign(said=np.where(np.arange(90) < 9, TRUTH, None))
    known.assign(row=range(90)).to_csv("data.csv", index=False)
    assert command(*fit("data.csv"), "--label-column", "said").code == 0
    assert command(*fit()).code == 0
    assert json.loads(Path("run/summary.json").read_text())["inputs"]["n_features"] == 3


def test_a_copy_of_the_answers_is_refused_where_the_labels_show_mistakes(command, refused):
    values = np.random.default_rng(0).normal(size=(900, 3)) + np.eye(3)[np.arange(900) % 3]
    pd.DataFrame(values, columns=list("abc")).to_csv("data.csv", index_label="id")
    truth = pd.DataFrame({"id": range(900), "label": np.tile(TRUTH, 10)})
    truth[:90].to_csv("labels.csv", index=False)
    truth.to_csv("truth.csv", index=False)
    command(*fit())
    command("export", "run", "--out", "all.csv")
    for lines in slice(None), slice(50, 500):
        pd.read_csv("all.csv")[["id", "label"]][lines].to_csv("copy.csv", index=False)
        assert "a copy of the run's answers" in refused("evaluate", "run", "--truth", "copy.csv")
    assert json.loads(command("evaluate", "run", "--truth", "truth.csv", "--json").out)["error"] > 0.2


def test_checked_issues_are_kept_and_serve_as_labels(command, refused):
    command(*fit(), "--weak", "said")
    command("export", "run", "--issues", "--out", "issues.csv")
    issues = pd.read_csv("issues.csv", dtype={"label": str})
    issues.loc[0, "label"] = TRUTH[row := issues["row"][0]]
    issues.to_csv("issues.csv", index=False)
    checked = Path("issues.csv").read_bytes()
    assert "may have edits" in refused("export", "run", "--issues", "--out", "issues.csv")
    assert Path("issues.csv").read_bytes() == checked
    assert "from 10 labels" in command(*fit("issues.csv"), "--weak", "said").out
    assert f"\n{row},{TRUTH[row]}" in command("labels", "run").out
