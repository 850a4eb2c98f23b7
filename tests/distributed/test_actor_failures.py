"""Actors that die, hang, run slowly or compute NaN."""

import os
import pty
import signal
import time
from pathlib import Path

import numpy as np
import psutil

from agogo_dist.storage.metadata import read_metadata
from helpers.launch import (
    QUICK_OVERRIDES,
    Launch,
    assert_each_game_is_stored_once,
    get_latest_metric,
    read_records,
)

ROLES = "SelfPlay", "Inference", "Replay", "Learner", "Evaluator"
FAULTY_NET = """
import os, time, torch

class Net(torch.nn.Module):
    def __init__(self, shape, moves):
        super().__init__()
        self.first = torch.nn.Linear(shape[0] * shape[1] * shape[2], 16)
        self.last = torch.nn.Linear(16, moves + 1)

    def forward(self, x):
        if self.training and os.path.exists("slow"):
            time.sleep(5)
        if self.training and os.path.exists("poison"):
            os.remove("poison")
            self.is_poisoned = True
        hidden = self.first(x.flatten(1)).relu()
        output = self.last(hidden * (torch.inf if hasattr(self, "is_poisoned") else 1))
        return output[:, :-1], output[:, -1].tanh()
"""


def test_training_outlives_its_ssh_connection_each_actors_death_and_a_hang(tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.2 50000 192.0.2.1 22")
    directory, (controller, terminal) = tmp_path / "run", pty.openpty()
    with Launch(directory, "game=tictactoe", *QUICK_OVERRIDES, stdout=terminal) as launch:
        launch.wait_for_training()
        os.close(controller)
        os.killpg(launch.process.pid, signal.SIGHUP)
        for role in ROLES:
            launch.find_actor(role).kill()
            launch.wait_until(lambda role=role: launch.count_restarts() > ROLES.index(role))
            launch.wait_until(lambda role=role: launch.find_processes(f"ray::{role}Actor"))
        launch.wait_for_training()
        (frozen := launch.find_actor("Replay")).suspend()
        launch.wait_until(
            lambda: "no heartbeat for" in read_records(directory, "notice")[-1]["text"]
        )
        launch.wait_for_training()
        assert not frozen.is_running()
        launch.process.terminate()
        launch.finish()
        assert launch.count_restarts() == 6
        assert not psutil.wait_procs(launch.find_processes(), timeout=2)[1]
    counts = [record["games"] for record in read_records(directory, "progress")]
    assert assert_each_game_is_stored_once(directory) == counts[-1] == max(counts)


def test_an_actor_that_keeps_dying_stops_the_run_with_the_cause(tmp_path):
    with Launch(tmp_path / "run", "game=tictactoe") as launch:
        while launch.process.poll() is None:
            for process in launch.find_processes("ray::SelfPlayActor"):
                process.kill()
            time.sleep(0.2)
        last_line = launch.finish(code=1).splitlines()[-1]
        assert "selfplay 1 on this machine failed 5 consecutive times" in last_line
        assert not psutil.wait_procs(launch.find_processes(), timeout=2)[1]


def test_a_nan_is_rolled_back_and_a_slow_learner_pauses_self_play(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_NET)
    directory, net = tmp_path / "run", "net._target_=faulty.Net"
    with Launch(directory, "game=tictactoe", net, *QUICK_OVERRIDES) as launch:
        launch.wait_until(lambda: list(directory.glob("learner/*[1-9]*.safetensors")))
        Path(tmp_path, "poison").touch()
        launch.wait_until(lambda: "last is NaN or infinite" in launch.output)
        launch.wait_for_training()

        Path(tmp_path, "slow").touch()
        launch.wait_until(lambda: not get_latest_metric(directory, "simulations_per_second"))
        stalled, driver = (
            read_records(directory, "progress")[-1],
            psutil.Process(launch.process.pid),
        )
        memory = driver.memory_info().rss
        launch.wait_until(lambda: get_latest_metric(directory, "time") > stalled["time"])
        assert get_latest_metric(directory, "positions") == stalled["positions"]
        assert driver.memory_info().rss < 1.02 * memory
        assert launch.count_restarts() == 1
    for path in directory.glob("models/*"):
        weights = read_metadata(path)[1]
        assert all(np.isfinite(array).all() for array in weights.values())
