"""A run under Ray's real autoscaler, whose nodes are processes on this machine.

pytest tests/long/autoscaler.py
"""

import os
import subprocess
import tempfile

import yaml

from helpers.isolation import run_isolated, use_private_home
from helpers.launch import QUICK_OVERRIDES, Launch, run_launch

HEAD_ID = "f" * 51 + "0" * 5
CONFIG = {
    "cluster_name": "test",
    "max_workers": 2,
    "provider": {
        "type": "external",  # Ray's wheel lacks the defaults of its own name for this provider
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": HEAD_ID,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        name: {"resources": {"CPU": 2}, "node_config": {}, "max_workers": count}
        for name, count in (("ray.head.default", 0), ("cpu", 2))
    },
    **{
        key: []
        for key in (
            "initialization_commands",
            "setup_commands",
            "head_setup_commands",
            "worker_setup_commands",
            "head_start_ray_commands",
            "worker_start_ray_commands",
            "cluster_synced_files",
        )
    },
    "auth": {},
    "file_mounts": {},
    "idle_timeout_minutes": 5,
}


@run_isolated
def test_a_run_reports_missing_cpus_and_the_autoscaler_adds_them(tmp_path):
    use_private_home(tmp_path)
    (file := tmp_path / "cluster.yaml").write_text(yaml.safe_dump(CONFIG))
    os.environ |= {"RAY_AUTH_TOKEN": "a-token-for-this-test", "RAY_TMPDIR": tempfile.mkdtemp()}
    head = dict.fromkeys(["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], HEAD_ID)
    head |= dict.fromkeys(["RAY_FAKE_CLUSTER", "RAY_enable_autoscaler_v2"], "1")
    start = "ray", "start", "--head", "--num-cpus=2", "--include-dashboard=false"
    subprocess.run([*start, f"--autoscaling-config={file}"], env=os.environ | head, check=True)

    directory = tmp_path / "run"
    overrides = "cluster.address=auto", "game=tictactoe", *QUICK_OVERRIDES
    output = run_launch(directory, *overrides, "selfplay.workers=4", code=1)
    assert "the autoscaler can give 6" in output
    with Launch(directory, *overrides, "selfplay.workers=3") as launch:
        launch.wait_until(lambda: "joined: 3 workers on 3 nodes" in launch.output)
        assert "waiting for the autoscaler to add 4 CPUs, for 2 more" in launch.output
