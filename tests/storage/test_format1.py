"""Runs stored by commit 6debb18 open, give the same outputs and resume."""

import json
import shutil
from dataclasses import astuple
from pathlib import Path

import pytest
import yaml
from safetensors import safe_open

import agogo_dist
from helpers.launch import MINIMAL_OVERRIDES, read_records, run_launch

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"
BF16_TOLERANCE = 0.03  # the outputs are in fp32, and a CPU with bf16 instructions uses those

pytestmark = pytest.mark.parametrize("name", ["connect4", "go", "kalah"])


@pytest.fixture
def run(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / name)


@pytest.fixture
def code(run):
    return sorted(run.glob("code/*.py"))


@pytest.fixture
def expected(name):
    return json.loads((FIXTURES / f"{name}.json").read_bytes())


def read_metadata(path):
    """It includes the checksum of the weights."""
    with safe_open(path, "numpy") as file:
        return file.metadata()


def read_game_rows(run, code):
    games = map(astuple, agogo_dist.read_games(run, code=code))
    return [[number, " ".join(moves), result, model] for number, moves, result, model, *_ in games]


def test_analysis_games_and_losses_equal_the_stored_outputs(run, code, expected):
    agent = agogo_dist.load(run, code)
    for position, outputs in expected["network"].items():
        analysis = agent.analyze(position, simulations=0)
        assert analysis.value == pytest.approx(outputs["value"], abs=BF16_TOLERANCE)
        assert analysis.policy == pytest.approx(outputs["policy"], abs=BF16_TOLERANCE)
    searched = agent.analyze_all(expected["proven_values"], simulations=200)
    assert [(each.proven, each.value) for each in searched] == [
        (True, value) for value in expected["proven_values"].values()
    ]
    assert read_game_rows(run, code) == expected["games"]
    assert agogo_dist.measure(run, code=code).losses == pytest.approx(expected["losses"], rel=1e-4)


def test_resume_keeps_the_games_models_and_settings(name, run, code, expected, monkeypatch):
    overrides = []
    if code:
        monkeypatch.setenv("PYTHONPATH", str(run / "code"))
        overrides = [f"game.path={run / 'code/kalah.py'}", "net._target_=kalah_net.Perceptron"]
    before = read_records(run, "progress")[-1]
    models = {path: read_metadata(path) for path in run.glob("models/*")}
    run_launch(run, *overrides, "run.steps=2", "disk.models=100", *MINIMAL_OVERRIDES)

    after = read_records(run, "progress")[-1]
    assert after["steps"] == after["gated_steps"] == before["steps"] + 2
    assert after["window"] >= before["window"]
    assert {path: read_metadata(path) for path in models} == models
    assert read_game_rows(run, code)[: before["games"]] == expected["games"]
    assert not (run / "damaged").exists()
    stored, resumed = (
        yaml.safe_load((each / "config.yaml").read_bytes()) for each in (FIXTURES / name, run)
    )
    for section, key in (("net", "width"), ("learner", "optimizer"), ("search", "root")):
        assert resumed[section][key] == stored[section][key]
