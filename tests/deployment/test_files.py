"""The files in cluster/ and docker/, checked offline."""

import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
import yaml

from agogo_dist.launch import prepare_job
from helpers.isolation import require_programs, run_isolated

ROOT = Path(__file__).parents[2]
AWS, SSH, JOB = (
    yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text())
    for name in ("cluster", "ssh", "rayjob")
)
CRD = Path(os.environ.get("RAYJOB_CRD", ROOT.parent / "shared/data/rayjob_crd.yaml"))


@run_isolated
def test_cluster_configs_pass_ray_schema(monkeypatch):
    from ray.autoscaler._private.util import prepare_config, validate_config

    monkeypatch.chdir(ROOT)
    for config in (AWS, SSH):
        validate_config(prepared := prepare_config(config))
        assert prepared["auth_mode"] == "token"
        assert "0.0.0.0" not in str(prepared)
        assert "ray-wheels" not in str(prepared)
        assert all(Path(source).exists() for source in prepared["file_mounts"].values())


def test_aws_config_installs_and_starts_ray_like_ssh_config():
    for key in ("file_mounts", "setup_commands", "worker_start_ray_commands"):
        assert AWS[key] == SSH[key]
    head = [re.sub(r"\w+=\d+ (?=.*ray start)", "", line) for line in SSH["head_start_ray_commands"]]
    assert AWS["head_start_ray_commands"] == head
    assert "security_group" not in AWS["provider"]


def forbid_unknown_fields(schema):
    """Kubernetes drops unknown fields silently, so the returned schema rejects them."""
    if isinstance(schema, list):
        return [*map(forbid_unknown_fields, schema)]
    if not isinstance(schema, dict):
        return schema
    is_open = schema.get("type") != "object" or "properties" not in schema
    return {**({} if is_open else {"additionalProperties": False})} | {
        key: forbid_unknown_fields(value) for key, value in schema.items()
    }


@pytest.mark.skipif(not CRD.exists(), reason="set RAYJOB_CRD to KubeRay's RayJob definition")
def test_rayjob_passes_kuberay_schema():
    versions = yaml.load(CRD.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    schema = next(each for each in versions if JOB["apiVersion"].endswith(f"/{each['name']}"))
    validator = jsonschema.Draft4Validator(
        forbid_unknown_fields(schema["schema"]["openAPIV3Schema"])
    )
    validator.validate(JOB)
    assert not validator.is_valid(JOB | {"spec": JOB["spec"] | {"entrypont": ""}})


def test_rayjob_has_valid_overrides_and_installed_ray_version(tmp_path):
    assert JOB["spec"]["rayClusterSpec"]["rayVersion"] == version("ray")
    overrides = shlex.split(JOB["spec"]["entrypoint"])[3:]
    assert any(word.startswith("run.mirror=s3://") for word in overrides)
    local_overrides = (
        f"run.dir={tmp_path}",
        "run.mirror=null",
        "cluster.address=local",
        "selfplay.workers=1",
    )
    assert prepare_job((*overrides, *local_overrides)).game.name == "go"


def test_dockerfile_passes_hadolint():
    subprocess.run(
        [Path(sys.executable).with_name("hadolint"), ROOT / "docker/Dockerfile"], check=True
    )


def test_compose_file_is_valid_requires_token_and_publishes_no_port():
    require_programs("docker-compose")
    command = ["docker-compose", "--file", ROOT / "docker/compose.yaml", "config"]
    assert subprocess.run(command, env=os.environ | {"RAY_AUTH_TOKEN": ""}).returncode
    config = subprocess.check_output(command, env=os.environ | {"RAY_AUTH_TOKEN": "x"})
    assert not any("ports" in service for service in yaml.safe_load(config)["services"].values())


def test_rayjob_sets_time_limit_cpu_limit_and_stop_timeout():
    overrides = dict(word.split("=") for word in shlex.split(JOB["spec"]["entrypoint"])[3:])
    cluster = JOB["spec"]["rayClusterSpec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    containers = [group["template"]["spec"]["containers"][0] for group in groups]
    assert "run.total_minutes" in overrides
    assert int(overrides["cluster.max_cpus"]) == sum(
        group.get("maxReplicas", 1) * int(container["resources"]["limits"]["cpu"])
        for group, container in zip(groups, containers, strict=True)
    )
    environment = {entry["name"]: entry["value"] for entry in containers[0]["env"]}
    assert int(environment["RAY_JOB_STOP_WAIT_TIME_S"]) >= 60
