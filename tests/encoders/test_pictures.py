import numpy as np
import pytest
from PIL import ExifTags, Image

from ecb_dask.encoders.pictures import read_picture

GREY = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)


def seen(path):
    return np.asarray(read_picture(str(path)))[..., 1].tolist()


@pytest.mark.parametrize(
    "values", [GREY, GREY * np.uint16(16), GREY / np.float32(255)], ids=["8", "12", "float"]
)
def test_any_depth_gives_the_same_picture(values, tmp_path):
    Image.fromarray(values).save(tmp_path / "a.tif")
    assert seen(tmp_path / "a.tif") == GREY.tolist()


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(GREY).save(tmp_path / "a.png", exif=exif)
    assert seen(tmp_path / "a.png") == np.rot90(GREY, -1).tolist()


def test_black_ink_on_a_clear_ground_stays_visible(tmp_path):
    Image.fromarray(np.dstack([0 * GREY] * 3 + [GREY])).save(tmp_path / "a.png")
    assert seen(tmp_path / "a.png") == (255 - GREY).tolist()


def test_what_is_no_picture_gives_none(tmp_path):
    (tmp_path / "a.jpg").write_text("<html>Not found</html>")
    assert [read_picture(str(tmp_path / name)) for name in ("a.jpg", "gone.jpg", "")] == [None] * 3
