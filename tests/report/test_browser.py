import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import make_moons

from ecb_dask import ECBClassifier

pytestmark = pytest.mark.slow

# The dashboard draws on canvases, so its words are read from the data behind them.
COLLECT_NAMES = """() => {
    window.shown = new Set();
    const names = () => [...Bokeh.documents[0].all_models].flatMap(model => [...(model.data?.name ?? [])]);
    setInterval(() => names().forEach(name => shown.add(name)), 200);
}"""


def test_the_report_needs_nothing_else_and_runs_nothing(reported, tab):
    tab.page.goto(reported.page.as_uri())
    assert reported.names[0] in tab.page.inner_text("#suspects")
    assert tab.page.inner_text("h1") == "Labels for <u>.csv"
    assert tab.page.locator("script").count() == 0
    widths = tab.page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 6
    assert min(widths) > 0
    assert tab.faults == []
    assert [url for url in tab.requests if not url.startswith("data:")] == [reported.page.as_uri()]
    tab.page.set_viewport_size({"width": 400, "height": 800})
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_dashboard_reads_like_the_method(client, tab):
    home = client.dashboard_link.removesuffix("status")
    tab.page.set_default_timeout(120_000)
    tab.page.goto(f"{home}tasks")
    tab.page.wait_for_selector("canvas")
    tab.page.evaluate(COLLECT_NAMES)
    X, truth = make_moons(1500, noise=0.05, random_state=0)
    y = np.where(np.arange(len(X)) < 20, truth, -1)
    # With the thesis's structure the rounds never stop early, so scores are sure to be updated.
    model = ECBClassifier(structure="lsc", n_landmarks=100, n_estimators=3, random_state=0)
    model.fit(da.from_array(X), y).transduction_.compute()

    # Dask fuses a lazy result's tasks, and joins their names.
    tab.page.wait_for_function("[...shown].some(name => name.includes('predict'))", polling=200)
    shown = set(tab.page.evaluate("[...shown]"))
    assert shown >= {"landmarks", "neighbours", "train-rbfn", "update-scores"}
    spans = client.run_on_scheduler(
        lambda dask_scheduler: list(dask_scheduler.extensions["spans"].spans_search_by_name)
    )
    assert {name[0] for name in spans} >= {"sample", "landmarks", "neighbours", "evidence", "rounds"}
    tab.page.goto(client.dashboard_link)
    tab.page.wait_for_selector("canvas")
    assert tab.faults == []
    assert [url for url in tab.requests if not url.startswith((home, "data:", "blob:"))] == []
