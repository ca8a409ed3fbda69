import errno
import os

import pytest

from ecb_dask.errors import InputError
from ecb_dask.workflow.folder import RECORD
from ecb_dask.workflow.record.journal import Journal
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.state import PAGE


def give(record, labels):
    record.give(PAGE, labels)
    record.save()


def test_a_crash_at_any_byte_of_a_save_loses_that_save_alone(tmp_path):
    give(record := Record(str(tmp_path)), {1: "ash"})
    saved = record.journal.size
    give(record, {2: "birch", 3: "ash"})
    whole = (tmp_path / RECORD).read_bytes()
    for size in range(len(whole)):
        (tmp_path / RECORD).write_bytes(whole[:size])
        give(Record(str(tmp_path)), {4: "yew"})
        assert Record(str(tmp_path)).names() == ({1: "ash"} if size >= saved else {}) | {4: "yew"}


def test_a_damaged_or_later_record_is_refused(tmp_path, monkeypatch):
    give(Record(str(tmp_path)), {1: "ash"})
    with monkeypatch.context() as patch:
        patch.setattr("ecb_dask.workflow.record.journal.FORMAT_VERSION", 0)
        with pytest.raises(InputError, match="later version"):
            Record(str(tmp_path))
    (tmp_path / RECORD).write_bytes((tmp_path / RECORD).read_bytes().replace(b"[1]", b"[2]"))
    with pytest.raises(InputError, match="damaged"):
        Record(str(tmp_path))


def test_a_failed_save_changes_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    give(record := Record(str(tmp_path)), {1: "ash"})
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            give(record, {2: "birch"})
    assert record.names() == Record(str(tmp_path)).names() == {1: "ash"}


def test_two_writers_never_overwrite_each_other(tmp_path):
    give(Record(str(tmp_path)), {1: "ash"})
    page, evaluate, late = (Record(str(tmp_path)) for _ in range(3))
    evaluate.stage("audit", name="first", rows=[5], tags=["tag"], ids=[None], file=None)
    evaluate.save()
    give(page, {2: "birch"})
    with pytest.raises(InputError, match="meanwhile"):
        give(late, {3: "yew"})
    now = Record(str(tmp_path))
    assert (now.names(), list(now.audits)) == ({1: "ash", 2: "birch"}, ["first"])


def test_an_object_store_holds_a_journal_too(tmp_path):
    journal = Journal(url := f"memory:/{tmp_path}/journal")
    journal.append("one")
    journal.append({"two": "é\n"})
    assert list(Journal(url).read()) == ["one", {"two": "é\n"}]
