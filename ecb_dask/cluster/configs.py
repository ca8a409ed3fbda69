"""Cluster files: a `type`, and keyword arguments for the Dask class of that type."""

from collections.abc import Callable, Iterable
from inspect import signature
from pathlib import Path
from typing import Any

import yaml

from ecb_dask.cluster.bounded_yaml import load_yaml
from ecb_dask.errors import InputError

TYPES = ("local", "slurm", "pbs", "sge", "lsf", "slurm-runner")


class _Loader(yaml.SafeLoader):
    """Keeps an unquoted 12:00:00 as text. YAML reads it as 43200, which Slurm would take for minutes."""

    def construct_yaml_int(self, node: Any) -> Any:
        return node.value if ":" in node.value else super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


def read_cluster_file(path: str | Path) -> tuple[str, dict[str, Any]]:
    """Return the cluster's type and keyword arguments. As in Dask's files, `-` may stand for `_` in a key."""
    try:
        content = load_yaml(Path(path).read_bytes(), path, _Loader)
    except OSError as error:
        raise InputError(
            f"Cannot read the cluster file {path}: {error.strerror}. `ecb template` lists some to start from."
        ) from error
    options = {str(k).replace("-", "_"): v for k, v in content.items()} if isinstance(content, dict) else {}
    if options.get("kind") == "DaskCluster":
        raise InputError(f"{path} is for Kubernetes: start it with `kubectl apply`, then use --scheduler.")
    kind = str(options.pop("type", "")).lower()
    if kind not in TYPES:
        raise InputError(f"{path} needs a line `type: NAME`, with one of {', '.join(TYPES)}.")
    return kind, options


def check_names(options: Iterable[str], *classes: Callable[..., Any]) -> None:
    """Refuse a misspelt option here: Dask would pass it on, to fail in each worker's process."""
    for name in options:
        if not any(name in signature(cls).parameters for cls in classes):
            raise InputError(f"The cluster file has `{name}`, which {classes[0].__name__} does not take.")
