"""Who can reach a cluster. A Dask port runs anybody's code, and HPC nodes are shared."""

import os
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Security

from ecb_dask.errors import InputError

LOOPBACK = "127.0.0.1"
DASHBOARD = f"{LOOPBACK}:8787"
ANY_LOOPBACK_PORT = f"{LOOPBACK}:0"


def require(module: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"This cluster needs {module}; run: pip install {module.replace('_', '-')}")


@contextmanager
def private_folder(parent: str | None) -> Iterator[Path]:
    """A folder that only this user can enter, and all nodes see: by default, in the home folder."""
    place = Path(os.path.expandvars(parent or "~/.cache/ecb-dask")).expanduser().absolute()
    try:
        place.mkdir(parents=True, exist_ok=True)
        folder = TemporaryDirectory(prefix="cluster-", dir=place, ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(
            f"Cannot keep the cluster's keys in {place}: {error.strerror}. "
            "Set `shared_temp_directory` in the cluster file to a folder that all nodes share."
        ) from error
    with folder as name:
        yield Path(name)


def tls_settings(choice: Any, folder: Path | None = None) -> dict[str, Any]:
    """Arguments of `Security` for a file's `security`: true makes new keys, in `folder` or in memory."""
    if isinstance(choice, dict):
        return _own_keys(choice)
    if not choice:
        return {}
    require("cryptography")
    made = Security.temporary()
    cert, key = made.tls_ca_file, made.tls_client_key
    if folder is not None:
        cert, key = _write_private(folder / "cert.pem", cert), _write_private(folder / "key.pem", key)
    settings = {"require_encryption": True, "tls_ca_file": cert}
    for role in ("client", "scheduler", "worker"):
        settings |= {f"tls_{role}_cert": cert, f"tls_{role}_key": key}
    return settings


def scheduler_options(given: dict[str, Any], interface: str | None) -> dict[str, Any]:
    """A scheduler that other nodes reach, on one address. Left alone, Dask listens on all of them."""
    place = {"interface": interface} if interface else {"host": socket.gethostname()}
    return {"dashboard_address": DASHBOARD} | ({} if {"host", "interface"} & set(given) else place) | given


@contextmanager
def dashboard_at(address: str | None) -> Iterator[None]:
    """Let a taken port give way quietly, and have the link name loopback if the dashboard is there."""
    warnings.filterwarnings("ignore", r"Port \d+ is already in use", module="distributed")
    link = dask.config.get("distributed.dashboard.link")
    if str(address).startswith(LOOPBACK):
        link = link.replace("{host}", LOOPBACK)
    with dask.config.set({"distributed.dashboard.link": link}):
        yield


def _own_keys(given: dict[str, Any]) -> dict[str, Any]:
    settings = {"require_encryption": True}
    for name, value in given.items():
        if name not in Security.__slots__:
            raise InputError(f"`security` has `{name}`, which distributed.Security does not take.")
        if name.endswith(("_file", "_cert", "_key")):
            value = os.path.abspath(os.path.expanduser(value))  # jobs start in other folders
            if not os.path.isfile(value):
                raise InputError(f"`security` names {value}, which is not there. Use `true` for new keys.")
        settings[name] = value
    return settings


def _write_private(path: Path, text: str) -> str:
    path.touch(mode=0o600)
    path.write_text(text)
    return str(path)
