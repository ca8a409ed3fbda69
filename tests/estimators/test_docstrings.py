import doctest
from importlib import import_module

import ecb_dask


def test_the_examples_in_the_public_docstrings_hold():
    results = [
        doctest.testmod(import_module(getattr(ecb_dask, name).__module__)) for name in ecb_dask.__all__
    ]
    assert sum(result.attempted for result in results) > 0
    assert not any(result.failed for result in results)
