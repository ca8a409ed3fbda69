import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

PIPELINES = Path(__file__).parents[2] / "pipelines"

# The kernel sends itself the signal of Jupyter's stop button, once the fit's slow reads are under way.
INTERRUPTED_FIT = """
import os, signal, threading, time
import dask.array as da, numpy as np
from distributed import Client, Event
from ecb_dask import ECBClassifier

client = Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
values = np.random.default_rng(0).normal(size=(400, 2))
y = np.where(np.arange(400) < 20, values[:, 0] > 0, -1)

def slowly(block):
    Event("reading").set()
    time.sleep(1)
    return block

reading = Event("reading")
threading.Thread(target=lambda: reading.wait(60) and os.kill(os.getpid(), signal.SIGINT)).start()
model = ECBClassifier(n_landmarks=20, n_estimators=0)
model.fit(da.from_array(values, chunks=(2, 2)).map_blocks(slowly, meta=values[:0]), y)
"""
AFTERWARDS = """
for _ in range(100):
    if not (left := client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))):
        break
    time.sleep(0.1)
print(left, model.fit(da.from_array(values), y).transduction_.compute().shape)
client.close()
"""


def execute(notebook, folder, **options):
    NotebookClient(notebook, timeout=240, resources={"metadata": {"path": folder}}, **options).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def shown(outputs, kind):
    return [output.data[kind] for output in outputs if kind in output.get("data", {})]


def printed(outputs):
    return "".join(output.text for output in outputs if output.get("name") == "stdout")


def test_notebooks_are_kept_without_outputs():
    notebooks = [nbformat.read(path, 4) for path in PIPELINES.glob("*.ipynb")]
    assert len(notebooks) >= 2
    assert not any(cell.get("outputs") for notebook in notebooks for cell in notebook.cells)


@pytest.mark.slow
def test_the_first_fit_shows_progress_the_dashboard_and_the_model(tmp_path):
    outputs = execute(nbformat.read(PIPELINES / "first_fit.ipynb", 4), tmp_path)
    progress, view = shown(outputs, "text/html")
    assert re.search(r'href="http://127\.0\.0\.1:\d+/status"', progress)
    assert re.search(r"landmarks.*neighbours.*rounds.*round \d", progress)
    assert "estimated error" in view
    assert len(shown(outputs, "image/png")) == 2
    assert float(re.search(r"true error ([\d.]+)%", printed(outputs))[1]) < 10


@pytest.mark.slow
def test_the_loop_finds_the_missing_class_and_lowers_the_error(tmp_path):
    outputs = execute(nbformat.read(PIPELINES / "labelling_loop.ipynb", 4), tmp_path)
    errors = list(map(float, re.findall(r"true error ([\d.]+)%", printed(outputs))))
    assert errors[-1] < errors[0] / 2
    assert "[0 1 2 3 4 5 6 7 8 9]" in printed(outputs)
    assert len(shown(outputs, "text/html")) == 1, "verbose=False shows no progress"


@pytest.mark.slow
def test_an_interrupt_cancels_the_tasks_and_leaves_the_cluster_usable(tmp_path):
    cells = [nbformat.v4.new_code_cell(source) for source in (INTERRUPTED_FIT, AFTERWARDS)]
    outputs = execute(nbformat.v4.new_notebook(cells=cells), tmp_path, allow_errors=True)
    assert [output.ename for output in outputs if output.output_type == "error"] == ["KeyboardInterrupt"]
    assert "stopped" in shown(outputs, "text/html")[0]
    assert printed(outputs) == "0 (400,)\n"
