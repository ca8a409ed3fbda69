"""Parses `--set`, and reads flags from the file of `--config`."""

import argparse
import ast
from pathlib import Path
from typing import Any

from ecb_dask.errors import InputError

WORDS = {"none": None, "null": None, "true": True, "false": False}


def setting(text: str) -> tuple[str, Any]:
    """Parse `NAME=VALUE`, where the value is a Python literal, or else plain text."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return name, WORDS.get(value.lower(), value)


def apply_config(args: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    """Fill in what the command line left out from `args.config`. Its values are parsed as the flags' are."""
    known = [name for name in vars(parser.parse_args([])) if name not in ("config", "run", "parser")]
    words: list[str] = []
    for key, value in _read(args.config).items():
        name = str(key).replace("-", "_")
        if name not in known:
            keys = ", ".join(known).replace("_", "-")
            raise InputError(f"{args.config} has the key {key!r}, which is not a flag; use {keys}")
        words += _as_words(name, value)
    try:
        found = parser.parse_args(words)
    except InputError as error:
        raise InputError(f"{args.config}: {error}") from error

    args.set = (found.set or []) + (args.set or [])
    # A cluster chosen on the command line replaces the file's, whichever way each chose it.
    if args.scheduler or args.cluster or args.workers == 0:
        found.workers = found.memory_per_worker = None
    if args.scheduler or args.cluster or args.workers is not None:
        found.scheduler = found.cluster = None
    for name in known:
        if getattr(args, name) is None:
            setattr(args, name, getattr(found, name))


def _read(path: str) -> dict[str, Any]:
    from yaml import BaseLoader

    from ecb_dask.cluster.bounded_yaml import load_yaml

    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check --config") from error
    typed, text = load_yaml(content, path), load_yaml(content, path, BaseLoader)
    if not isinstance(typed, dict):
        raise InputError(f"{path} has no keys; write lines such as `labels: labels.csv`")
    # Names and markers stay text, as on a command line: YAML would read `007` as 7 and `no` as false.
    return {
        key: value if key == "set" else text.get(key) for key, value in typed.items() if value is not None
    }


def _as_words(name: str, value: Any) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if name == "data":
        return [str(value)]
    if name in ("dry_run", "quiet", "fresh") and str(value).lower() in ("true", "false"):
        return [flag] * (value.lower() == "true")
    if name == "set" and isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    return [f"{flag}={item}" for item in (value if isinstance(value, list) else [value])]
