"""Runs a test in private namespaces, with no external route and no leaked process or mount."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ISOLATION_VARIABLE = "AGOGO_TEST_IS_ISOLATED"
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
# A second interface and a default route into it give Ray an address, and reach no other host.
NETWORK_SETUP = (
    "ip link set lo up && ip link add out type veth peer name nowhere"
    " && ip address add 192.0.2.1/24 dev out && ip link set out up && ip link set nowhere up"
    ' && ip route add default dev out && "$@"'
)
ISOLATED = [*UNSHARE, "sh", "-c", NETWORK_SETUP, "sh"]


def require_programs(*programs):
    """Skip the test if a program is missing. In CI, fail it instead."""
    if not all(map(shutil.which, programs)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(programs)}")


def require_namespaces():
    require_programs("unshare", "ip")
    if subprocess.run([*ISOLATED, "true"]).returncode:
        require_programs("permission to make namespaces")


def use_private_home(directory):
    """For a Ray cluster that an isolated test starts."""
    (directory / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray queries cloud metadata
    os.environ |= {
        "HOME": str(directory),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",
    }
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def run_isolated(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        if ISOLATION_VARIABLE in os.environ:
            return test(*arguments, **fixtures)
        require_namespaces()
        name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        command = [*ISOLATED, sys.executable, "-m", "pytest", "-qrs", "-pno:cacheprovider", name]
        environment = os.environ | {ISOLATION_VARIABLE: "1", "AWS_EC2_METADATA_DISABLED": "true"}
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=600
        )
        assert result.returncode == 0, result.stdout + result.stderr
        if "1 passed" not in result.stdout:
            pytest.skip(result.stdout.splitlines()[-2])

    return run
