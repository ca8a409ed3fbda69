import queue
import threading

from ecb_dask.errors import InputError
from ecb_dask.labelling.maps.background import Background


def finish():
    for thread in threading.enumerate():
        if thread.name == "ecb-map":
            thread.join()


def test_a_job_never_waits_and_skips_what_was_overtaken():
    gate, worked = queue.Queue(), []
    job = Background(threading.Event()).job("Adding", lambda n: worked.append(n) or n + gate.get())
    assert [job.latest(n) for n in (1, 2, 3)] == [None] * 3
    gate.put(10), finish()
    assert (job.latest(3), job.exact(3)) == (11, None)
    gate.put(10), finish()
    assert (job.exact(3), worked) == (13, [1, 3])


def test_a_failure_is_told_once_and_goes_with_the_next_success():
    def read(name):
        if name == "gone":
            raise InputError("it is gone")

    background = Background(threading.Event())
    job = background.job("Reading", read)
    job.latest("gone"), finish(), job.latest("gone")
    assert (background.failure, background.doing) == ("Reading failed: it is gone", "")
    job.latest("there"), finish()
    assert background.failure == ""
