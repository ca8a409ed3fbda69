"""A command gives the answer of one whole, undamaged run on its own data, or refuses in one line."""

import json
import os
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.local import LocalFileSystem
from zarr.storage import LocalStore

from ecb_dask.algorithms.stages import Stages
from ecb_dask.cli import main
from ecb_dask.errors import InputError
from ecb_dask.io.results import predictions
from ecb_dask.workflow.folder import RunFolder
from ecb_dask.workflow.run import Run

HERE = ["--workers", "0"]
QUICK = ["--set", "structure=lsc", "--set", "n_estimators=2", "--set", "n_landmarks=20", "--quiet", *HERE]
FIT = ["fit", "data.csv", "--out", "run", *QUICK, "--labels", "labels.csv"]
READERS = {
    "export": ["export", "run", "--out", "out.csv"],
    "evaluate": ["evaluate", "run", "--truth", "truth.csv", "--json"],
    "suggest": ["suggest", "run", "-n", "3", *HERE],
    "predict": ["predict", "run", "data.csv", "--out", "out.zarr", "--quiet", *HERE],
    "report": ["report", "run", "--out", "out.html", *HERE],
}
RENAMES = 6  # that put a result in place
NEED_DATA = ["evaluate", "suggest"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Three blocks of rows, fitted, in a folder that can be moved."""
    monkeypatch.setattr("ecb_dask.blocks.rows.MAX_BLOCK_ROWS", 64)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    rng = np.random.default_rng(0)
    kind = rng.permutation(150) % 3
    table = pd.DataFrame((rng.normal(size=(150, 3)) + 8 * np.eye(3)[kind]).round(2), columns=list("abc"))
    table.insert(0, "id", [f"s{row}" for row in range(150)])
    table.to_csv("data.csv", index=False)
    truth = table[["id"]].assign(label=np.array(["ash", "birch", "cedar"])[kind])
    truth.to_csv("truth.csv", index=False)
    truth[:15].to_csv("labels.csv", index=False)
    truth[:15].replace("ash", "yew").to_csv("renamed.csv", index=False)  # every class gets another code
    assert main(FIT) == 0
    return table


@pytest.fixture
def answer(command):
    """All that a reader gives; or None, once it is seen to have refused in one line."""

    def read(name):
        code, out, err = command(*READERS[name])
        if code == 2:
            assert err.splitlines()[-1].startswith("ecb: error: ")
            return None
        assert code == 0
        if name == "predict":
            result = predictions.Predictions("out.zarr")
            return str(result.classes), result.read("proba", 0, 150).tobytes(), out
        if name == "report":
            page = Path("out.html").read_text()
            return None if "no map" in err else (page.count("<img"), "yew" in page, "ash" in page)
        return Path("out.csv").read_text() if name == "export" else out

    return read


def on_stage(monkeypatch, stage, act):
    def report(_, event):
        if (event.stage, event.state) == (stage, "started") and acts:
            acts.pop()()

    acts = [act]
    monkeypatch.setattr(Stages, "report", report)


def swap_rows(table):
    table.iloc[[*range(148), 149, 148]].to_csv("data.csv", index=False)


def edit_a_cell(table):
    table.assign(b=table["b"].mask(table.index == 70, 3.25)).to_csv("data.csv", index=False)


def swap_ids(table):
    table.assign(id=table["id"].to_numpy()[::-1]).to_csv("data.csv", index=False)


def swap_rows_and_keep_the_time(table):
    before = os.stat("data.csv")
    swap_rows(table)
    os.utime("data.csv", ns=(before.st_atime_ns, before.st_mtime_ns))


def delete(_):
    os.remove("data.csv")


@pytest.mark.parametrize("change", [swap_rows, edit_a_cell, swap_ids, swap_rows_and_keep_the_time, delete])
def test_data_that_changed_after_the_fit_is_refused(table, change, answer, refused):
    exported = answer("export")
    change(table)
    for name in NEED_DATA:
        assert "data.csv" in refused(*READERS[name])
    assert answer("export") == exported


def test_a_refit_mends_a_run_whose_data_changed_with_its_time_kept(table, command, answer):
    swap_rows_and_keep_the_time(table)
    assert command(*FIT).code == 0
    assert json.loads(answer("evaluate"))["error"] == 0
    assert pd.read_csv("data.csv")["id"].tolist() == Run("run").predictions.read("id", 0, 150).tolist()


@pytest.mark.parametrize("small", [True, False])
def test_the_same_data_touched_resaved_or_moved_still_works(table, small, answer, tmp_path, monkeypatch):
    monkeypatch.setattr("ecb_dask.workflow.same_data.SMALL_VALUES", 10**6 * small)
    before = list(map(answer, NEED_DATA))
    assert None not in before
    table.assign(note="checked").to_csv("data.csv", index=False, float_format="%.3f")
    assert list(map(answer, NEED_DATA)) == before
    os.chdir(shutil.move(tmp_path / "project", tmp_path / "elsewhere"))
    assert list(map(answer, NEED_DATA)) == before

    os.rename("data.csv", "alone.csv")
    summary = Path("run/summary.json")
    summary.write_text(summary.read_text().replace("project/data.csv", "elsewhere/alone.csv"))
    assert list(map(answer, NEED_DATA)) == before


@pytest.mark.parametrize("stage", ["sample", "rounds", "predict"])
@pytest.mark.parametrize("change", [edit_a_cell, swap_ids, delete])
def test_data_that_changes_during_a_fit_is_not_published(table, stage, change, answer, refused, monkeypatch):
    exported = answer("export")
    on_stage(monkeypatch, stage, lambda: change(table))
    assert "data.csv changed during the fit" in refused(*FIT, "renamed.csv")
    assert answer("export") == exported
    assert not list(Path("run").glob("unfinished/*/zarr.json"))


def test_data_that_changes_during_a_fit_with_its_time_kept_is_noticed(table, refused, monkeypatch):
    def report(_, event):
        if event.stage == "predict":
            swap_rows_and_keep_the_time(table)

    monkeypatch.setattr(Stages, "report", report)
    assert "changed during the fit" in refused(*FIT, "renamed.csv")


def test_data_that_is_touched_during_a_fit_is_published(command, answer, monkeypatch):
    on_stage(monkeypatch, "rounds", lambda: os.utime("data.csv", (1, 1)))
    assert command(*FIT, "renamed.csv").code == 0
    assert "yew" in answer("export")
    assert answer("suggest")


def test_data_that_changes_during_a_prediction_is_not_published(table, refused, monkeypatch):
    on_stage(monkeypatch, "predict", lambda: edit_a_cell(table))
    assert "data.csv changed" in refused(*READERS["predict"])
    assert not Path("out.zarr").exists()
    assert main(READERS["predict"]) == 0


def test_an_output_inside_the_data_s_store_is_no_change_of_the_data(blobs, command):
    shutil.copytree(blobs.data, "X.zarr")
    assert command("predict", blobs.run, "X.zarr", "--out", "X.zarr/predicted", *HERE).code == 0


def test_an_open_run_never_gives_a_part_of_the_next(command):
    unread, half_read = Run("run"), Run("run")
    half_read.predictions.read("label", 0, 64)
    assert command(*FIT, "renamed.csv").code == 0
    for part in ("model", "predictions"):
        with pytest.raises(InputError, match="refitted while"):
            getattr(unread, part)
    with pytest.raises(InputError, match="replaced while"):
        half_read.predictions.read("label", 64, 128)


@pytest.mark.parametrize("part", ["model.zarr", "predictions.zarr", "predictions.zarr/label/c"])
def test_a_part_of_another_run_is_refused(part, command, answer):
    assert command(*FIT, "renamed.csv", "--out", "other").code == 0
    shutil.copytree(f"other/{part}", f"run/{part}", dirs_exist_ok=True)
    assert answer("evaluate") is None


def files_of_the_result():
    files = sorted(path for path in Path("run").rglob("*") if path.is_file())
    return [file for file in files if file.parts[1] not in ("checkpoints", ".ecb-run", "record.journal")]


def damage(file, how, rng):
    content = bytearray(file.read_bytes())
    if how == "remove":
        return file.unlink()
    if how == "truncate":
        return file.write_bytes(content[: rng.integers(len(content))])
    # JSON is hit in a letter or digit, where it is most likely to stay JSON.
    places = [i for i, byte in enumerate(content) if file.suffix != ".json" or chr(byte).isalnum()]
    if file.suffix == ".json":  # A float's last digits may be two spellings of one value, which is no damage.
        spare = {i for found in re.finditer(rb"\.\d{14}(\d+)", content) for i in range(*found.span(1))}
        places = [i for i in places if i not in spare]
    content[rng.choice(places)] ^= 1
    return file.write_bytes(content)


def opens_whole():
    try:
        run = Run("run")
        return bool(run.predictions and run.model and run.dataset())
    except InputError:
        return False


@pytest.mark.slow
@pytest.mark.parametrize("how", ["remove", "truncate", "flip"])
def test_no_damage_to_a_result_goes_unnoticed(how):
    rng = np.random.default_rng(0)
    assert opens_whole()
    for file in files_of_the_result():
        content = file.read_bytes()
        for _ in range(12 if (how, file.suffix) == ("flip", ".json") else 1):
            damage(file, how, rng)
            assert not opens_whole(), (file, file.read_bytes())
            file.write_bytes(content)


@pytest.mark.slow
@pytest.mark.parametrize("checked_at_once", [0, 2**26])
def test_with_any_file_damaged_a_command_refuses_or_is_right_and_a_refit_mends_it(
    checked_at_once, answer, command, monkeypatch
):
    monkeypatch.setattr("ecb_dask.io.results.checksums.CHECKED_AT_ONCE", checked_at_once)
    right, rng = {name: answer(name) for name in READERS}, np.random.default_rng(checked_at_once)
    for trial in range(9):
        files = sorted(Path("run").glob("checkpoints/*")) if trial % 4 == 3 else files_of_the_result()
        damage(file := files[rng.integers(len(files))], ["remove", "truncate", "flip"][trial % 3], rng)
        for name in list(READERS)[: 5 if trial < 1 else 4]:  # a report takes long
            assert answer(name) in (None, right[name]), (file, name)
        assert command(*FIT).code == 0, file
        assert [answer("export"), answer("evaluate")] == [right["export"], right["evaluate"]], file


class Refit:
    """Replaces the result as a fit does, a few renames at a time, between a reader's looks at the run."""

    def __init__(self, result, moments):
        self.moments, self.looks, self.lock = sorted(moments), 0, threading.Lock()
        self.may_rename, self.stands = threading.Semaphore(0), threading.Semaphore(0)
        self.thread = threading.Thread(target=self._publish, args=[result])

    def install(self, patch):
        def looking(function, place):
            def look(first, second, *more, **options):
                if "/run/" in f"{place(first, second)}/" and threading.current_thread() is not self.thread:
                    self._look()
                return function(first, second, *more, **options)

            return look

        def waiting(move):
            def rename(source, target):
                if threading.current_thread() is self.thread:
                    self.stands.release()
                    self.may_rename.acquire()
                return move(source, target)

            return rename

        for name in ("exists", "cat_file"):
            patch.setattr(
                LocalFileSystem, name, looking(getattr(LocalFileSystem, name), lambda _, path: path)
            )
        patch.setattr(LocalStore, "get", looking(LocalStore.get, lambda store, _: store.root))
        for name in ("rename", "replace"):
            patch.setattr(Path, name, waiting(getattr(Path, name)))
        self.thread.start()
        self.stands.acquire()

    def finish(self):
        self.may_rename.release(RENAMES)
        self.thread.join()

    def _look(self):
        with self.lock:
            while self.moments and self.moments[0] <= self.looks:
                self.moments.pop(0)
                self.may_rename.release()
                self.stands.acquire()
            self.looks += 1

    def _publish(self, result):
        folder = RunFolder(os.path.abspath("run"))
        with folder.claim("key"):
            shutil.copytree(result, "run/unfinished", ignore=shutil.ignore_patterns("checkpoints", ".*"))
            folder.publish()
        self.stands.release(RENAMES)


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
def test_a_reader_at_random_moments_of_refits(name, answer, command, monkeypatch):
    right = []
    for version, words in enumerate([FIT, [*FIT, "renamed.csv"]]):
        assert command(*words).code == 0
        shutil.copytree("run", f"version-{version}")
        right.append(answer(name))
    assert None not in right

    def read_during(refit):
        with monkeypatch.context() as patch:
            refit.install(patch)
            try:
                return answer(name)
            finally:
                refit.finish()

    read_during(undisturbed := Refit("version-1", []))
    rng, refusals = np.random.default_rng(0), 0
    for trial in range(4 if name == "report" else 24):
        # The renames fall all at once, or spread over the rest of the reading.
        first = rng.integers(undisturbed.looks)
        moments = rng.integers(first, undisturbed.looks if trial % 4 < 2 else first + 1, RENAMES)
        found = read_during(Refit(f"version-{trial % 2}", moments))
        assert found in (None, *right), moments
        refusals += found is None
    assert refusals
