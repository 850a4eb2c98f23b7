"""This machine as Ray sees it, the guard process, and the comparison of installations."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from ray._common.utils import get_default_system_temp_dir

from agogo_dist import AgogoError
from agogo_dist.distributed import cgroups, cluster, guard, installation

GIB = 2**30
CGROUP_V1 = "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us", "memory/memory.limit_in_bytes"
CGROUP_V2 = "cpu.max", "memory.max"


@pytest.mark.parametrize(
    ("names", "contents", "expected"),
    [
        (CGROUP_V1, (250_000, 100_000, GIB), (2, GIB)),
        (CGROUP_V1, (-1, 100_000, 2**63), (8, 16 * GIB)),
        (CGROUP_V2, ("50000 100000", GIB), (1, GIB)),
        (CGROUP_V2, ("6400000 100000", "max"), (8, 16 * GIB)),
        (CGROUP_V2, ("max 100000", "max"), (8, 16 * GIB)),
    ],
)
def test_a_container_limits_the_machine(names, contents, expected, tmp_path, monkeypatch):
    for name, content in zip(names, contents, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr("os.process_cpu_count", lambda: 8)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * GIB))
    machine = cluster.describe_local_node()
    assert (machine.cpus, machine.memory_bytes) == expected


@pytest.mark.parametrize("platform", ["linux", "darwin"])
@pytest.mark.parametrize("names", [(), ("TMPDIR",), ("TMPDIR", "RAY_TMPDIR")])
def test_a_running_cluster_is_found_in_rays_address_file(platform, names, monkeypatch):
    paths = []
    with monkeypatch.context() as patch:
        patch.setattr("os.environ", {name: f"/{name}" for name in names})
        patch.setattr("os.access", lambda path, _: paths.append(str(path)))
        patch.setattr(sys, "platform", platform)
        assert cluster.choose_address(None)[0] == cluster.LOCAL
        assert paths == [f"{get_default_system_temp_dir()}/ray/ray_current_cluster"]


def test_the_guard_kills_only_the_processes_that_it_was_given(tmp_path, monkeypatch):
    original, reused = (subprocess.Popen(["sleep", "600"]) for _ in range(2))
    get_identity = psutil.Process._get_ident

    def reuse_pid():
        """From now on, psutil finds a process with another creation time under that PID."""
        monkeypatch.setattr(
            psutil.Process,
            "_get_ident",
            lambda each: (each.pid, 1e18) if each.pid == reused.pid else get_identity(each),
        )

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(read=reuse_pid))
    guard.clean_up_at_eof(str(tmp_path), [reused.pid, original.pid])
    for process in (original, reused):
        process.terminate()
    assert (original.wait(), reused.wait(), tmp_path.exists()) == (-9, -15, False)


@pytest.mark.parametrize("name", ["play/agent.py", "storage/game_files.py", "api.py"])
def test_a_node_with_any_other_source_file_is_refused(name, tmp_path, monkeypatch):
    expected = installation.describe_installation()
    copy = tmp_path / "package"
    shutil.copytree(installation.PACKAGE_DIRECTORY, copy, ignore=lambda *_: ["__pycache__"])
    monkeypatch.setattr(installation, "PACKAGE_DIRECTORY", copy)
    installation.check_installation(expected)
    (copy / name).write_text("")
    with pytest.raises(AgogoError, match="its agogo-dist differs"):
        installation.check_installation(expected)


def test_workers_and_the_replay_actor_do_not_import_torch():
    script = "import sys, agogo_dist.distributed.actors; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_node_with_another_library_version_is_refused_but_not_another_build(monkeypatch):
    versions = dict.fromkeys(installation.LIBRARIES, "2.16.0+cu132")
    monkeypatch.setattr(installation, "version", versions.get)
    expected = installation.describe_installation()
    versions["torch"] = "2.16.0+cpu"
    installation.check_installation(expected)
    versions["torch"] = "2.13.0"
    with pytest.raises(AgogoError, match=r"its torch differs .*2\.13, not 2\.16"):
        installation.check_installation(expected)
