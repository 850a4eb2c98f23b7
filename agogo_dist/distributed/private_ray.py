"""Starts a private Ray, which uses only the loopback interface and no unused process.

Ray reads its environment when it is imported, so this module imports it late.
"""

import logging
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from agogo_dist.distributed.fork_server import ForkServer

PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, it keeps the node to loopback
    "RAY_AUTH_MODE": "token",
    # Ray reads the token once, so every private cluster of this process shares it.
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_enable_metrics_collection": "false",
    "RAY_task_events_report_interval_ms": "0",  # for Ray's dashboard, which is off
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program would starve the run
}
THREAD_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
"""OpenMP reads these when torch is imported, so a forked actor cannot set them itself."""
MAX_TEMP_PATH_LENGTH = 24  # Ray's socket paths below it must fit in 107 bytes
REGISTRATION_TIMEOUT_SECONDS, REGISTRATION_POLL_SECONDS = 60.0, 0.02


def start_fork_server() -> AbstractContextManager[ForkServer | None]:
    """Only on Linux: on macOS, a fork with no exec is unsafe."""
    if sys.platform != "linux":
        return nullcontext()
    environment = THREAD_ENVIRONMENT | dict(os.environ) | PRIVATE_ENVIRONMENT
    return closing(ForkServer("agogo_dist.distributed.preload", environment, _get_temp_root()))


@contextmanager
def start_private_ray(cpus: int, gpus: int, fork_server: ForkServer | None) -> Iterator[None]:
    """The caller sets PRIVATE_ENVIRONMENT. On leaving, every process of Ray has ended."""
    import ray

    with ExitStack() as stack:
        _patch_ray(stack, fork_server.arguments if fork_server else ())
        directory = stack.enter_context(
            tempfile.TemporaryDirectory("", "agogo", _get_temp_root(), ignore_cleanup_errors=True)
        )
        existing = set(psutil.Process().children(recursive=True))
        stack.callback(ray.shutdown, wait_for_processes=True)
        ray.init(
            address="local",
            num_cpus=cpus,  # Ray would ignore an affinity mask
            num_gpus=gpus,
            resources={"TPU": 0},
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _temp_dir=directory,
        )
        started = set(psutil.Process().children(recursive=True)) - existing
        guard = stack.enter_context(_start_guard([each.pid for each in started], directory))
        stack.callback(guard.kill)
        yield


def _patch_ray(stack: ExitStack, fork_arguments: Sequence[str]) -> None:
    import ray
    from ray._private.services import ConsolePopen, get_node, start_ray_process

    def start_process(command: list[str], *args: Any, **kwargs: Any) -> Any:
        command = [_replace_scripts(argument, fork_arguments) for argument in command]
        return start_ray_process(command, *args, **kwargs)

    def wait_for_node(gcs_address: str, node_id: str) -> Any:
        """Ray's own function polls only once a second."""
        client = ray._raylet.GcsClient(address=gcs_address)  # type: ignore[attr-defined]
        deadline = time.monotonic() + REGISTRATION_TIMEOUT_SECONDS
        while not client.get_all_node_info() and time.monotonic() < deadline:
            time.sleep(REGISTRATION_POLL_SECONDS)
        return get_node(gcs_address, node_id)

    replacements = {
        # For a program that imported Ray before the environment was set.
        "ray_constants.ENABLE_RAY_CLUSTER": False,
        # Even with the dashboard off, Ray's API server sends requests to cloud metadata addresses.
        "services.start_api_server": mock.Mock(return_value=(None, None)),
        # A local run uses neither of these processes, nor the libraries that this check imports.
        "node.Node.start_monitor": mock.Mock(),
        "node.Node.start_log_monitor": mock.Mock(),
        "utils.get_dashboard_dependency_error": mock.Mock(return_value=None),
        # A signal to the launch's process group, as from `timeout`, must not end Ray before a save.
        "services.ConsolePopen": partial(ConsolePopen, start_new_session=True),
        "services.start_ray_process": start_process,
        "services.get_node": wait_for_node,
    }
    for name, replacement in replacements.items():
        stack.enter_context(mock.patch(f"ray._private.{name}", replacement))
    ray._raylet.Config.initialize("")  # type: ignore[attr-defined]


def _replace_scripts(argument: str, fork_arguments: Sequence[str]) -> str:
    """Edit an argument of the raylet, which may be the command of its workers or of an agent."""
    import ray

    ray_directory = Path(ray.__file__).parent
    worker = ray_directory / "_private/workers/default_worker.py"
    runtime_env_agent = ray_directory / "_private/runtime_env/agent/main.py"
    replacements = {
        worker: worker,
        runtime_env_agent: runtime_env_agent,
        ray_directory / "dashboard/agent.py": Path(__file__).with_name("stub_agent.py"),
    }
    for old, new in replacements.items():
        new_command = subprocess.list2cmdline([*fork_arguments, new])
        argument = argument.replace(subprocess.list2cmdline([old]), new_command)
    return argument


def _start_guard(pids: list[int], directory: str) -> subprocess.Popen:
    """After a SIGKILL of this process, Ray's agents and its directory would remain."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("guard.py")), directory]
    command += map(str, pids)
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    )


def _get_temp_root() -> str:
    directory = tempfile.gettempdir()
    return directory if len(directory) <= MAX_TEMP_PATH_LENGTH else "/tmp"
