import signal
import subprocess
import sys

from ecb_dask.cluster.signals import stop_on_signals

STUCK = """
import multiprocessing, time
from ecb_dask.cluster import signals

signals.GRACE_SECONDS = 0.2
with signals.stop_on_signals():
    multiprocessing.get_context("fork").Process(target=time.sleep, args=[60]).start()
    try:
        print(flush=True)
        time.sleep(60)
    except KeyboardInterrupt:
        time.sleep(60)
"""
STARTING = """
import signal
from ecb_dask.cluster import signals

with signals.stop_on_signals():
    with signals.stop_deferred():
        signal.raise_signal(signal.SIGTERM)
        print("started")
    print("went on")
"""


def test_a_stop_that_hangs_still_ends_the_process_and_its_children():
    with subprocess.Popen([sys.executable, "-c", STUCK], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        process.communicate(timeout=30)  # the pipe closes only when the child is gone too
    assert process.returncode == 75


def test_a_stop_waits_for_a_cluster_to_start():
    done = subprocess.run([sys.executable, "-c", STARTING], capture_output=True, text=True, timeout=30)
    assert (done.stdout, done.returncode) == ("started\n", -signal.SIGINT)


def test_the_caller_gets_its_handlers_back():
    before = signal.getsignal(signal.SIGTERM)
    with stop_on_signals():
        assert signal.getsignal(signal.SIGTERM) is not before
    assert signal.getsignal(signal.SIGTERM) is before
