"""Every `ecb` command that the manual shows must be one that the command line takes."""

import re
import shlex
from pathlib import Path

import pytest

from ecb_dask.cli.main import _parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"```(?:ba)?sh\n(.*?)```", re.DOTALL)
COMMANDS = [
    pytest.param(line.partition(" > ")[0], id=f"{page.stem}: {line}")
    for page in PAGES
    for block in BLOCK.findall(page.read_text(encoding="utf-8"))
    for line in block.splitlines()
    if line.startswith("ecb ")
]


@pytest.fixture(scope="module")
def parser():
    return _parser()


@pytest.mark.parametrize("command", COMMANDS)
def test_its_flags_are_understood(parser, command):
    _, name, *arguments = shlex.split(command, comments=True)
    assert parser.parse_args([name, *arguments]).run.__module__ == f"ecb_dask.cli.{name}"
