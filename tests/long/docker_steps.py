"""The Dockerfile's steps and the compose file's commands, run without Docker.

    pytest -s tests/long/docker_steps.py

The `cpu` target needs access to PyTorch's own package index.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest
import yaml

from helpers.isolation import ISOLATED

ROOT = Path(__file__).parents[2]


def run_dockerfile_steps(target, home):
    stages = re.split(r"^FROM .* AS (\w+)$", (ROOT / "docker/Dockerfile").read_text(), flags=re.M)
    stages = dict(zip(stages[1::2], stages[2::2], strict=True))
    environment = os.environ | {"PATH": f"{sys.base_prefix}/bin:{os.defpath}:/usr/sbin"}
    for step, text in re.findall(r"^([A-Z]+) (.*)", stages["base"] + stages[target], re.M):
        text = text.replace("/home/agogo", str(home))
        if step == "ENV":
            environment |= (
                pair.split("=") for pair in Template(text).substitute(environment).split()
            )
        elif step == "COPY":
            *sources, destination = text.split()[1:]
            (home / "agogo-dist").mkdir(exist_ok=True)
            for source in (ROOT / name for name in sources):
                (shutil.copytree if source.is_dir() else shutil.copy)(source, home / destination)
        elif step == "RUN" and not text.startswith("useradd"):
            subprocess.run(text, shell=True, check=True, cwd=home, env=environment)
    return environment


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_the_image_installs_and_trains_as_compose_starts_it(target, tmp_path):
    environment = run_dockerfile_steps(target, tmp_path) | {
        "RAY_AUTH_TOKEN": "a-token-for-this-test"
    }
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    worker = " ".join(services["worker"]["command"]).replace("head:", "192.0.2.1:")
    script = f"(sleep 10; {worker}) & {services['head']['command'][-1]}"
    environment |= {"OVERRIDES": "game=tictactoe run.minutes=1.4", "RAY_worker_niceness": "0"}
    command = [*ISOLATED, "bash", "-c", script]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert "on 2 nodes" in output
    assert (tmp_path / "runs/compose/models/000001.safetensors").exists()
