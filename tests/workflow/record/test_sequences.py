"""Random sequences of what people do to a run. After each, every label is on its own row, and none is lost.

The learning takes nearly all of a step's time and has no part in this, so most sequences run with a stand-in
that writes down which row got which label. A few run the real fit and export. For a long run:

    ECB_SEQUENCES=1000 pytest tests/workflow/record/test_sequences.py -k stand_in
"""

import io
import os
import shutil
import sys
import tempfile
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ecb_dask.blocks import Executor
from ecb_dask.cli import main
from ecb_dask.labelling.project import Project
from ecb_dask.workflow.folder import RECORD, RunFolder
from ecb_dask.workflow.job import InputFlags
from ecb_dask.workflow.record.follow import identify_new_rows
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.summary import summary_checksum
from ecb_dask.workflow.update import current_run

QUICK = ["--set", "structure=lsc", "--set", "n_estimators=0", "--set", "n_landmarks=8", "--quiet"]
VALUES = np.random.default_rng(0).normal(size=(200, 2)).round(3)  # of each thing that may become a row
FIXED = {0: "first", 1: "second"}  # Nothing touches these, so a fit always has two classes.
things = st.integers(2, 11)  # so few that the steps often meet on one
classes = st.integers(0, 2)
kills = st.none() | st.integers(0, 5)


class Killed(BaseException):
    pass


class Work(RuleBasedStateMachine):
    """`expected` is the last thing that the person said of each thing, and `order` the data's rows."""

    is_real = False

    @initialize(has_ids=st.booleans(), starts_on_page=st.booleans())
    def begin(self, has_ids, starts_on_page):
        self.home, self.names = Path(tempfile.mkdtemp()), count()
        self.has_ids, self.order, self.run = has_ids, list(range(24)), self.home / "run"
        self.classes, self.files, self.expected = ["ash", "birch", "cedar"], {}, dict(FIXED)
        self.data = self.home / ("data.parquet" if has_ids else "data.npy")
        self.write_data()
        if starts_on_page:
            with self.page() as sheet:
                sheet.update(FIXED)
        else:
            assert self.fit([self.new_file(FIXED, by_id=False)]) == 0

    def teardown(self):
        if hasattr(self, "home"):
            try:
                self.export()
            finally:
                shutil.rmtree(self.home)

    @rule(labels=st.dictionaries(things, st.none() | classes, min_size=1), by_id=st.booleans(), kill=kills)
    def give_a_file(self, labels, by_id, kill):
        """None takes a label back."""
        labels = {thing: None if code is None else self.classes[code] for thing, code in labels.items()}
        self.new_file(labels, by_id)
        with self.killed_at(kill) as ended:
            assert self.fit(self.files) == 0
        if ended.was_killed:
            assert self.exported() in (self.expected, self.after(labels))
            assert self.fit(self.files) == 0
        self.expected = self.after(labels)

    @precondition(lambda self: self.files)
    @rule(n_files=st.integers(1, 3))
    def repeat_an_earlier_fit(self, n_files):
        assert self.fit(list(self.files)[:n_files]) == 0

    @precondition(lambda self: len(self.files) > 1)
    @rule(code=classes)
    def correct_the_last_file(self, code):
        file, (_, lines) = next(reversed(self.files.items()))
        thing, (key, before) = next(iter(lines.items()))
        if before != self.classes[code]:
            lines[thing] = key, self.classes[code]
            self.write_file(file)
            if self.fit(self.files, may_refuse="read two ways") == 0:
                self.expected[thing] = self.classes[code]
            else:
                lines[thing] = key, before
                self.write_file(file)

    @rule(thing=things, code=classes, undo=st.booleans(), kill=kills)
    def label_on_the_page(self, thing, code, undo, kill):
        row, labels = self.order.index(thing), {thing: self.classes[code]}
        with self.killed_at(kill) as ended, self.page() as sheet:
            before = sheet.page_answer(row)
            sheet.update({row: labels[thing]})
            if undo:
                sheet.update({row: before})
        if ended.was_killed:
            with (self.run / RECORD).open("ab") as journal:
                journal.write(b'0badf00d {"time":1,"events":[["lab')
            found = self.exported()
            assert found in (self.expected, self.after(labels))
            self.expected = found
        elif not undo:
            self.expected = self.after(labels)

    @rule(thing=things, code=st.none() | classes, then_sort=st.booleans())
    def edit_the_run_s_table(self, thing, code, then_sort):
        """None deletes the line."""
        with self.page():
            row, table = self.order.index(thing), pd.read_csv(self.run / "labels.csv")
        if thing in self.expected:
            name = None if code is None else self.classes[code]
            table.loc[table["row"] == row, "label"] = name
            table.dropna().to_csv(self.run / "labels.csv", index=False)
            self.expected = self.after({thing: name})
            if then_sort:
                self.sort(thing)
            self.export()

    @rule(code=classes, into=st.none() | classes)
    def rename_or_merge(self, code, into):
        old, new = self.classes[code], f"name{next(self.names)}" if into is None else self.classes[into]
        if old in self.expected.values():
            assert self.ecb("labels", self.run, "--rename", old, new) == 0
            self.classes = [new if name == old else name for name in self.classes]
            self.expected = {thing: new if name == old else name for thing, name in self.expected.items()}

    @rule(number=st.integers(0, 99))
    def sort(self, number):
        self.order = np.random.default_rng(number).permutation(self.order).tolist()
        self.write_data()

    @rule(at_the_start=st.booleans())
    def append(self, at_the_start):
        new = [len(self.order), len(self.order) + 1]
        self.order = new + self.order if at_the_start else self.order + new
        self.write_data()

    @rule(with_times=st.booleans())
    def copy_the_run(self, with_times):
        copy = shutil.copy2 if with_times else shutil.copy
        self.run = shutil.copytree(self.run, self.home / f"run{next(self.names)}", copy_function=copy)

    @rule()
    def export(self):
        assert self.exported() == self.expected

    def exported(self):
        """Each thing that the result has a given label for, and that label."""
        if self.is_real:
            assert self.ecb("export", self.run, "--out", self.home / "out.csv") == 0
            rows, table = Run(self.run).model.labels_.rows, pd.read_csv(self.home / "out.csv")
            lines = table.iloc[rows][["id" if self.has_ids else "row", "label"]].to_numpy()
        else:
            run, _ = current_run(str(self.run), lambda _: nullcontext(Executor()), lambda _: None)
            lines = run.summary["lines"]
        return {int(key[1:]) if self.has_ids else self.order[key]: name for key, name in lines}

    def after(self, labels):
        return {thing: name for thing, name in (self.expected | labels).items() if name is not None}

    def write_data(self):
        if self.has_ids:
            (a, b), ids = VALUES[self.order].T, [f"t{thing}" for thing in self.order]
            pq.write_table(pa.table({"a": a, "b": b, "id": ids}), self.data)
        else:
            np.save(self.data, VALUES[self.order])

    def new_file(self, labels, by_id):
        file, by_id = self.home / f"labels{next(self.names)}.csv", by_id and self.has_ids
        keys = {thing: f"t{thing}" if by_id else self.order.index(thing) for thing in labels}
        self.files[file] = "id" if by_id else "row", {own: (keys[own], labels[own]) for own in labels}
        self.write_file(file)
        return file

    def write_file(self, file):
        column, lines = self.files[file]
        file.write_text(
            f"{column},label\n" + "".join(f"{key},{name or -1}\n" for key, name in lines.values())
        )

    def fit(self, files, may_refuse=None):
        words = self.data, "--labels", *files, "--out", self.run, "--workers", 0
        return self.ecb("fit", *words, *QUICK, may_refuse=may_refuse)

    def ecb(self, *words, may_refuse=None):
        with redirect_stdout(io.StringIO()), redirect_stderr(said := io.StringIO()):
            code = main(list(map(str, words)))
        assert code == 0 or (may_refuse or "\0") in said.getvalue(), said.getvalue()
        return code

    @contextmanager
    def page(self):
        folder = RunFolder(str(self.run))
        with folder.claim(""):
            yield Project(folder, InputFlags(str(self.data), ())).sheet

    @contextmanager
    def killed_at(self, last):
        """The process dies just after its `last` write has reached the disk."""

        def dying(write):
            def step(*arguments):
                write(*arguments)
                if (
                    ".zarr" not in str(arguments)
                    and "checkpoints" not in str(arguments)
                    and next(steps) == last
                ):
                    raise Killed

            return step

        steps, ended = count(), type("Ended", (), {"was_killed": False})
        with pytest.MonkeyPatch.context() as patch:
            for name in ("fsync", "replace", "rename"):
                patch.setattr(os, name, dying(getattr(os, name)))
            try:
                yield ended
            except Killed:
                ended.was_killed = True


def stand_in(job, folder, checkpoints, stages):
    """A result that says which row, or id, has which label."""
    identify_new_rows(job.record, job.dataset, stages.executor)
    labels, ids = job.labels, job.dataset.ids
    keys = labels.rows if ids is None else ids.read(0, ids.n_rows)[labels.rows]
    lines = list(zip(keys.tolist(), labels.classes[labels.codes].tolist(), strict=True))
    inputs = {"data": job.dataset.path, "id": job.dataset.id, "listing": job.listing.digest}
    summary = {"format_version": 1, "key": job.key, "record": job.state, "inputs": inputs, "lines": lines}
    return summary | {"checksum": summary_checksum(summary)}


def run_sequences(n, steps):
    chosen = settings(
        max_examples=n,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # Shrinking would take many minutes, and the sequences are short.
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(int(os.environ.get("ECB_SEED", 0)))(Work), settings=chosen)


def test_with_a_stand_in_for_the_learning(monkeypatch):
    monkeypatch.setattr("ecb_dask.workflow.fit._draft_result", stand_in)
    monkeypatch.setattr("ecb_dask.blocks.executor.CPU_COUNT", 1)
    commands = sys.modules["ecb_dask.cli.main"]
    monkeypatch.setattr(commands, "_parser", cache(commands._parser))
    monkeypatch.setattr("ecb_dask.cli.text.summary_text", lambda *_: "")
    run_sequences(int(os.environ.get("ECB_SEQUENCES", 20)), 12)


@pytest.mark.slow
def test_with_the_real_fit_and_export(monkeypatch):
    monkeypatch.setattr(Work, "is_real", True)
    run_sequences(int(os.environ.get("ECB_SEQUENCES", 3)), 8)
