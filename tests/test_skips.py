import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

def test_skips():
    pytest.skip("no such tool")

@pytest.mark.xfail
def test_is_known_to_fail():
    assert False
"""


@pytest.mark.parametrize(
    ("ci", "closing"), [("", "2 skipped, 1 xfailed"), ("true", "1 failed, 1 xfailed, 1 error")]
)
def test_a_skip_fails_in_ci_only(ci, closing, tmp_path, monkeypatch):
    (tmp_path / "conftest.py").write_text((Path(__file__).parents[1] / "conftest.py").read_text())
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_whole_file.py").write_text("import pytest; pytest.importorskip('no_such_package')")
    monkeypatch.setenv("CI", ci)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--continue-on-collection-errors"]
    assert closing in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
