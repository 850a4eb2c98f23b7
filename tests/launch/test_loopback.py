"""Traces the socket calls of a local run, in a network namespace with no external route."""

import ipaddress
import re
import subprocess
import sys

import pytest

from helpers.isolation import ISOLATED, require_namespaces, require_programs
from helpers.launch import MINIMAL_OVERRIDES, run_launch


@pytest.fixture(autouse=True)
def require_tools():
    require_programs("strace")
    require_namespaces()


def get_strace_prefix(log):
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    return [*ISOLATED, "strace", "-f", "--seccomp-bpf", "-s", "0", "-e", calls, "-o", str(log)]


def read_addresses(log):
    matches = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', log.read_text())
    return {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in matches}


def test_trace_detects_wildcard_listener(tmp_path):
    listener = "import socket; socket.create_server(('', 0))"
    subprocess.run(
        [*get_strace_prefix(tmp_path / "trace"), sys.executable, "-c", listener], check=True
    )
    assert read_addresses(tmp_path / "trace") == {ipaddress.ip_address("0.0.0.0")}


def test_local_run_binds_and_connects_to_loopback_only(tmp_path):
    overrides = "game=tictactoe", *MINIMAL_OVERRIDES, "learner.batch_size=16", "run.steps=5"
    overrides += "learner.replicas=2", "buffer.shards=2"  # with gloo and its rendezvous
    run_launch(tmp_path / "run", *overrides, prefix=get_strace_prefix(tmp_path / "trace"))
    addresses = read_addresses(tmp_path / "trace")
    assert addresses
    assert {address for address in addresses if not address.is_loopback} == set()
