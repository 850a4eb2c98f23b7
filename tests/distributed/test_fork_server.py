"""Scripts that run in children of the fork server, and the fallback without one."""

import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from agogo_dist.distributed.fork_server import ForkServer

SCRIPT = """
import os, sys
print(os.getpid(), "colorsys" in sys.modules, os.environ["VARIABLE"], *sys.argv[1:], flush=True)
print(sys.stdin.read())
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a fork server")


def create_server(module="colorsys"):
    return closing(ForkServer(module, os.environ, tempfile.gettempdir()))


def start_script(server, directory):
    """The client, the PID of the script, and the other words of its first line."""
    (script := directory / "script.py").write_text(SCRIPT)
    client = subprocess.Popen(
        [sys.executable, *server.arguments, script, "argument"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"VARIABLE": "value"},
        text=True,
    )
    pid, *words = client.stdout.readline().split()
    return client, int(pid), words


def test_a_child_has_the_servers_modules_and_the_clients_context(tmp_path):
    with create_server() as server:
        client, pid, words = start_script(server, tmp_path)
        assert words == ["True", "value", "argument"]
        assert os.getpgid(pid) == pid != client.pid
        assert client.communicate("input", timeout=30)[0] == "input\n"


@pytest.mark.parametrize("is_closed", [False, True], ids=["failed import", "closed"])
def test_a_client_without_a_server_executes_the_script(is_closed, tmp_path):
    with create_server("colorsys" if is_closed else "no_such_module") as server:
        if is_closed:
            server.close()
        client, pid, words = start_script(server, tmp_path)
        assert (pid, words) == (client.pid, ["False", "value", "argument"])
        assert client.communicate("input", timeout=30)[0] == "input\n"


@pytest.mark.parametrize("is_owner_killed", [False, True])
def test_no_child_or_file_outlives_the_server(is_owner_killed, tmp_path):
    with create_server() as server:
        client, pid, _ = start_script(server, tmp_path)
        child = psutil.Process(pid)
        if is_owner_killed:
            server._process.communicate(timeout=30)  # closes the server's input
        else:
            server.close()
        assert not child.is_running()
        assert not Path(server.arguments[-1]).parent.exists()
        assert client.communicate(timeout=30)[0] == ""
