"""Cluster files: a `type`, and keyword arguments for the Dask class of that type."""

from pathlib import Path
from typing import Any

import yaml

from ecb_dask.errors import InputError

TYPES = ("local", "slurm", "pbs", "sge", "lsf", "slurm-runner")


def read_cluster_file(path: str | Path) -> tuple[str, dict[str, Any]]:
    """The type and the keyword arguments. As in Dask's own files, `-` may stand for `_` in a key."""
    try:
        content = yaml.safe_load(Path(path).read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read the cluster file {path}: {error.strerror}. `ecb template` lists some to start from."
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML: {' '.join(str(error).split())}") from error
    options = {str(k).replace("-", "_"): v for k, v in content.items()} if isinstance(content, dict) else {}
    if options.get("kind") == "DaskCluster":
        raise InputError(f"{path} is for Kubernetes: start it with `kubectl apply`, then use --scheduler.")
    kind = str(options.pop("type", "")).lower()
    if kind not in TYPES:
        raise InputError(f"{path} needs a line `type: NAME`, with one of {', '.join(TYPES)}.")
    return kind, options
