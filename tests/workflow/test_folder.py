import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from ecb_dask.errors import InputError
from ecb_dask.io.locations import content_of
from ecb_dask.workflow import files
from ecb_dask.workflow.folder import MARKER, MODEL, PREDICTIONS, SUMMARY, RunFolder

PARTS = [(PREDICTIONS, "/chunk"), (MODEL, "/chunk"), (SUMMARY, "")]


def write_result(folder, text):
    with folder.claim("key"):
        for name, inside in PARTS:
            files.write(folder.draft(name) + inside, text)
        folder.publish()


def read_result(folder):
    return {content_of(folder.current(name) + inside) for name, inside in PARTS}


def test_a_kill_at_any_step_of_the_swap_leaves_one_whole_result(tmp_path, monkeypatch):
    def dying(move):
        def step(source, target):
            if next(steps) == last:
                raise SystemExit
            return move(source, target)

        return step

    seen = []
    for last in range(7):
        folder, steps = RunFolder(str(tmp_path / str(last))), itertools.count()
        write_result(folder, b"old")
        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", dying(Path.rename))
            patch.setattr(Path, "replace", dying(Path.replace))
            try:
                write_result(folder, b"new")
            except SystemExit:
                seen.append(read_result(folder))
        with folder.claim("key"):
            assert {content_of(f"{folder.url}/{name}{inside}") for name, inside in PARTS} == seen[-1]
    assert seen == [{b"old"}] + [{b"new"}] * 5


def test_a_second_run_is_refused_until_the_first_is_dead(tmp_path):
    hold = (
        "import pathlib, sys; from ecb_dask.workflow.lock import locked\n"
        "with locked(pathlib.Path(sys.argv[1]), 'out'): print(flush=True); input()"
    )
    folder, command = RunFolder(str(tmp_path)), [sys.executable, "-c", hold, tmp_path / MARKER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(InputError, match=f"another run .process {first.pid} on"):
            write_result(folder, b"second")
        first.kill()
    write_result(folder, b"third")
    assert read_result(folder) == {b"third"}


def test_an_object_store_s_folder_belongs_to_one_fit(tmp_path):
    folder = RunFolder(f"memory:/{tmp_path}/run")
    write_result(folder, b"first")
    write_result(folder, b"resumed")
    with pytest.raises(InputError, match="can only be resumed"), folder.claim("another key"):
        pass
    assert read_result(folder) == {b"resumed"}
