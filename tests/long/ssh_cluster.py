"""A real `ray up` of cluster/ssh.yaml, unmodified, on three test hosts inside this machine.

    sudo .venv/bin/python tests/long/ssh_cluster.py

It needs sshd, rsync and ip. The hosts, and the client that controls them, each have their own
network, PID and mount namespaces and no route out. Packages come from wheels fetched beforehand.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[2]
CONFIG_PATH, HEAD, WORKERS = "cluster/ssh.yaml", "10.0.0.1", ["10.0.0.2", "10.0.0.3"]
UNSHARE = ["unshare", "--net", "--pid", "--uts", "--mount-proc", "--kill-child"]
# The commands of docs/cluster.md
LAUNCH = "python -m agogo_dist.launch game=custom game.path=kalah.py run.dir=runs/kalah"
TOOLS = "pip setuptools uv"
STOP = "agogo stop runs/kalah"

HOST_SCRIPT = """
set -e
mount --bind {home}/tmp /tmp; mount --bind {home}/home /home; mount --bind {base}/passwd /etc/passwd
mount --bind {base}/hosts /etc/hosts; mount -t tmpfs none /dev/shm
mount -t tmpfs none /run; mkdir /run/sshd; mount -t tmpfs none {checkout}; hostname {name}
until ip link set {name} up 2>/dev/null; do sleep 0.1; done
ip link set lo up; ip address add {address}/24 dev {name}; ip route add default via 10.0.0.254
/usr/sbin/sshd -D -f /dev/null -h {base}/key -o PermitRootLogin=yes -o StrictModes=no & wait
"""


def run_shell(command):
    print(f"[{time.strftime('%X')}] {command}", flush=True)
    subprocess.run(command, shell=True, check=True, stdin=subprocess.DEVNULL, cwd=ROOT)


def wait_until(label, condition, timeout_seconds):
    started = time.monotonic()
    while not condition():
        assert time.monotonic() < started + timeout_seconds, (
            f"not within {timeout_seconds} s: {label}"
        )
        time.sleep(0.5)
    print(f"OK after {time.monotonic() - started:.0f} s: {label}", flush=True)


def start_host(base, address):
    name = f"host{address[-1]}"
    home = base / name / "home/ubuntu"
    for directory in (home / ".ssh", base / name / "tmp"):
        directory.mkdir(parents=True)
    shutil.copy(base / "key.pub", home / ".ssh/authorized_keys")
    (home / ".bashrc").write_text(
        f"export PATH={sys.base_prefix}/bin:$PATH PIP_NO_INDEX=1 PIP_FIND_LINKS={base}/wheels\n"
        f"export UV_OFFLINE=1 UV_FIND_LINKS={base}/wheels\n"
    )
    script = HOST_SCRIPT.format(
        home=base / name, base=base, name=name, address=address, checkout=ROOT
    )
    host = subprocess.Popen([*UNSHARE, "sh", "-c", script], cwd="/")
    time.sleep(0.5)
    run_shell(f"ip link add to-{name} type veth peer name {name} netns {host.pid}")
    run_shell(f"ip link set to-{name} master switch up")
    return host


def list_ray_processes(host):
    import psutil

    names = [each.name() for each in psutil.Process(host.pid).children(recursive=True)]
    return [name for name in names if name.startswith(("ray", "gcs"))]


def run_cluster_test(base):
    run_shell("mount -t tmpfs none /tmp; ip link set lo up; ip link add switch type bridge")
    run_shell("ip address add 10.0.0.254/24 dev switch; ip link set switch up")
    run_shell(
        f"ssh-keygen -q -t ed25519 -N '' -f {base}/key; install -Dm600 {base}/key ~/.ssh/agogo"
    )
    users = Path("/etc/passwd").read_text()
    (base / "passwd").write_text(f"ubuntu:*:0:0::/home/ubuntu:/bin/bash\n{users}")
    (base / "own").write_text(f"me:*:0:0::{base}/client:/bin/bash\n")  # ssh ignores HOME
    run_shell(f"mount --bind {base}/own /etc/passwd")
    names = "".join(f"{address} host{address[-1]}\n" for address in [HEAD, *WORKERS])
    (base / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
    hosts = [start_host(base, address) for address in [HEAD, *WORKERS]]
    run = base / "host1/home/ubuntu/runs/kalah"

    def read_records(kind):
        path = run / "metrics.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [record for record in map(json.loads, lines) if record["kind"] == kind]

    def get_latest_metric(name):
        return (read_records("progress") or [{}])[-1].get(name, 0)

    def wait_for_training(nodes, timeout_seconds):
        wait_until(
            f"the run uses {nodes} nodes",
            lambda: get_latest_metric("nodes") == nodes,
            timeout_seconds,
        )
        games, steps = get_latest_metric("games"), get_latest_metric("steps")
        wait_until(
            "it trains",
            lambda: get_latest_metric("games") > games and get_latest_metric("steps") > steps,
            60,
        )

    run_shell(f"ray up -y {CONFIG_PATH}")
    run_shell(f"ray rsync-up {CONFIG_PATH} examples/kalah.py kalah.py")
    # The connection is dropped while the run continues.
    connection = subprocess.Popen(
        ["ray", "exec", CONFIG_PATH, LAUNCH], cwd=ROOT, start_new_session=True
    )
    wait_until("the run starts", lambda: read_records("progress"), 300)
    os.killpg(connection.pid, signal.SIGKILL)
    wait_for_training(3, 900)
    unauthorized_command = f"RAY_AUTH_TOKEN=wrong timeout 60 ray status --address={HEAD}:6379"
    result = subprocess.run(unauthorized_command, shell=True, capture_output=True, text=True)
    assert result.returncode and "token" in result.stderr.lower(), result

    run_shell("ip link set to-host3 down")
    wait_for_training(2, 30)
    time.sleep(60)  # so that Ray marks the node as dead
    run_shell("ip link set to-host3 up")
    wait_for_training(3, 600)

    run_shell(f"ray exec {CONFIG_PATH} '{STOP}'")
    wait_until("the run ends", lambda: get_latest_metric("is_last"), 60)
    run_shell(f"ray rsync-down {CONFIG_PATH} runs/kalah {base}/")
    run_shell(f"echo - | agogo analyze {base}/kalah --code examples/kalah.py")
    numbers = pq.read_table(base / "kalah/games", columns=["game"])["game"].to_pylist()
    assert numbers == list(range(get_latest_metric("games")))
    run_shell(f"ray down -y {CONFIG_PATH}")
    wait_until("no Ray process is left", lambda: not any(map(list_ray_processes, hosts)), 180)
    print(*(record["text"] for record in read_records("notice")), "The test passed.", sep="\n")


def main():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as base:
        run_shell(f"{sys.executable} -m pip wheel -q -c constraints.txt -w {base}/wheels . {TOOLS}")
        next(Path(base).glob("wheels/agogo*")).unlink()  # the hosts must build their own
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        environment = {"PATH": path, "HOME": f"{base}/client", "RAY_USAGE_STATS_ENABLED": "0"}
        command = [*UNSHARE, sys.executable, Path(__file__).resolve(), base]
        sys.exit(subprocess.run(command, env=environment).returncode)


if __name__ == "__main__":
    run_cluster_test(Path(sys.argv[1])) if os.getpid() == 1 else main()
