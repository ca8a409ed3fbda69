import re
import shutil

import numpy as np
import pytest
import zarr
from dask.utils import key_split, parse_bytes
from distributed import get_task_stream

from ecb_dask import ECBClassifier, load
from ecb_dask.io.data.zarr_arrays import ZarrSource
from ecb_dask.io.locations import exists
from ecb_dask.workflow import job
from ecb_dask.workflow.folder import RunFolder

STRUCTURE = {"sample", "landmarks", "neighbours", "views", "spectrum"}


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_result_is_the_estimator_s(blobs):
    y = np.full(len(blobs.y), None)
    y[blobs.rows] = np.array(list("abc"))[blobs.y[blobs.rows]]
    summary = blobs.summary(blobs.run)
    model = ECBClassifier(**summary["parameters"]).fit(blobs.X, y)

    np.testing.assert_array_equal(blobs.read(blobs.run), model.label_distributions_)
    np.testing.assert_array_equal(load(blobs.run / "model.zarr").predict(blobs.X), model.predict(blobs.X))
    assert {path.name for path in blobs.run.glob("[!.]*")} == {
        "predictions.zarr",
        "model.zarr",
        "summary.json",
        "checkpoints",
        "record.journal",
    }
    assert (summary["format_version"], summary["seed"], summary["n_estimators"]) == (1, 0, 7)
    assert summary["estimated_error"] == model.estimated_error_
    assert summary["inputs"]["labels"] == [str(blobs.labels)]
    assert summary["class_counts"] == np.bincount(blobs.read(blobs.run, "label")).tolist()
    assert list(summary["stages"]) == [
        "sample",
        "landmarks",
        "neighbours",
        "views",
        "spectrum",
        "evidence",
        "rounds",
        "predict",
    ]


def test_the_same_command_again_reuses_everything_and_says_so(blobs, finished, command):
    code, out, err = command(*blobs.command(finished))
    assert code == 0
    assert blobs.reused(finished) == set(blobs.summary(finished)["stages"])
    blobs.assert_unbroken(finished)
    assert re.search(
        r"estimated error +[\d.]+% \(90% interval .*\n(?:.*too wide.*\n)?"
        r" +labels alone .*\n +rests on .*\n +refined +in 7 ",
        out,
    )
    assert re.fullmatch(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \w+: (started|reused)\n)+", err)


def test_a_default_fit_reads_the_data_at_most_five_times(blobs, tmp_path, command, monkeypatch):
    def counted(source, start, stop):
        reads[start:stop] += 1
        return read(source, start, stop)

    reads, read = np.zeros(len(blobs.y), int), ZarrSource.read
    monkeypatch.setattr(ZarrSource, "read", counted)
    assert command("fit", blobs.data, "--labels", blobs.labels, "--out", tmp_path, "--workers", 0).code == 0
    assert 3 <= reads.min() <= reads.max() <= 5


def test_twenty_more_labels_run_no_task_of_the_structure(blobs, tmp_path, command, client):
    def tasks_of(*more):
        with get_task_stream(client) as stream:
            assert command(*blobs.command(run, "--scheduler", client.scheduler.address, *more)).code == 0
        return {key_split(task["key"]) for task in stream.data}

    run, more = tmp_path / "run", np.flatnonzero(blobs.y < 2)[10:30]
    names = {"sample", "principal-axes", "landmarks", "landmark-gram", "pool", "clusters", "neighbours"}
    assert tasks_of() >= names | {"train-rbfn", "predict"}
    blobs.assert_unbroken(run)
    before = {path.name for path in (run / "checkpoints").iterdir()}

    again = tasks_of("--labels", blobs.write_labels(tmp_path / "more.csv", more))
    assert "train-rbfn" in again
    assert not again & names
    assert blobs.reused(run) == STRUCTURE
    after = {path.name for path in (run / "checkpoints").iterdir()}
    assert len(after) == len(before)  # the old labels' checkpoints are gone
    assert after != before


def test_a_label_of_a_new_class_reuses_the_stored_structure(blobs, finished, command, tmp_path):
    more = blobs.write_labels(tmp_path / "more.csv", np.flatnonzero(blobs.y == 2)[:1])
    assert command(*blobs.command(finished, "--labels", more)).code == 0
    assert blobs.summary(finished)["classes"] == ["a", "b", "c"]
    assert np.mean(blobs.read(finished, "label") == blobs.y) > 0.99
    assert blobs.reused(finished) >= {"sample", "landmarks", "neighbours"}


def test_a_later_table_s_corrections_are_counted(blobs, finished, command, tmp_path):
    (tmp_path / "fix.csv").write_text(f"row,label\n{blobs.rows[0]},{'ba'[blobs.y[blobs.rows[0]]]}\n")
    assert "1 label changed" in command(*blobs.command(finished, "--labels", tmp_path / "fix.csv")).out


def test_data_rewritten_in_place_reuses_nothing(blobs, tmp_path, command):
    data, run = shutil.copytree(blobs.data, tmp_path / "X.zarr"), tmp_path / "run"
    words = ["fit", data, *blobs.command(run)[2:]]
    assert command(*words).code == 0
    zarr.open_array(data)[-2:] = blobs.X[-2:][::-1]
    assert command(*words).code == 0
    assert blobs.reused(run) == set()


def test_data_with_no_fingerprint_reuses_nothing(blobs, finished, command, monkeypatch):
    def unlisted(*arguments, **options):
        dataset = open_data(*arguments, **options)
        object.__setattr__(dataset.rows, "fingerprint", None)
        return dataset

    open_data = job.open_data
    monkeypatch.setattr(job, "open_data", unlisted)
    for _ in range(2):
        assert command(*blobs.command(finished)).code == 0
        assert blobs.reused(finished) == set()


def test_relative_paths_work_on_workers_that_started_elsewhere(blobs, tmp_path, command, client, monkeypatch):
    shutil.copytree(blobs.data, tmp_path / "X.zarr")
    monkeypatch.chdir(tmp_path)
    assert (
        command("fit", "X.zarr", *blobs.command("run", "--scheduler", client.scheduler.address)[2:]).code == 0
    )
    blobs.assert_unbroken(tmp_path / "run")


def test_a_folder_that_the_workers_cannot_see_is_refused_before_any_work(blobs, tmp_path, refused, client):
    only_here = f"memory:/{tmp_path}/run"
    with get_task_stream(client) as stream:
        assert "all nodes share" in refused(
            *blobs.command(only_here, "--scheduler", client.scheduler.address)
        )
    assert not stream.data
    assert not exists(only_here)


def test_an_object_store_takes_a_resume_but_no_other_fit(blobs, tmp_path, command, refused):
    out = f"memory:/{tmp_path}/run"
    assert command(*blobs.command(out)).code == 0
    assert "rounds, predict" in command(*blobs.command(out)).out
    assert "new --out" in refused(*blobs.command(out, "--seed", 1))


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--set", "n_estimator=3"], "did you mean n_estimators?"),
        (["--set", "n_estimators=many"], "whole number"),
        (["--set", "n_jobs=2"], "--workers"),
        (["--labels", "absent.csv"], "absent.csv"),
        (["--unlabelled", "a"], "one class"),
        (["--unlabelled", "a", "--unlabelled", "b"], "no label"),
        (["--workers", "0", "--cluster", "slurm.yaml"], "--workers 0"),
    ],
)
def test_bad_input_leaves_a_finished_run_as_it_was(blobs, finished, refused, more, cause):
    before = tree(finished)
    assert cause in refused(*blobs.command(finished, *more))
    assert tree(finished) | {finished / ".ecb-run": None} == before | {finished / ".ecb-run": None}


def test_an_infinite_cell_leaves_no_folder(blobs, tmp_path, refused):
    X = blobs.X.copy()
    X[5000, 2] = np.inf
    np.save(tmp_path / "X.npy", X)
    assert re.search(
        "5,?000.*2",
        refused(
            "fit",
            tmp_path / "X.npy",
            *blobs.command(tmp_path / "run", "--quiet")[2:],
        ),
    )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("out", ["", "summary.json", "summary.json/run"])
def test_an_out_that_holds_something_else_is_left_alone(blobs, tmp_path, refused, out):
    (tmp_path / "summary.json").write_text('{"versions": {}}')
    before = tree(tmp_path)
    assert "--out" in refused(*blobs.command(tmp_path / out))
    assert tree(tmp_path) == before


def test_a_second_run_in_the_folder_is_refused(blobs, finished, refused):
    with RunFolder(str(finished)).claim("key"):
        assert "another run" in refused(*blobs.command(finished))


def test_another_method(blobs, tmp_path, command):
    np.save(tmp_path / "X.npy", blobs.X[:300])
    words = ["fit", tmp_path / "X.npy", "--labels", blobs.labels, "--out", tmp_path / "run", "--workers", 0]
    assert command(*words, "--method", "consistency").code == 0
    assert type(load(tmp_path / "run/model.zarr")).__name__ == "ConsistencyClassifier"
    known = blobs.y[:300] < 2
    assert (blobs.read(tmp_path / "run", "label")[known] == blobs.y[:300][known]).all()
    assert "driver memory" in command(*words, "--method", "consistency", "--dry-run").out


def test_a_dry_run_reads_no_row_writes_nothing_and_allows_enough_disk(blobs, tmp_path, command, monkeypatch):
    monkeypatch.setattr(ZarrSource, "read", None)
    code, out, _ = command(*blobs.command(tmp_path / "run", "--dry-run"))
    assert code == 0
    assert not tree(tmp_path)
    assert re.search(r"blocks +3 of up to 4,096 rows.*\n +passes +at most 5.*\n +worker memory", out)
    allowed = sum(map(parse_bytes, re.search(r"disk +(.+) of predictions, (.+) of check", out).groups()))
    used = sum(len(content or b"") for content in tree(blobs.run).values())
    assert used < allowed < 4 * used
