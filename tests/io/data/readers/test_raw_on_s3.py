"""Raw texts and pictures, weak labels and class names, with the data and the run in an object store."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ecb_dask.cli import main

pytestmark = pytest.mark.slow

QUICK = ["--set", "n_landmarks=30", "--set", "n_estimators=1", "--quiet"]


def ecb(*words):
    assert main(list(words)) == 0


def put(s3, name, table):
    s3.pipe(f"bucket/{name}", table.to_csv(index=False).encode())
    return f"s3://bucket/{name}"


def get(s3, name):
    return pd.read_csv(io.BytesIO(s3.cat(f"bucket/{name}")))


def test_texts_with_sources_and_class_names(s3):
    things = ["dog", "cat", "rabbit", "puppy", "apple", "banana", "mango", "pear"]
    texts = [frame.format(thing) for thing in things for frame in ("my {}", "a {} is here", "the big {}")]
    truth = np.repeat(["animal", "fruit"], 12)
    table = pd.DataFrame({"id": range(24), "text": texts, "llm": ["fruit", *truth[1:]]})
    data, run = put(s3, "texts.csv", table), "s3://bucket/text-run"
    crowd = put(s3, "crowd.csv", table[["id"]].assign(ann=truth)[::2])
    s3.pipe("bucket/names.txt", b"animal\nfruit\n")
    hints = ["--weak", "llm", f"{crowd}:ann", "--classes", "s3://bucket/names.txt"]
    for _ in range(2):
        ecb("fit", data, "--embed", "text", *hints, "--out", run, *QUICK)
    summary = json.loads(s3.cat("bucket/text-run/summary.json"))
    assert summary["stages"]["embed"]["reused"]
    assert [own["source"] for own in summary["sources"]] == ["llm", "crowd.csv:ann"]

    ecb("export", run, "--issues", "--show", "text", "--out", "s3://bucket/issues.csv")
    assert get(s3, "issues.csv").loc[0, ["text", "suggested"]].tolist() == ["my dog", "animal"]
    new = put(s3, "new.csv", pd.DataFrame({"text": ["a kitten", "a plum"], "llm": ["animal", None]}))
    ecb("predict", run, new, "--out", "s3://bucket/new", "--quiet")
    ecb("export", "s3://bucket/new", "--out", "s3://bucket/found.csv")
    assert get(s3, "found.csv")["label"].tolist() == ["animal", "fruit"]
    ecb("suggest", "s3://bucket/new", "-n", "1")  # It reads the vectors that were kept with the answers.


def test_a_folder_of_pictures(s3, capsys):
    rng, stripes = np.random.default_rng(0), np.tile(np.arange(64) // 4 % 2, (64, 1))
    for i in range(8):
        kind, pattern = ("noise", rng.random((64, 64))) if i % 2 else ("stripes", stripes)
        Image.fromarray(np.uint8(pattern * (255 - 9 * i))).save(file := io.BytesIO(), "png")
        s3.pipe(f"bucket/photos/{kind}/[{i}].png", file.getvalue())
    s3.pipe("bucket/photos/noise/cut.png", b"\x89PNG")
    run = "s3://bucket/photo-run"
    ecb("fit", "s3://bucket/photos", "--embed", "path", "--weak", "folder", "--out", run, *QUICK)
    assert "1 of 9 rows get no answer" in capsys.readouterr().err
    ecb("export", run, "--show", "folder", "--out", "s3://bucket/photos.csv")
    found = get(s3, "photos.csv").dropna()
    assert (len(found), found["label"].tolist()) == (8, found["folder"].tolist())
