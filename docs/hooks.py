"""An MkDocs hook that lists every public name in the API reference."""

import re
from importlib import import_module


def on_page_markdown(markdown, **_):
    return re.sub(r"<!-- public names of ([\w.]+) -->", lambda match: public_names(match[1]), markdown)


def public_names(package):
    """They load on first use, so reading the source alone does not find them."""
    module = import_module(package)
    return "\n\n".join(f"::: {getattr(module, name).__module__}.{name}" for name in module.__all__)
