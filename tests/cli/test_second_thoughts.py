"""A run's own output never passes for the truth, and a person's work is not dropped unsaid."""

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


def test_a_refit_names_the_flags_that_it_drops(command):
    for _ in range(2):
        assert "last fit" not in command(*fit(), "--features", "a", "b").err
    assert "The last fit had --features," in command(*fit()).err
    assert "last fit" not in command(*fit()).err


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
