import base64
import html
import io
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.image import imread

from ecb_dask.blocks import Executor
from ecb_dask.plot.maps import UNREACHED, draw_map
from ecb_dask.plot.style import class_colours
from ecb_dask.report.findings import gather
from ecb_dask.review.held_out import confusion_counts
from ecb_dask.workflow.run import Run


def table(page, name):
    body = re.search(f'<table id="{name}">(.*?)</table>', page, re.DOTALL)[1]
    head, *lines = (re.findall("<t[hd]>(.*?)</t[hd]>", line) for line in re.findall("<tr>(.*?)</tr>", body))
    return [dict(zip(head, map(html.unescape, line), strict=True)) for line in lines]


def figures(page):
    return [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall('base64,([^"]+)', page)]


def test_the_verdict_comes_first_with_the_summary_s_figures(reported):
    summary = json.loads((reported.page.parent / "summary.json").read_text())
    verdict = re.search("<section(.*?)</section>", reported.page.read_text("utf-8"), re.DOTALL)[1]
    low, high = summary["error_interval"]
    assert f"An estimated {summary['estimated_error']:.1%} of the answers" in verdict
    assert f"{low:.1%} to {high:.1%}" in verdict
    assert f"labels alone</span><b>{summary['supervised_error']:.1%}" in verdict
    assert "No label reaches 1 region" in verdict
    assert "--audit" in verdict
    assert verdict.index("What to do") < verdict.index("Estimated share wrong")


def test_the_matrix_and_the_text_count_the_same_mistakes_with_a_line_a_group(reported, tmp_path):
    """Class a has one group that lies among b, and c a single label, which cannot be tested."""
    X = np.repeat([0.0, 9.0, 30.0], [60, 60, 5])[:, None] + np.random.default_rng(0).normal(size=(125, 2))
    np.save(tmp_path / "X.npy", X)
    lines = [f"{row},{'ab'[row // 60]},{row}" for row in range(0, 120, 4)] + ["120,c,far"]
    lines += [f"{row},a,slip" for row in (61, 62, 63)]
    (tmp_path / "labels.csv").write_text("\n".join(["row,label,group", *lines]))
    run = tmp_path / "run"
    assert reported.ecb("fit", tmp_path / "X.npy", "--labels", tmp_path / "labels.csv", "--out", run) == 0
    assert reported.ecb("report", run) == 0
    page, counts = (
        (run / "report.html").read_text("utf-8"),
        confusion_counts(Run(run).model.model_.assessment),
    )
    assert (
        re.findall(r"(\d+) of (\d+)(?: labels)?\s+were taken", page)
        == [(str(counts.sum() - counts.trace()), "33")] * 2
    )
    first, *others = table(page, "suspects")
    assert (first["row"] in ("61", "62", "63"), first["doubted in its group"]) == (True, "3")
    assert {"61", "62", "63", "120"}.isdisjoint(line["row"] for line in others)
    assert "forest" not in {text.text for figure in figures(page) for text in figure.iterfind(".//{*}text")}


def test_the_map_has_the_exported_answers_and_is_grey_only_in_a_region(reported):
    run = Run(reported.page.parent)
    found = gather(run, run.dataset(), Executor(), {})
    np.testing.assert_array_equal(
        found.sample.proba, run.predictions.read("proba", 0, 900)[found.sample.rows]
    )
    for regions, n_grey in (found.regions, len(found.regions[0].members)), ([], 0):
        ax = draw_map(Figure().subplots(), found.sample, run.model.model_.space, run.model.labels_, regions)
        assert np.isclose(ax.collections[0].get_facecolors()[:, :3], UNREACHED).all(axis=1).sum() == n_grey


def test_the_far_blob_is_named(reported):
    [region] = table(reported.page.read_text("utf-8"), "regions")
    assert region["rows"] == "100 (11.1%)"
    assert reported.truth[int(region["typical row"])] == len(reported.names)
    assert region["typical id"] == f"<i>{region['typical row']}"


def test_the_wrong_label_is_the_first_suspect(reported):
    first = table(reported.page.read_text("utf-8"), "suspects")[0]
    assert (first["row"], first["id"]) == (str(reported.wrong), f"<i>{reported.wrong}")
    assert [first["looks like"], first["given"]] == reported.names[:2]


def test_a_class_of_one_group_that_no_other_row_gets_is_warned_of(reported, tmp_path):
    X = np.repeat([0.0, 9.0, 30.0], [40, 40, 2])[:, None] + np.random.default_rng(0).normal(size=(82, 2))
    np.save(tmp_path / "X.npy", X)
    lines = [f"{row},{'ab'[row // 40]},{row}" for row in range(0, 80, 8)] + ["80,c,far", "81,c,far"]
    (tmp_path / "labels.csv").write_text("\n".join(["row,label,group", *lines]))
    run = tmp_path / "run"
    assert reported.ecb("fit", tmp_path / "X.npy", "--labels", tmp_path / "labels.csv", "--out", run) == 0
    assert reported.ecb("report", run) == 0
    page = html.unescape((run / "report.html").read_text("utf-8"))
    assert "1 of the classes has only one label or group" in page
    assert "No unlabelled row was given 'c'." in page


def test_names_stay_text_in_the_page_and_its_figures(reported):
    page = reported.page.read_text("utf-8")
    assert not re.search("<script|<u>|<i>", page)
    assert str(reported.folder) not in page
    data_map, sizes, confusion, *_ = figures(page)
    for figure in data_map, sizes, confusion:
        assert {text.text for text in figure.iterfind(".//{*}text")} >= set(reported.names)


def test_only_a_report_is_replaced(reported, tmp_path, capsys):
    for taken in reported.folder / "labels.csv", tmp_path:
        assert reported.ecb("report", reported.page.parent, "--out", taken) == 2
        assert "is not a report" in capsys.readouterr().err
    earlier = shutil.copy(reported.page, tmp_path)
    assert reported.ecb("report", reported.page.parent, "--out", earlier) == 0


def test_a_run_whose_data_is_gone_still_has_a_report(reported, tmp_path, capsys):
    run = shutil.copytree(reported.page.parent, tmp_path / "run")
    summary = json.loads((run / "summary.json").read_text())
    summary["inputs"]["data"] = str(tmp_path / "gone.csv")
    (run / "summary.json").write_text(json.dumps(summary))
    assert reported.ecb("report", run) == 0
    assert "no map" in capsys.readouterr().err
    page = (run / "report.html").read_text("utf-8")
    assert "Map of the data" not in page
    assert table(page, "suspects")[0]["row"] == str(reported.wrong)


def test_a_classic_method_claims_no_estimate(reported, tmp_path):
    assert reported.ecb(*reported.fit, tmp_path, "--method", "consistency") == 0
    assert reported.ecb("report", tmp_path) == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "The error is not known" in page
    assert "held out" not in page.lower()
    assert len(table(page, "regions")) == 1


@pytest.mark.slow
def test_a_large_cube_of_noise_is_drawn_as_an_image_in_under_5_mb(reported, tmp_path):
    """Speckle is what compresses worst. The top quarter is one class, so that the image can be checked."""
    rng, side, n_classes = np.random.default_rng(0), 1000, 30
    truth = rng.integers(n_classes, size=(side, side))
    truth[: side // 4] = 0
    bands = np.stack([truth % 6, truth // 6]) + rng.normal(0, 0.05, (2, side, side))
    cube = xr.Dataset({"bands": (("band", "y", "x"), bands.astype(np.float32))})
    cube.to_zarr(tmp_path / "cube.zarr", consolidated=False)
    rows = np.concatenate([rng.choice(np.flatnonzero(truth == code), 2) for code in range(n_classes)])
    (tmp_path / "labels.csv").write_text("row,label\n" + "".join(f"{r},{truth.flat[r]}\n" for r in rows))
    quick = "--set", "n_estimators=0", "--set", "n_landmarks=100", "--set", "pool_size=5000"
    data, labels, run = (tmp_path / name for name in ("cube.zarr", "labels.csv", "run"))
    assert reported.ecb("fit", data, "--labels", labels, "--out", run, *quick) == 0
    assert reported.ecb("report", run) == 0
    assert (run / "report.html").stat().st_size < 5e6

    source = figures((run / "report.html").read_text("utf-8"))[0].find(".//{*}image")
    data = source.get("{http://www.w3.org/1999/xlink}href").partition(",")[2]
    pixels = imread(io.BytesIO(base64.b64decode(data)))[..., :3]
    share = np.mean(np.abs(pixels - class_colours(n_classes)[0]).max(axis=2) < 0.01)
    assert share == pytest.approx(np.mean(truth == 0), abs=0.04)
