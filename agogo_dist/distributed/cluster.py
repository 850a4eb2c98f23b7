"""Finds and joins a Ray cluster, or starts a private one.

Ray reads its environment when it is imported, so this module imports it late.
"""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import psutil

from agogo_dist.distributed import cgroups
from agogo_dist.distributed.fork_server import ForkServer
from agogo_dist.distributed.placement import Node
from agogo_dist.distributed.private_ray import PRIVATE_ENVIRONMENT, start_private_ray
from agogo_dist.networks.device import count_usable_gpus
from agogo_dist.utils.errors import AgogoError

LOCAL = "local"


def choose_address(configured: str | None) -> tuple[str, str]:
    """The address, and its description for the user."""
    address, origin = configured, "cluster.address"
    if not address:
        address, origin = os.environ.get("RAY_ADDRESS"), "RAY_ADDRESS"
    if not address or address == "auto":
        running = _find_local_cluster()
        if address and not running:
            raise AgogoError(f"{origin} is 'auto', but no Ray cluster is running on this machine")
        address, origin = running or LOCAL, "running on this machine"
    if address == LOCAL:
        return LOCAL, "a private Ray on this machine"
    if "://" in address:
        raise AgogoError(f"{origin} is {address}: launch on the head node, with its HOST:PORT")
    if not _is_listening(address):
        raise AgogoError(f"no Ray cluster is listening at {address} ({origin}); give HOST:PORT")
    return address, f"the Ray cluster at {address} ({origin})"


def describe_local_node() -> Node:
    usable = int(min(os.process_cpu_count() or 1, cgroups.read_cpu_limit()))
    memory = min(psutil.virtual_memory().total, cgroups.read_memory_limit())
    return Node("", "this machine", usable or 1, count_usable_gpus(), memory)


@contextmanager
def connect_ray(address: str, fork_server: ForkServer | None = None) -> Iterator[None]:
    """On leaving, every process that this started has ended."""
    with ExitStack() as stack:
        if address == LOCAL:
            stack.enter_context(mock.patch.dict(os.environ, PRIVATE_ENVIRONMENT))
        import ray

        if ray.is_initialized():
            raise AgogoError("this process is already connected to Ray: call ray.shutdown() first")
        # Ray would print long messages about a lost node, which the driver reports in one line.
        stack.enter_context(mock.patch("ray._private.worker.listen_error_messages"))
        if address == LOCAL:
            node = describe_local_node()
            stack.enter_context(start_private_ray(node.cpus, node.gpus, fork_server))
        else:
            stack.callback(ray.shutdown)
            _join_cluster(address)
        yield


def _join_cluster(address: str) -> None:
    import ray

    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise AgogoError(f"cannot join the Ray cluster at {address}: {error}") from None


def _find_local_cluster() -> str | None:
    """`ray start` leaves its address in a file, which outlives a crash."""
    default = os.environ.get("TMPDIR", "/tmp") if sys.platform == "linux" else "/tmp"
    file = Path(os.environ.get("RAY_TMPDIR", default), "ray", "ray_current_cluster")
    address = file.read_text().strip() if os.access(file, os.R_OK) else None
    return address if address and _is_listening(address) else None


def _is_listening(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except OSError, ValueError, OverflowError:
        return False
    return True
