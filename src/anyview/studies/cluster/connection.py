"""Starting or joining Ray, with its calls to the outside switched off."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import torch

from anyview.errors import InputError, import_extra

LOOPBACK = "127.0.0.1"
_NO_REPORTING = {"RAY_USAGE_STATS_ENABLED": "0"}
# Without this Ray finds "its" address from a socket aimed at 8.8.8.8, even when it is given
# 127.0.0.1, and listens there. Despite the name, it works on Linux.
_NO_NETWORK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# On finding a TPU, Ray asks Google's metadata server about it. A stated count stops the search.
NO_PROBED_RESOURCES = {"TPU": 0}
_OBJECT_STORE_BYTES = 2**30  # Ray would take 30% of the memory
_CONNECT_SECONDS = 10


@contextmanager
def loopback_only() -> Iterator[Any]:
    """Ray, set so that whatever it starts or joins meanwhile stays on this machine."""
    with patch.dict(os.environ, _NO_REPORTING | _NO_NETWORK):
        ray = import_extra("ray", "ray")
        with (
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # read at import
            # With the dashboard and usage reporting both off, Ray still starts this server, and
            # it still asks the metadata addresses of three clouds. No option prevents that.
            patch("ray._private.node.Node.start_api_server"),
        ):
            yield ray


@contextmanager
def connected(address: str | None, cpus: int) -> Iterator[Any]:
    """Ray at `address`, or a private one with `cpus`. One that the caller started is left as is."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _NO_REPORTING))
        ray = import_extra("ray", "ray")
        if not ray.is_initialized():
            if address is None or _host(address) in (LOOPBACK, "localhost", "::1"):
                stack.enter_context(loopback_only())
            stack.callback(ray.shutdown)
            where = _private(cpus) if address is None else {"address": address}
            try:
                ray.init(**where, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, RuntimeError, ValueError) as error:
                option = f"--ray {address}" if address else "--workers"
                raise InputError(f"{option}: Ray did not start. {error}") from error
        yield ray


def check_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("it is not HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise InputError(
            f"--ray {address} cannot be reached: {error}. Give the address that "
            "`ray start --head` printed, such as 127.0.0.1:6379."
        ) from error


def _host(address: str) -> str | None:
    return urlsplit(f"//{address}").hostname


def _private(cpus: int) -> dict[str, Any]:
    return {
        "address": "local",  # whatever RAY_ADDRESS says
        "_node_ip_address": LOOPBACK,
        "include_dashboard": False,
        "num_cpus": cpus,
        "num_gpus": torch.cuda.device_count(),
        "resources": NO_PROBED_RESOURCES,
        "object_store_memory": _OBJECT_STORE_BYTES,
    }
