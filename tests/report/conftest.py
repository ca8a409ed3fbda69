from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from ecb_dask.cli import main

NAMES = ["<script>alert(1)</script>", "<b>", "=1+1", "NA", "007", "Größe", "$5 or $6", "_猫"]


def ecb(*words):
    return main([*map(str, words), "--workers", "0"])


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    """Blobs with awkward names and 10 labels each, one of them wrong; and a far blob with no label."""
    folder = tmp_path_factory.mktemp("reported")
    centres = [[12 * (i % 4), 12 * (i // 4)] for i in range(len(NAMES))] + [[90, 90]]
    X, truth = make_blobs(900, centers=centres, random_state=0)
    ids = np.array([f"<i>{row}" for row in range(len(X))])
    pd.DataFrame({"id": ids, "a": X[:, 0], "b": X[:, 1]}).to_csv(folder / "<u>.csv", index=False)
    rows = np.concatenate([np.flatnonzero(truth == code)[:10] for code in range(len(NAMES))])
    given = np.array(NAMES)[truth[rows]]
    given[0] = NAMES[1]
    pd.DataFrame({"id": ids[rows], "label": given}).to_csv(folder / "labels.csv", index=False)
    fit = "fit", folder / "<u>.csv", "--labels", folder / "labels.csv", "--unlabelled=", "--quiet", "--out"
    assert ecb(*fit, folder / "run", "--set", "n_landmarks=90") == 0
    assert ecb("report", folder / "run") == 0
    page = folder / "run" / "report.html"
    return SimpleNamespace(
        folder=folder, page=page, fit=fit, truth=truth, wrong=rows[0], names=NAMES, ecb=ecb
    )


@pytest.fixture
def tab(chromium):
    """A page in real Chromium, with its errors, dialogs and requests."""
    page, faults, requests = chromium.new_page(), [], []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    yield SimpleNamespace(page=page, faults=faults, requests=requests)
    page.close()
