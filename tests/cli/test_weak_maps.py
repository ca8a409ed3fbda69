import json

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import from_origin


def write(path, bands, **options):
    shape = {"count": len(bands), "height": 30, "width": 30, "dtype": bands.dtype}
    place = {"crs": "EPSG:4326", "transform": from_origin(10, 50, 0.01, 0.01)}
    with rasterio.open(path, "w", driver="GTiff", **shape, **place, **options) as raster:
        raster.write(bands)


def test_a_raster_and_a_layer_are_sources_in_legends_of_their_own(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, is_east = np.random.default_rng(0), np.tile(np.arange(30) >= 15, (30, 1))
    write("scene.tif", np.float32(3 * is_east + rng.normal(size=(3, 30, 30))))
    old = np.where(np.arange(30)[:, None] < 3, 0, np.where(np.roll(is_east, 1, axis=1), 311, 512))
    write("old.tif", np.uint16(old[None]), nodata=0)
    ring = [[10, 50], [10.1, 50], [10.1, 49.7], [10, 49.7], [10, 50]]
    lake = {"type": "Feature", "properties": {"kind": "water"}}
    lake["geometry"] = {"type": "Polygon", "coordinates": [ring]}
    (tmp_path / "lakes.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [lake]}))
    truth = np.where(is_east, "wood", "water").ravel()
    lines = [f"{row},{truth[row]}\n" for row in rng.choice(900, 30, replace=False)]
    (tmp_path / "labels.csv").write_text("row,label\n" + "".join(lines))

    inputs = ["scene.tif", "--labels", "labels.csv", "--weak", "old.tif", "lakes.geojson:kind"]
    code, _, err = command("fit", *inputs, "--out", "run", "--set", "n_landmarks=30", "--quiet")
    assert code == 0, err
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["classes"] == ["water", "wood"]
    np.testing.assert_allclose([own["coverage"] for own in summary["sources"]], [0.9, 1 / 3])
    np.testing.assert_allclose(
        [own["estimated_accuracy"] for own in summary["sources"]], [28 / 30, 1], atol=0.05
    )

    assert command("export", "run", "--issues", "--out", "issues.parquet").code == 0
    issues = pd.read_parquet("issues.parquet")
    assert (issues["row"][:40] % 15 == 0).all()
    assert command("predict", "run", "scene.tif", "--weak", "old.tif", "--out", "map.tif").code == 0
