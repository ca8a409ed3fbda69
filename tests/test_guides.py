"""Runs each guide's Python and commands in order, and checks what they leave against what the guide made."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio

from ecb_dask.cli import main

pytestmark = pytest.mark.slow

GUIDES = Path(__file__).parents[1] / "docs/guides"


@pytest.fixture
def follow(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name):
        variables = {}
        for language, code in re.findall(r"```(\w+)\n(.*?)```", (GUIDES / name).read_text(), re.DOTALL):
            if language == "python":
                exec(code, variables)
                continue
            for _, command, *arguments in map(shlex.split, code.splitlines()):
                cluster = (
                    [] if command in ("export", "evaluate") else ["--scheduler", client.scheduler.address]
                )
                assert main([command, *arguments, *cluster]) == 0
        return variables

    return run


def test_single_cells(follow):
    made = follow("single-cells.md")
    first, last = (
        np.mean(made[name].obs["ecb_label"].astype(str) == made["expert"].astype(str))
        for name in ("adata", "annotated")
    )
    assert 0.7 < first < last
    assert "CD79A" in Path("run/report.html").read_text()
    assert Path("pbmc.png").exists()


def test_land_cover(follow):
    made = follow("land-cover.md")
    truth, legend = made["names"][made["survey"]], [patch.get_label() for patch in made["legend"]]
    with rasterio.open("cover.tif") as raster:
        found = np.array([*legend, *[""] * 240])[raster.read(1)]
    np.testing.assert_array_equal(found == "", truth == "")
    assert np.mean((found == truth)[truth != ""]) > 0.85
    assert Path("cover.png").exists()


def test_embeddings(follow):
    made, found = follow("embeddings.md"), pd.read_csv("chapters.csv")
    assert found["text"].tolist() == made["diagnoses"]["text"].tolist()
    assert np.mean(found["label"] == found["id"].map(made["chapters"])) > 0.75
    assert pd.read_csv("today.csv")["label"].tolist() == ["injuries", "tumours"]
    assert "The audit finds" in Path("run/report.html").read_text()


def test_tables(follow):
    truth, found = follow("tables.md")["truth"], pd.read_csv("diagnoses.csv", index_col="id")
    assert found.index.tolist() == truth.index.tolist()
    assert np.mean(found["label"] == truth) > 0.85
    assert np.mean(found["label"].notna() & (found["label"] != truth)) < 0.07
    assert "The audit finds" in Path("run/report.html").read_text()


def test_new_rows(follow, capsys):
    truth = follow("new-rows.md")["truth"]
    out, err = capsys.readouterr()
    assert "differ from the fitted ones" in err
    assert truth[re.search(r"new group +about \d+ rows like id (\w+)", out)[1]] == "zero"
    sure, found = (pd.read_csv(name, index_col="id")["label"] for name in ("sure.csv", "digits.csv"))
    is_zero = truth[sure.index] == "zero"
    assert sure[is_zero].isna().mean() > 0.8 > 0.25 > sure[~is_zero].isna().mean()
    assert pd.read_csv("next.csv")["label"][0] == "zero"
    assert len(found) == 1000
    assert np.mean(found[sure.index][is_zero] == "zero") > 0.95
    assert np.mean(found == truth[found.index]) > 0.9
