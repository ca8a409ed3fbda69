"""Limits who can reach a cluster, since a Dask port runs anybody's code and HPC nodes are shared."""

import os
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Security, SpecCluster

from ecb_dask.cluster.environment import NO_SAMPLING
from ecb_dask.errors import InputError
from ecb_dask.io.locations import require

LOOPBACK = "127.0.0.1"
DASHBOARD = f"{LOOPBACK}:8787"
ANY_LOOPBACK_PORT = f"{LOOPBACK}:0"


@contextmanager
def private_folder(parent: str | None) -> Iterator[Path]:
    """Yield a temporary folder that only this user can enter. By default it is in the home folder."""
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
    """Return the arguments of `Security` for a cluster file's `security`.

    A dict names the user's keys. True makes new keys, which are written to `folder` or else kept in memory.
    """
    if isinstance(choice, dict):
        return _users_keys(choice)
    if not choice:
        return {}
    made = Security.temporary()
    cert, key = made.tls_ca_file, made.tls_client_key
    if folder is not None:
        cert, key = _write_private(folder / "cert.pem", cert), _write_private(folder / "key.pem", key)
    settings = {"require_encryption": True, "tls_ca_file": cert}
    for role in ("client", "scheduler", "worker"):
        settings |= {f"tls_{role}_cert": cert, f"tls_{role}_key": key}
    return settings


def scheduler_options(given: dict[str, Any], interface: str | None) -> dict[str, Any]:
    """Return options for a scheduler that listens on one address. By default Dask listens on all."""
    place = {"interface": interface} if interface else {"host": socket.gethostname()}
    return dashboard_options(given) | ({} if {"host", "interface"} & set(given) else place)


def dashboard_options(given: dict[str, Any]) -> dict[str, Any]:
    """Return a scheduler's options with the dashboard off unless they ask for it, as it has no password."""
    if not given.get("dashboard", bool(given.get("dashboard_address"))):
        return given | {"dashboard": False, "dashboard_address": ANY_LOOPBACK_PORT}
    require("bokeh", "dashboard")
    return given | {"dashboard": True, "dashboard_address": given.get("dashboard_address") or DASHBOARD}


@contextmanager
def pages(scheduler: dict[str, Any]) -> Iterator[None]:
    """Configure Dask to serve and sample nothing, except for a dashboard that `scheduler` asks for."""
    settings: dict[str, Any] = {"distributed.worker.http.routes": []}
    if not scheduler["dashboard"]:
        settings |= NO_SAMPLING | {"distributed.scheduler.http.routes": []}
    elif str(scheduler["dashboard_address"]).startswith(LOOPBACK):
        link = dask.config.get("distributed.dashboard.link")
        settings["distributed.dashboard.link"] = link.replace("{host}", LOOPBACK)
    # A port that is taken gives way to a free one, which the link names.
    warnings.filterwarnings("ignore", r"Port \d+ is already in use", module="distributed")
    with dask.config.set(settings):
        yield


def close_unwanted_dashboard(cluster: SpecCluster, scheduler: dict[str, Any]) -> None:
    """Close the dashboard's port, which Dask opens and links to even when there is no dashboard."""

    async def close() -> None:
        cluster.scheduler.services.pop("dashboard").stop()

    if not scheduler["dashboard"]:
        cluster.sync(close)


def _users_keys(given: dict[str, Any]) -> dict[str, Any]:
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
