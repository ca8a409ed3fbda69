"""MkDocs hooks: the navigation lists every page, and the API reference every public name."""

import re
from importlib import import_module
from pathlib import Path

SECTIONS = {
    "Use": ["python", "labels", "data", "images", "batches", "cli", "runs", "clusters", "neighbors"],
    "Judge and improve": ["trust", "report", "audits", "label*"],
    "Guides": ["guides/*"],
    "Understand": ["method", "benchmarks", "papers", "studies", "architecture"],
    "Reference": ["api", "**/*"],
}


def on_config(config):
    docs = Path(config.docs_dir)
    config.nav, listed = [{"Home": "index.md"}], {"index.md"}
    for title, patterns in SECTIONS.items():
        found = [file.relative_to(docs).as_posix() for p in patterns for file in sorted(docs.glob(f"{p}.md"))]
        if pages := [page for page in dict.fromkeys(found) if page not in listed]:
            config.nav.append({title: pages})
            listed.update(pages)


def on_page_markdown(markdown, **_):
    return re.sub(r"<!-- public names of ([\w.]+) -->", lambda match: public_names(match[1]), markdown)


def public_names(package):
    """They load on first use, so reading the source alone does not find them."""
    module = import_module(package)
    return "\n\n".join(f"::: {getattr(module, name).__module__}.{name}" for name in module.__all__)
