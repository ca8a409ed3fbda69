import os
import subprocess
import sys

import pytest

from ecb_dask.classic import METHODS
from ecb_dask.cli import fit


def run_and_list_imports(*words):
    command = [sys.executable, "-X", "importtime", "-m", "ecb_dask", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_a_turn_on_small_data_imports_no_cluster_and_no_dask_array(blobs, tmp_path):
    for words in (["fit", blobs.data, "--labels", blobs.labels, "--out", tmp_path], ["suggest", tmp_path]):
        imported = run_and_list_imports(*words)[1]
        assert "zarr" in imported
        assert not imported & {"dask.array", "distributed"}


def test_help_imports_nothing_slow():
    said, imported = run_and_list_imports("--help")
    assert "evaluate" in said
    assert "argparse" in imported
    assert not imported & {"dask", "distributed", "sklearn", "numpy", "pandas", "zarr"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "COMMAND"),
        (["train"], "invalid choice"),
        (["fit"], "give DATA and --labels and --out"),
        (["fit", "X", "--seed", "-1"], "--seed"),
        (["fit", "X", "--set", "n_estimators"], "NAME=VALUE"),
    ],
)
def test_bad_usage_is_one_line(refused, words, cause):
    assert cause in refused(*words)


def test_every_method_can_be_chosen():
    assert set(fit.METHODS) == {"ecb", *METHODS}


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_is_no_fault(unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    words, environment = (
        [sys.executable, "-m", "ecb_dask", "template"],
        os.environ | {"PYTHONUNBUFFERED": unbuffered},
    )
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_fit_goes_on_when_nobody_reads_its_progress(blobs, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "ecb_dask", *blobs.command(tmp_path)], stdout=writer, stderr=writer
    )
    os.close(writer)
    assert done.returncode == 0
    blobs.assert_unbroken(tmp_path)
