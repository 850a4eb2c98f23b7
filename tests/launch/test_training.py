"""End-to-end runs with real actors for all five roles."""

import os
import shutil
import signal

import psutil
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import agogo_dist
from agogo_dist.config.schema import SearchConfig
from agogo_dist.mcts.search import MCTS
from agogo_dist.storage.launch_file import stop_launch
from agogo_dist.storage.model import read_model
from agogo_dist.storage.run_directory import RunDirectory
from helpers.fixtures import TICTACTOE, count_mistakes, solve_game
from helpers.launch import QUICK_OVERRIDES, Launch, read_records, read_stored_games, run_launch

STEPS = 300


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained") / "a run, (№ 1)"
    return directory, run_launch(
        directory,
        *("game=tictactoe", "seed=1", f"run.steps={STEPS}", "net.width=128"),
        *("selfplay.workers=2", "inference.replicas=2", "selfplay.games=128"),
        *("learner.batch_size=256", "learner.reuse=8", "learner.average_steps=20"),
        *("gate.share=0.1", "gate.pairs=16", "gate.max_rounds=1"),
    )


def count_model_mistakes(model, simulations):
    config, predictor = SearchConfig("puct", simulations), agogo_dist.load(model).predictor
    return count_mistakes(
        TICTACTOE, MCTS(TICTACTOE).run(solve_game(TICTACTOE)[0], predictor, config).move
    )


def test_training_cuts_network_mistakes_to_a_quarter(trained):
    directory, _ = trained
    assert len(solve_game(TICTACTOE)[0]) == 4520
    assert (
        count_model_mistakes(directory, 0)
        <= count_model_mistakes(directory / "models/000000.safetensors", 0) / 4
    )


def test_only_promoted_models_are_stored_and_last_candidate_is_gated(trained):
    directory, _ = trained
    gates = read_records(directory, "gate")
    promoted = [gate["candidate_steps"] for gate in gates if gate["score"] >= 0.5]
    assert [read_model(path).steps for path in sorted(directory.glob("models/*"))] == [0, *promoted]
    assert read_model(directory).steps == promoted[-1]
    assert gates[-1]["candidate_steps"] == STEPS
    assert 0 < max(read_stored_games(directory)["model"].to_pylist()) <= len(promoted)


def test_workers_use_different_random_streams(trained):
    first = read_stored_games(trained[0])["moves"][:3000].to_pylist()
    windows = [str(first[start : start + 5]) for start in range(len(first) - 5)]
    assert len(set(windows)) == len(windows)


def test_launch_prints_progress_and_play_command_and_logs_to_tensorboard(trained):
    directory, output = trained
    for word in (
        "private Ray",
        "games",
        "simulations",
        "loss",
        "draws",
        "promotions",
        "bottleneck",
    ):
        assert word in output
    assert "\x1b" not in output
    assert output.splitlines()[-1].endswith(f"agogo play '{directory}'")
    events = EventAccumulator(str(directory / "tensorboard")).Reload()
    logged = [r["policy_loss"] for r in read_records(directory, "progress") if "policy_loss" in r]
    assert [event.value for event in events.Scalars("progress/policy_loss")] == pytest.approx(
        logged
    )
    assert {path.suffix for path in directory.parent.iterdir() if path != directory} == {".log"}


def test_a_resumed_run_keeps_its_settings_optimizer_buffer_and_counters(trained, tmp_path):
    directory = shutil.copytree(trained[0], tmp_path / "run")
    before = read_records(directory, "progress")[-1]
    assert "Resuming tictactoe" in run_launch(directory, "run.games=100")
    after, games = read_records(directory, "progress")[-1], read_stored_games(directory)
    assert games["game"].to_pylist() == list(range(before["games"] + 100))
    assert after["window"] > before["window"]
    assert after["seconds"] > before["seconds"]
    steps, state = RunDirectory(directory).load_checkpoint(pytest.fail)
    assert steps == after["steps"] > STEPS
    assert {int(value) for name, value in state.items() if name.endswith(".step")} == {steps}
    config = yaml.safe_load((directory / "config.yaml").read_text())
    assert (config["gate"]["share"], config["run"]["steps"]) == (0.1, None)


@pytest.mark.parametrize("method", ["SIGINT", "SIGTERM", "agogo stop"])
def test_stopping_saves_and_leaves_no_process(method, tmp_path):
    directory = tmp_path / "run"
    with Launch(
        directory, "game=mnk", "game.rows=3", "game.columns=5", "game.k=3", *QUICK_OVERRIDES
    ) as launch:
        launch.wait_until(lambda: read_records(directory, "gate"))
        assert launch.find_processes("ray::LearnerActor")
        if method.startswith("SIG"):  # a terminal and `timeout` signal the whole process group
            groups = [
                os.getpgid(each.pid) for each in launch.find_processes("--raylet_socket_name")
            ]
            assert groups
            assert launch.process.pid not in groups
            os.killpg(launch.process.pid, signal.Signals[method])
        else:
            stop_launch(directory, lambda: None)
            assert read_records(directory, "progress")[-1]["is_last"]
        launch.finish()
        assert not psutil.wait_procs(launch.find_processes(), timeout=2)[1]
    last = read_records(directory, "progress")[-1]
    assert len(read_stored_games(directory)) == last["games"]
    assert (
        RunDirectory(directory).load_checkpoint(pytest.fail)[0]
        == last["steps"]
        == last["gated_steps"]
    )


def test_run_too_short_to_train_reports_cause_and_saves_a_model(tmp_path):
    output = run_launch(tmp_path / "run", "run.minutes=0.001", code=1)
    assert "start-up used all of run.minutes" in output.splitlines()[-1]
    assert agogo_dist.load(tmp_path / "run").analyze("4").best
