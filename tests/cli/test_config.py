import argparse

import pytest

from ecb_dask.cli import fit
from ecb_dask.cli.config import apply_config, setting


def configured(tmp_path, text, *words):
    (tmp_path / "fit.yaml").write_text(text)
    parser = argparse.ArgumentParser()
    fit.add_arguments(parser)
    args = parser.parse_args([*words, "--config", str(tmp_path / "fit.yaml")])
    apply_config(args, parser)
    return args


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("7", 7),
        ("1e-3", 0.001),
        ("None", None),
        ("null", None),
        ("lsc", "lsc"),
        ("{'a': 0.9}", {"a": 0.9}),
        ("{[]: 1}", "{[]: 1}"),
    ],
)
def test_a_setting_s_value(text, value):
    assert setting(f"name={text}") == ("name", value)


def test_keys_are_the_flags_and_flags_win(tmp_path):
    text = """
        data: X.zarr
        labels: [a.csv, b.csv]
        seed: 3
        unlabelled: [-1, no, 007]
        memory-per-worker: 1GB
        dry_run: true
        set: {n_estimators: 5, learning_rate: 1e-1, pool_size: ~, class_prior: {'1': 0.9, 2: 0.1}}
    """
    args = configured(tmp_path, text, "--seed", "0", "--set", "n_estimators=9")
    assert (args.data, args.labels, args.seed) == ("X.zarr", ["a.csv", "b.csv"], 0)
    assert (args.unlabelled, args.memory_per_worker, args.dry_run) == (["-1", "no", "007"], "1GB", True)
    prior = {"1": 0.9, 2: 0.1}
    assert dict(args.set) == {
        "n_estimators": 9,
        "learning_rate": 0.1,
        "pool_size": None,
        "class_prior": prior,
    }


def test_a_cluster_on_the_command_line_replaces_the_file_s(tmp_path):
    args = configured(tmp_path, "workers: 4\nmemory-per-worker: 1GB", "--cluster", "slurm.yaml")
    assert (args.workers, args.memory_per_worker, args.cluster) == (None, None, "slurm.yaml")


def test_an_empty_key_is_a_flag_left_out(tmp_path):
    args = configured(tmp_path, "seed:\nid: null\nset:")
    assert (args.seed, args.id, args.set) == (None, None, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("lables: a.csv", "'lables'"), ("seed: many", "--seed"), ("- a", "no keys"), ("a: [", "not YAML")],
)
def test_a_bad_file_is_named(tmp_path, refused, text, cause):
    (tmp_path / "fit.yaml").write_text(text)
    line = refused("fit", "--config", tmp_path / "fit.yaml")
    assert "fit.yaml" in line
    assert cause in line


def aliases(form):
    lines = [f"  a{i}: &a{i} {form.format(', '.join([f'*a{i - 1}'] * 9))}\n" for i in range(1, 10)]
    return "set:\n  a0: &a0 {x: 1}\n" + "".join(lines)


@pytest.mark.parametrize("flag", ["--config", "--cluster"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (aliases("[{}]"), "aliases"),
        (aliases("{{<<: [{}]}}"), "aliases"),
        ("set: &own [*own]", "nested"),
        ("set: " + "[" * 600 + "]" * 600, "nested"),
        ("seed: 2024-13-01", "not YAML"),
    ],
    ids=["lists of aliases", "merges of aliases", "a loop", "deep", "no date"],
)
def test_yaml_that_would_run_away_is_refused(blobs, tmp_path, refused, flag, text, cause):
    (file := tmp_path / "bad.yaml").write_text(text)
    assert cause in refused(
        "fit", blobs.data, "--labels", blobs.labels, "--out", tmp_path / "run", flag, file
    )


def test_ordinary_aliases_work(tmp_path):
    assert configured(tmp_path, "data: &file X.zarr\nlabels: [*file]").labels == ["X.zarr"]
