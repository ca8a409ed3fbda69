"""On the real default models, which are fetched from the hub."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from PIL import Image

import ecb_dask
from ecb_dask.blocks import Executor
from ecb_dask.encoders import encoder
from ecb_dask.encoders.encoder import DEFAULT_MODELS, Encoder
from ecb_dask.encoders.store import embed_column, stored_encoder, stored_rows
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.columns import ArrayColumn

pytestmark = pytest.mark.slow

TEXTS = [
    f"{verb} my {thing}" for verb in ("I lost", "Please send", "Where is") for thing in ("card", "cat", "key")
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.setitem(encoder.BLOCK_ROWS, "text", (4, 4))
    monkeypatch.setitem(encoder.BLOCK_ROWS, "image", (2, 2))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def library():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(DEFAULT_MODELS["text"], device="cpu")


@pytest.fixture
def encoded(monkeypatch):
    """The cells that have gone through a model in this process."""
    seen, encode = [], Encoder.encode
    monkeypatch.setattr(
        Encoder, "encode", lambda self, cells, root: seen.extend(cells) or encode(self, cells, root)
    )
    return seen


def store(cells, folder="store", executor=None, **options):
    executor = executor or Executor(n_jobs=1)
    column = ArrayColumn("cell", np.array(cells, object))
    found = embed_column(column, str(Path(folder).absolute()), executor, **options)
    return found, executor.compute([found.rows.take("test", np.arange(len(cells)))])[0]


def test_texts_get_the_library_s_vectors_and_empty_ones_are_named(library):
    with pytest.warns(InputWarning, match="3 of 12 rows .* text is empty: row 0, row 10, row 11"):
        vectors = ecb_dask.embed(pd.Series([None, *TEXTS, " \n", pd.NA], index=range(12, 0, -1)))
    np.testing.assert_allclose(vectors[1:10], library.encode(TEXTS), atol=1e-5)
    assert np.isnan(vectors[[0, 10, 11]]).all()


def test_workers_store_the_same_bits_as_threads_and_show_progress(client):
    shares = []
    found, vectors = store(TEXTS, executor=Executor(client, on_progress=shares.append))
    np.testing.assert_array_equal(vectors, store(TEXTS, "other", Executor(n_jobs=2))[1])
    assert (shares[-1], len(shares) >= 3) == (1, True)
    facts = zarr.open_group("store").attrs
    assert (facts["format_version"], facts["encoder"]["model"]) == (1, DEFAULT_MODELS["text"])
    assert len(found.encoder.revision) == 40


def test_only_what_is_new_changed_or_damaged_is_embedded(encoded, library):
    def stop(_):
        raise KeyboardInterrupt

    def again(cells, folder="store"):
        encoded.clear()
        found, vectors = store(cells, folder)
        np.testing.assert_allclose(vectors, library.encode(cells), atol=1e-5)
        assert found.reused == (not encoded)
        return sorted(encoded), found.rows.fingerprint

    with pytest.raises(KeyboardInterrupt):
        store(TEXTS, executor=Executor(n_jobs=1, on_progress=stop))
    assert not zarr.open_group("store").attrs["complete"]
    before = list(encoded)
    rest, fingerprint = again(TEXTS)
    assert before
    assert sorted(before + rest) == sorted(TEXTS)
    assert again(TEXTS, shutil.copytree("store", "copy")) == ([], fingerprint)
    Path("store/X/c/0/0").unlink()
    Path("store/X/c/2/0").write_bytes(b"damaged")
    assert again(TEXTS) == (sorted(TEXTS[:4] + TEXTS[8:]), fingerprint)
    assert again([*TEXTS, "new"])[0] == ["new"]
    redone, changed = again(["other", *TEXTS[1:8]])
    assert (redone, changed != fingerprint) == (["other"], True)


def test_rows_that_have_moved_keep_their_vectors_unless_those_were_altered(encoded, client):
    known = dict(zip(TEXTS, store(TEXTS)[1], strict=True))
    zarr.open_array("store/X")[5, 0] = 0.5
    encoded.clear()
    vectors = store(["first", *TEXTS[::-1]])[1]
    assert sorted(encoded) == sorted(["first", TEXTS[5]])
    np.testing.assert_allclose(vectors[1:], [known[text] for text in TEXTS[::-1]], atol=1e-5)

    found, vectors = store(TEXTS[:3], executor=Executor(client))  # from the blocks that are cut off
    np.testing.assert_array_equal(vectors, [known[text] for text in TEXTS[:3]])
    assert stored_rows(str(Path("store").absolute())).fingerprint == found.rows.fingerprint
    assert sorted(zarr.open_group("store")) == ["X", "checksums", "keys"]
    assert store(TEXTS[:3])[0].reused


def test_a_store_with_no_keys_or_other_blocks_is_reused(encoded, monkeypatch):
    store(TEXTS)
    shutil.rmtree("store/keys")
    monkeypatch.setitem(encoder.BLOCK_ROWS, "text", (2, 2))
    encoded.clear()
    store([*TEXTS, "new"])
    assert encoded == [TEXTS[8], "new"]


def test_pictures_are_embedded_and_damaged_ones_are_named(encoded, tmp_path):
    (root := tmp_path / "pictures").mkdir()
    Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 30).save(root / "a.png")
    Image.open(root / "a.png").save(root / "b.jpg", quality=95)
    Image.linear_gradient("L").save(root / "c.png")
    (root / "cut.jpg").write_bytes((root / "b.jpg").read_bytes()[:900])
    paths, ids = ["a.png", "b.jpg", "cut.jpg", "c.png", "gone.png"], ArrayColumn("key", np.arange(10, 15))
    with pytest.warns(InputWarning, match=r"2 of 5 .* key 12 \('cut.jpg'\), key 14 \('gone.png'\)"):
        found, vectors = store(paths, root=str(root), ids=ids)
    assert (found.n_skipped, np.isnan(vectors).all(axis=1).tolist()) == (2, [0, 0, 1, 0, 1])
    assert vectors[0] @ vectors[1] > 0.8 > vectors[0] @ vectors[3]

    encoded.clear()
    shutil.copy(root / "a.png", root / "gone.png")
    with pytest.warns(InputWarning, match="1 of 5"):
        np.testing.assert_allclose(store(paths, root=str(root))[1][4], vectors[0], atol=1e-5)
    assert encoded == ["gone.png"]
    np.testing.assert_allclose(ecb_dask.embed([Path("pictures/c.png")])[0], vectors[3], atol=1e-5)
    with pytest.raises(InputError, match="takes no texts"):
        found.encoder.for_texts()
    encoded.clear()
    with pytest.raises(InputError, match="takes no texts"):
        store(paths, "other", root=str(root), model=DEFAULT_MODELS["image"], with_texts=True)
    assert not encoded


def test_a_folder_s_model_is_remembered_and_other_weights_are_noticed(library):
    library.save("model", create_model_card=False)
    found, vectors = store(TEXTS, model="model")
    assert stored_encoder("store") == found.encoder == found.encoder.for_texts()
    assert store(TEXTS)[0].encoder.model == str(Path("model").absolute())
    np.testing.assert_array_equal(store(TEXTS[:4], "new", model=found.encoder)[1], vectors[:4])

    pooling = Path("model/1_Pooling/config.json")
    pooling.write_text(pooling.read_text().replace('"mean"', '"cls"'))
    encoder._loaded.clear()  # as in a new process
    with pytest.raises(InputError, match="no longer gives"):
        store([*TEXTS, "new"])
    assert not store(TEXTS, model=DEFAULT_MODELS["text"])[0].reused


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("modules.json", [{"idx": 0, "name": "0", "path": "", "type": "own.Own"}]),
        ("config.json", {"model_type": "own", "auto_map": {"AutoConfig": "own.Own", "AutoModel": "own.Own"}}),
    ],
)
def test_a_model_s_own_code_is_not_run(file, content, tmp_path):
    Path("model").mkdir()
    Path("model/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\nclass Own: ...")
    Path("model", file).write_text(json.dumps(content))
    with pytest.raises(InputError, match="Cannot load the model"):
        ecb_dask.embed(TEXTS, "model")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("given", "model", "message"),
    [
        ("one text", None, "in a list"),
        (pd.DataFrame({"text": TEXTS}), None, "one column"),
        ([1.5, "a"], None, "is a float"),
        (["", None], None, "nothing to embed"),
        (["a.jpg"], DEFAULT_MODELS["text"], "takes no pictures"),
        (["a.jpg"], None, "every picture is absent"),
        (TEXTS, "./no/such/folder", "Cannot load the model"),
    ],
)
def test_bad_input_is_refused(given, model, message):
    with pytest.raises(InputError, match=message):
        ecb_dask.embed(given, model)


def test_a_folder_that_holds_something_else_is_left_alone():
    Path("store").mkdir()
    Path("store/notes.txt").touch()
    with pytest.raises(InputError, match="something other than embeddings"):
        store(TEXTS)
    assert [file.name for file in Path("store").iterdir()] == ["notes.txt"]
