"""A message about a missing library names an extra that brings it."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from ecb_dask.errors import InputError
from ecb_dask.io.locations import require

REPOSITORY = Path(__file__).parents[1]
EXTRAS = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
BROUGHT_BY = {
    "rasterio": "rioxarray",
    "pyproj": "rioxarray",
}
BROUGHT_BY |= dict.fromkeys(["huggingface_hub", "torch", "transformers"], "sentence-transformers")


def requirements(extra):
    for line in EXTRAS[extra]:
        if own := re.match(r"ecb-dask\[(.*)\]", line):
            yield from (name for inner in own[1].split(",") for name in requirements(inner))
        else:
            yield re.match(r"[\w-]+", line)[0]


def test_each_optional_library_is_in_the_extra_that_its_message_names(monkeypatch):
    source = "".join(file.read_text() for file in (REPOSITORY / "ecb_dask").rglob("*.py"))
    calls = set(re.findall(r'\brequire\("(\w+)[\w.]*"(?:, "(\w+)")?\)', source))
    assert len(calls) > 10
    distributions = packages_distributions()
    for module, extra in calls:
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(InputError, match=rf'{module} is needed.*pip install "ecb-dask\[') as refusal:
            require(module, extra or None)
        (named,) = re.findall(r"\[(\w+)\]", str(refusal.value))
        package = BROUGHT_BY.get(module) or distributions.get(module, [module])[0].lower().replace("_", "-")
        assert package in set(requirements(named)), module
