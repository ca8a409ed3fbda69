import numpy as np
import pandas as pd
import pytest

import ecb_dask
from ecb_dask.blocks import Executor
from ecb_dask.cli import main
from ecb_dask.encoders.encoder import DEFAULT_MODELS, Encoder
from ecb_dask.io.data.readers import open_data

pytestmark = pytest.mark.slow


def ecb(*words):
    return main([*words, "--workers", "0", "--quiet"])


def test_texts_are_ingested_once_as_vectors_that_name_their_model(tmp_path, monkeypatch, capsys):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    texts = [f"{words} {i}" for i in range(20) for words in ("my card was stolen on day", "a cat aged")]
    kinds = ["bank", "pet"] * 20
    table = pd.DataFrame({"id": range(100, 141), "text": [*texts, ""], "kind": kinds[:8] + [None] * 33})
    table.to_csv("texts.csv", index=False)
    ingest = ["ingest", "texts.csv", "--embed", "text", "--out"]
    with monkeypatch.context() as patch:
        patch.setattr("ecb_dask.io.data.ingest.ingest", stop)
        assert ecb(*ingest, "data.zarr") == 75
    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "encode", stop)
        assert ecb(*ingest, "data.zarr") == ecb(*ingest, "data.zarr") == 0
    out, err = capsys.readouterr()
    assert out.count("41 rows of 384 features") == 2
    assert "text is empty: id 140" in err
    rows = open_data("data.zarr").rows
    vectors = Executor().compute([rows.take("test", np.arange(40))])[0]
    np.testing.assert_array_equal(vectors, ecb_dask.embed(texts))

    assert ecb("fit", "data.zarr", "--labels", "kind", "--out", "run") == 0
    assert main(["export", "run", "--show", "text", "--out", "out.csv"]) == 0
    found = pd.read_csv("out.csv", keep_default_na=False)
    assert (found["text"].tolist(), found["label"].tolist()) == ([*texts, ""], [*kinds, ""])

    from sentence_transformers import SentenceTransformer

    SentenceTransformer(DEFAULT_MODELS["text"]).save("another", create_model_card=False)
    assert ecb(*ingest, "data.zarr", "--embed-model", "another") == 2
    assert ecb(*ingest, "other.zarr", "--embed-model", "another") == 0
    capsys.readouterr()
    assert ecb("predict", "run", "other.zarr", "--out", "new") == 2
    assert "vectors of all-MiniLM-L6-v2" in capsys.readouterr().err
