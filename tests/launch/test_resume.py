"""What a resumed run keeps: its best model, and the settings that the user chose."""

import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import agogo_dist
from agogo_dist.config import resolve
from agogo_dist.config.choices import merge_choices
from agogo_dist.distributed import cluster
from agogo_dist.launch import prepare_job
from agogo_dist.storage.model import read_model
from agogo_dist.storage.run_directory import RunDirectory
from helpers.runs import FORMAT_1_RUNS, begin_launch


@pytest.fixture
def directory(tmp_path):
    """A run with the models 0, 2 and 3."""
    return shutil.copytree(FORMAT_1_RUNS / "connect4", tmp_path / "run")


def truncate(path):
    path.write_bytes(path.read_bytes()[:-9])


def assert_best_is(directory, number):
    expected = read_model(FORMAT_1_RUNS / f"connect4/models/{number:06d}.safetensors")
    for path in (directory, directory / f"models/{number:06d}.safetensors"):
        np.testing.assert_equal(read_model(path).weights, expected.weights)


@pytest.mark.parametrize("corrupt", [truncate, Path.unlink])
def test_corrupt_best_model_is_restored_from_models(corrupt, directory):
    corrupt(directory / "best.safetensors")
    with pytest.raises(agogo_dist.AgogoError, match=r"000003\.safetensors.* run\.steps=0"):
        agogo_dist.load(directory)
    warnings = begin_launch(directory, f"run.init={directory}/models/000000.safetensors")[1]
    assert_best_is(directory, 3)
    assert len(warnings) == len(list(directory.glob("damaged/*best*"))) == (corrupt is truncate)


def test_corrupt_newest_model_is_restored_from_best(directory):
    truncate(directory / "models/000003.safetensors")
    begin_launch(directory)
    assert_best_is(directory, 3)
    assert len(list(directory.glob("damaged/*000003*"))) == 1


def test_without_either_copy_the_previous_model_is_used_and_the_checkpoint_is_gated(directory):
    truncate(directory / "best.safetensors")
    truncate(directory / "models/000003.safetensors")
    job, warnings = begin_launch(directory)
    assert_best_is(directory, 2)
    assert warnings[-1] == "model 3 is damaged or missing: the run resumes from model 2"
    assert (job.run.totals.promotions, job.run.totals.gated_steps) == (
        3,
        job.best.steps,
    )


def test_resume_on_other_hardware_keeps_the_network(tmp_path, monkeypatch):
    expected = begin_launch(tmp_path / "run", "game=connect4")[0].best
    machine = cluster.describe_local_node()._replace(cpus=64)
    monkeypatch.setattr(cluster, "describe_local_node", lambda: machine)
    assert begin_launch(tmp_path / "new")[0].best.architecture != expected.architecture
    np.testing.assert_equal(begin_launch(tmp_path / "run")[0].best.weights, expected.weights)


@pytest.mark.parametrize(("address", "gpus"), [("local", 0), ("127.0.0.1:1", 1)])
def test_settings_are_resolved_once_for_the_hardware_of_the_run(address, gpus, tmp_path):
    machine = cluster.describe_local_node()._replace(gpus=0)
    with (
        mock.patch.object(cluster, "choose_address", return_value=(address, "")),
        mock.patch.object(cluster, "describe_local_node", return_value=machine),
        mock.patch.object(resolve, "resolve_settings", wraps=resolve.resolve_settings) as spy,
    ):
        job = prepare_job([f"run.dir={tmp_path}"])
        settings = job.resolve_settings([machine._replace(gpus=gpus)])
    assert (spy.call_count, settings.net.kind) == (1, "resnet" if gpus else "mlp")


@pytest.mark.parametrize(
    ("launches", "expected"),
    [
        (["learner=sgd", ""], ("sgd", 0.05, 0.0001)),
        (["learner=sgd", "learner=muon"], ("muon", 0.014, 0.05)),
        (["learner=sgd", "learner.optimizer=muon"], ("muon", 0.014, 0.05)),
        (["learner=sgd", "learner.optimizer=sgd"], ("sgd", 0.05, 0.0001)),
        (["learner=sgd learner.learning_rate=0.05", "learner=muon"], ("muon", 0.05, 0.05)),
        (["learner.optimizer=adamw learner.weight_decay=0", "learner=sgd"], ("sgd", 0.05, 0)),
    ],
)
def test_a_new_learner_preset_replaces_all_but_the_users_values(launches, expected, tmp_path):
    for overrides in launches:
        learner = begin_launch(tmp_path, "game=tictactoe", *overrides.split())[0].settings.learner
    assert (learner.optimizer, learner.learning_rate, learner.weight_decay) == expected


def test_a_new_search_preset_replaces_the_simulations(tmp_path):
    default = begin_launch(tmp_path, "game=tictactoe")[0].settings.search
    assert begin_launch(tmp_path, "search=puct")[0].settings.search.simulations == 100
    assert begin_launch(tmp_path, "search=gumbel")[0].settings.search == default


def test_a_new_game_preset_replaces_the_suggestions(tmp_path):
    begin_launch(tmp_path, "game=go9_gpu", "net.blocks=1", "net.width=8", "buffer.megabytes=64")
    assert begin_launch(tmp_path)[0].settings.buffer.window == 250_000
    buffer = begin_launch(tmp_path, "game=go")[0].settings.buffer
    assert (buffer.window, buffer.megabytes) == (20_000, 64)


def test_presets_are_separated_from_the_users_values_in_format_1():
    presets = {"learner": {"optimizer": "muon"}, "search": {"root": "gumbel"}}
    mixed = merge_choices(RunDirectory(FORMAT_1_RUNS / "kalah").choices, {"presets": presets})
    assert (mixed["learner"], mixed["search"]) == ({"batch_size": 64, "reuse": 8}, {})
    own = {"learner": {"optimizer": "sgd", "learning_rate": 0.2, "weight_decay": 0.0001}}
    own["search"] = {"simulations": 100}
    merged = merge_choices(own, {"presets": presets})
    assert (merged["learner"], merged["search"]) == ({"learning_rate": 0.2}, {"simulations": 100})
