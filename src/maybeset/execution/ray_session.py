"""Joins a Ray cluster, or starts one that talks to nothing beyond this machine."""

import logging
import os
import re
import secrets
import signal
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any
from unittest.mock import patch

try:
    import ray
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'{error}; install it with pip install "maybeset[ray]"') from None
from ray._private import ray_constants

from maybeset.core.arguments import thread_count
from maybeset.errors import MaybesetError

_CONNECT_SECONDS = 10


@contextmanager
def _private(home: str) -> Iterator[None]:
    """The settings that Ray's processes inherit if they start within this block."""
    # Without this file, Ray asks three clouds' metadata services where it is running.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    settings = {
        "HOME": home,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Ray would report that reporting is off. This is no URL, so nothing is sent.
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",
        # Despite its name, this keeps Ray on loopback under Linux too.
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
    }
    with patch.dict(os.environ, settings), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


def _require_listener(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    if found := re.fullmatch(r"\[?([^/]*?)\]?:(\d{1,5})", address):
        socket.create_connection((found[1], int(found[2])), _CONNECT_SECONDS).close()
    elif address != "auto" and "://" not in address:
        raise ValueError("an address is HOST:PORT or auto")


@contextmanager
def connected(address: str | None, workers: int | None) -> Iterator[int]:
    """Gives the number of cores to plan for. A connection that the program has made stays open."""
    wanted = address or ("" if ray.is_initialized() else os.environ.get("RAY_ADDRESS", ""))
    client: Any = ray.util.client.ray
    if wanted.startswith("ray://") or client.is_connected():
        raise MaybesetError(
            "Ray Client (ray://) cannot stream a task's results; run maybeset on a node of the "
            "cluster with the address auto, for example through `ray job submit`"
        )
    with ExitStack() as stack:
        if not ray.is_initialized():
            _connect(wanted, workers, stack)
        elif address not in (None, "auto", joined := ray.get_runtime_context().gcs_address):
            raise ValueError(f"this program has joined Ray at {joined}, not at {address}")
        resources = ray.cluster_resources()
        yield workers or max(int(resources.get("CPU", 0)), 1)


def _connect(address: str | None, workers: int | None, stack: ExitStack) -> None:
    options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    try:
        with redirect_stdout(sys.stderr), ExitStack() as starting:
            if address and address != "local":
                _require_listener(options.setdefault("address", address))
            else:
                # Tasks need the real home, which may hold the keys to remote storage.
                options["runtime_env"] = {"env_vars": {"HOME": str(Path.home())}}
                options |= {"address": "local", "include_dashboard": False}
                options["num_cpus"] = thread_count("workers", workers)
                home = stack.enter_context(tempfile.TemporaryDirectory(prefix="maybeset-"))
                starting.enter_context(_private(home))
            stack.callback(ray.shutdown)
            if (handler := signal.getsignal(signal.SIGTERM)) and current_thread() is main_thread():
                starting.callback(signal.signal, signal.SIGTERM, handler)  # Ray sets its own.
            ray.init(**options)
    except (OSError, RuntimeError, ValueError) as error:
        action = f"join Ray at {address}" if address else "start Ray"
        raise MaybesetError(f"cannot {action}: {' '.join(str(error).split())}") from error
