import os
import subprocess
import sys

import psutil

from ecb_dask.cluster.prefork import preforked_workers


def servers():
    alive = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in alive if "forkserver" in " ".join(child.cmdline())]


def test_the_server_ends_with_its_run_and_the_next_run_gets_another():
    for _ in range(2):
        with preforked_workers():
            assert len(servers()) == 1
        assert not servers()


def test_workers_start_although_the_temporary_folder_is_too_long_for_a_socket(tmp_path):
    (long := tmp_path / ("long" * 30)).mkdir()
    script = (
        "from ecb_dask.cluster.connection import connect\n"
        "from ecb_dask.cluster.prefork import preforked_workers\n"
        "with preforked_workers(), connect(workers=1) as client: print(client.submit(abs, -7).result())"
    )
    environment = os.environ | {"TMPDIR": str(long)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("7\n", "")
