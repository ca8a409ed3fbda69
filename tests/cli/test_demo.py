import re

import pytest


@pytest.mark.slow
def test_the_demo_beats_the_labels_alone_and_leaves_a_run(command, refused, tmp_path):
    code, out, _ = command("demo", "--out", tmp_path)
    ours, supervised = map(float, re.search(r"ECB +([\d.]+)%\n +SVM.* ([\d.]+)%", out).groups())
    assert code == 0
    assert ours < supervised
    assert "Scored 1,747 rows" in command("evaluate", tmp_path / "run", "--truth", tmp_path / "truth.npy").out
    assert "not empty" in refused("demo", "--out", tmp_path)
