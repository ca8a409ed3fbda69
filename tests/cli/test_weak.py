"""`--weak`, `--classes`, `--embed`, `export --issues` and `suggest --like`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from sklearn.datasets import make_blobs

from ecb_dask.encoders.encoder import Encoder

QUICK = ["--set", "n_landmarks=30", "--set", "n_estimators=1", "--quiet"]
N, NAMES = 600, np.array(["ash", "beech", "cedar"], object)
X, CODES = make_blobs(N, centers=2.5 * np.eye(3, 4), random_state=0)
TRUTH, IDS = NAMES[CODES], [f"t{row}" for row in range(N)]
IS_WRONG = np.arange(N) % 10 == 9
SAID = NAMES[(CODES + IS_WRONG) % 3]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=list("abcd")).assign(id=IDS, llm=SAID)
    table.to_csv("data.csv", index=False)
    pd.DataFrame({"id": IDS, "label": TRUTH})[:40].to_csv("labels.csv", index=False)
    return table


@pytest.fixture
def done(command):
    def run(*words):
        code, out, err = command(*words)
        assert code == 0, err
        return out

    return run


def summary(run="run"):
    return json.loads(Path(run, "summary.json").read_text())


def error(file, truth=TRUTH):
    return np.mean(pd.read_csv(file)["label"] != truth)


def test_a_column_is_weighed_and_its_mistakes_are_exported(done, refused, table):
    said = done("fit", "data.csv", "--labels", "labels.csv", "--weak", "llm", "--out", "run", *QUICK)
    assert "40 labels and 1 weak source" in said
    assert "llm: on 100% of the rows, about" in said
    assert summary()["inputs"]["n_features"] == 4
    assert summary()["sources"][0]["estimated_accuracy"] == pytest.approx(0.9, abs=0.05)
    done("export", "run", "--out", "all.csv")
    assert error("all.csv") < 0.05

    for _ in range(2):
        done("export", "run", "--issues", "--show", "a", "--out", "issues.csv")
    issues = pd.read_csv("issues.csv")
    assert issues.columns.tolist() == ["row", "id", "a", "label", "source", "given", "suggested", "score"]
    assert IS_WRONG[issues.query("source == 'llm'")["row"][:40]].mean() > 0.85
    labels = Path("labels.csv").read_bytes()
    assert "is not as an export left it" in refused("export", "run", "--issues", "--out", "labels.csv")
    assert Path("labels.csv").read_bytes() == labels
    assert "as weak labels" in refused("evaluate", "run", "--truth", "llm")

    table.drop(columns="llm").to_csv("bare.csv", index=False)
    done("predict", "run", "data.csv", "--out", "with.csv", "--quiet")
    done("predict", "run", "bare.csv", "--out", "without", "--quiet")
    done("export", "without", "--out", "without.csv")
    assert error("with.csv") < 0.05 < error("without.csv") < 0.1
    assert len(done("suggest", "without", "-n", 3).splitlines()) == 4
    assert "no labels to check" in refused("export", "without", "--issues", "--out", "none.csv")

    table.assign(llm=NAMES[(CODES + 1) % 3]).to_csv("recoded.csv", index=False)
    assert "differ from the fitted" in done("predict", "run", "recoded.csv", "--out", "odd.csv", "--quiet")


def test_with_no_trusted_label_the_run_says_so_and_takes_labels_later(done, refused, table, monkeypatch):
    table.drop(columns="llm").to_csv("data.csv", index=False)
    pd.DataFrame({"id": IDS, "ann": SAID, "bo": TRUTH[::-1]})[:49:-1].to_csv("crowd.csv", index=False)
    said = done("fit", "data.csv", "--weak", "crowd.csv:ann", "crowd.csv:bo", "--out", "run", *QUICK)
    assert "unknown: only trusted labels" in said
    assert summary()["estimated_error"] is None
    assert [own["source"] for own in summary()["sources"]] == ["crowd.csv:ann", "crowd.csv:bo"]
    page = Path(done("report", "run").strip()).read_text()
    assert "The error is not known" in page
    assert "<td>crowd.csv:ann</td><td>92%</td><td>unknown</td>" in page
    done("evaluate", "run")
    assert len(done("suggest", "run", "-n", 5).splitlines()) == 6

    done("labels", "run", "--rename", "ash", "oak")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    done("export", "../run", "--out", "all.csv")
    assert error("all.csv", np.where(TRUTH == "ash", "oak", TRUTH)) < 0.07
    pd.DataFrame({"id": IDS, "ann": TRUTH, "bo": TRUTH}).to_csv("../crowd.csv", index=False)
    assert "weak labels have changed" in refused("export", "../run", "--issues", "--out", "issues.csv")


def test_a_renamed_class_keeps_a_source_s_own_spelling_of_its_old_name(done, table):
    table.assign(llm=[f"{name.title()}." for name in SAID]).to_csv("data.csv", index=False)
    done("fit", "data.csv", "--labels", "labels.csv", "--weak", "llm", "--out", "run", *QUICK)
    done("export", "run", "--issues", "--out", "before.csv")
    done("labels", "run", "--rename", "ash", "alder")
    done("export", "run", "--issues", "--out", "after.csv")
    before, after = (pd.read_csv(f"{when}.csv") for when in ("before", "after"))
    assert after["row"].tolist() == before["row"].tolist()
    np.testing.assert_allclose(after["score"], before["score"], atol=1e-3)


def test_probabilities_come_as_a_pattern_of_columns_or_as_a_matrix(done, table):
    proba = 0.05 + 0.85 * (SAID[:, None] == NAMES)
    np.save("proba.npy", proba)
    table.drop(columns="llm").join(pd.DataFrame(proba, columns="p_" + NAMES)).to_csv("data.csv", index=False)
    done("fit", "data.csv", "--labels", "labels.csv", "--weak", "p_*", "proba.npy", "--out", "run", *QUICK)
    assert summary()["inputs"]["n_features"] == 4
    assert [own["source"] for own in summary()["sources"]] == ["p_*", "proba.npy"]
    assert [own["estimated_accuracy"] for own in summary()["sources"]] == pytest.approx([0.9, 0.9], abs=0.06)


def test_more_of_one_class_are_found_with_or_without_a_run(done, refused, table):
    table.drop(columns="llm").to_csv("data.csv", index=False)
    pd.read_csv("labels.csv").query("label == 'ash'").to_csv("ash.csv", index=False)
    done("fit", "data.csv", "--labels", "labels.csv", "--out", "run", *QUICK)
    for source in (["data.csv", "--labels", "ash.csv"], ["run"]):
        found = pd.read_csv(io.StringIO(done("suggest", *source, "--like", "ash", "-n", 10)))
        assert (TRUTH[found["row"]] == "ash").all()
        assert found["row"].min() >= 40 or source != ["run"]
    assert "the classes are 'ash', 'beech', 'cedar'" in refused("suggest", "run", "--like", "elm")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--weak", "nowhere"], "no labels at"),
        (["--weak", "llm", "--labels", "llm"], "in both --labels and --weak"),
        (["--weak", "llm", "--method", "lds"], "takes no --weak"),
        (["--classes", "labels.csv"], "give --embed COLUMN"),
        (["--weak", "llm", "--embed", "text"], "for --embed, choose from"),
        (["--weak", "llm", "--embed", "id", "--features", "a"], "drop --features"),
    ],
)
def test_bad_flags_are_refused_before_any_work(refused, flags, message):
    assert message in refused("fit", "data.csv", *flags, "--out", "run")
    assert not Path("run").exists()


@pytest.fixture
def encoded(monkeypatch):
    """The cells that have gone through a model."""
    seen, encode = [], Encoder.encode
    monkeypatch.setattr(
        Encoder, "encode", lambda self, cells, root="": seen.extend(cells) or encode(self, cells, root)
    )
    return seen


@pytest.mark.slow
def test_raw_texts_are_labelled_from_class_names_and_embedded_once(command, done, encoded):
    things = {
        "pet_animal": ["dog", "cat", "rabbit", "hamster", "puppy"],
        "fruit": ["apple", "banana", "mango", "peach", "pear"],
    }
    frames = ["I like my {}", "a {} is here", "where is the {}?", "that {} is big"]
    texts = [frame.format(thing) for own in things.values() for thing in own for frame in frames]
    pd.DataFrame({"text": [*texts, " "], "note": "x"}).to_csv("texts.csv", index=False)
    Path("names.txt").write_text("pet_animal\nfruit: something sweet to eat\n")
    fit = ["fit", "texts.csv", "--embed", "text", "--classes", "names.txt", "--out", "run", *QUICK]
    code, _, err = command(*fit)
    assert (code, "text is empty: row 40" in err) == (0, True), err
    done("export", "run", "--out", "all.csv")
    assert pd.read_csv("all.csv")["label"].fillna("").tolist() == [*np.repeat(list(things), 20), ""]

    encoded.clear()
    asked = pd.read_csv(io.StringIO(done("suggest", "run", "-n", 12)))
    asked["label"] = np.where(asked["row"] < 20, "pet_animal", "fruit")
    assert asked["text"].tolist() == [texts[row] for row in asked["row"]]
    asked.to_csv("asked.csv", index=False)
    done(*fit, "--labels", "asked.csv")
    done("report", "run", "--show", "text")
    assert (encoded, summary()["estimated_error"] < 0.2) == ([], True)

    pd.DataFrame({"text": ["the kitten sleeps", "a ripe plum"]}).to_csv("new.csv", index=False)
    done("predict", "run", "new.csv", "--out", "new", "--quiet")
    done("export", "new", "--out", "found.csv")
    done("suggest", "new", "-n", 1)
    assert (pd.read_csv("found.csv")["label"].tolist(), len(encoded)) == (list(things), 2)


@pytest.mark.slow
def test_a_folder_of_pictures_is_a_table(command, done, refused):
    rng, stripes = np.random.default_rng(0), np.arange(64) // 4 % 2
    for i in range(12):
        kind, pattern = ("noise", rng.random((64, 64))) if i % 2 else ("stripes", np.tile(stripes, (64, 1)))
        Path("photos", kind).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(pattern * (255 - 9 * i))).save(f"photos/{kind}/{i}.png")
    Path("photos/noise/cut.png").write_bytes(b"\x89PNG")
    Path("photos/notes.csv").write_text("path,label\nnoise/1.png,noise\nstripes/0.png,stripes\n")
    code, _, err = command("fit", "photos", "--embed", "path", "--labels", "photos/notes.csv", "--out", "run")
    assert (code, "path noise/cut.png" in err) == (0, True), err
    done("export", "run", "--show", "folder", "--out", "all.csv")
    found = pd.read_csv("all.csv").dropna()
    assert (len(found), found["label"].tolist()) == (12, found["folder"].tolist())
    lines = ["noise/3.png,noise", "noise/5.png,noise", "stripes/2.png,stripes", "noise/7.png,stripes"]
    Path("more.csv").write_text("\n".join(["path,label", "stripes/4.png,stripes", *lines]))
    done("fit", "photos", "--embed", "path", "--labels", "more.csv", "--out", "run")
    suspects = Path(done("report", "run").strip()).read_text().partition('id="suspects"')[2]
    assert '<td><img src="data:image/jpeg;base64,' in suspects
    assert "give --embed path" in refused("fit", "photos", "--labels", "photos/notes.csv", "--out", "other")


@pytest.mark.slow
def test_pictures_are_labelled_from_class_names_with_no_model_named(done):
    Path("photos").mkdir()
    kinds = ["circle", "triangle"] * 3
    for i, kind in enumerate(kinds):
        picture, sides = Image.new("RGB", (96, 96), "white"), {"circle": 60, "triangle": 3}[kind]
        ImageDraw.Draw(picture).regular_polygon((48, 48, 28 + 2 * i), sides, fill="black")
        picture.save(f"photos/{i}.png")
    Path("names.txt").write_text("triangle\ncircle\n")
    done("fit", "photos", "--embed", "path", "--classes", "names.txt", "--out", "run", *QUICK)
    done("export", "run", "--out", "all.csv")
    assert pd.read_csv("all.csv")["label"].tolist() == kinds

    # With the library's usual padding, a name's vector would depend on the other names' lengths.
    encoder = Encoder.from_dict(summary()["inputs"]["embed"]["encoder"]).for_texts()
    np.testing.assert_allclose(encoder.encode(["cat"])[0], encoder.encode(["cat", "a b c"])[0], atol=1e-4)
