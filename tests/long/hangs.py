"""Real launches in which a user's rule or network hangs, or the learner diverges.

pytest tests/long/hangs.py
"""

from pathlib import Path

import pytest

from helpers.launch import QUICK_OVERRIDES, Launch, get_latest_metric, read_records, run_launch

# The evaluator's copy of the network is told from the server's by the title of its process.
NETWORK = """
import os, psutil, torch

class Net(torch.nn.Module):
    def __init__(self, shape, moves):
        super().__init__()
        self.layer = torch.nn.Linear(shape[0] * shape[1] * shape[2], moves + 1)

    def forward(self, x):
        if os.path.exists("hang") and open("hang").read() in psutil.Process().cmdline()[0]:
            while True: pass
        output = self.layer(x.flatten(1))
        return output[:, :-1], output[:, -1].tanh()
"""


@pytest.mark.parametrize("role", ["Inference", "Learner", "Evaluator"])
def test_a_network_that_hangs_is_named_and_ctrl_c_ends_the_run(role, tmp_path):
    (tmp_path / "hanging.py").write_text(NETWORK)
    with Launch(
        tmp_path / "run", "game=tictactoe", "net._target_=hanging.Net", *QUICK_OVERRIDES
    ) as launch:
        launch.wait_until(lambda: get_latest_metric(launch.directory, "steps"))
        (tmp_path / "hang").write_text(f"{role}Actor")
        report_count = len(read_records(launch.directory, "progress"))
        launch.wait_until(
            lambda: len(read_records(launch.directory, "progress")) > report_count + 2
        )
        launch.process.terminate()
        last_line = launch.finish(code=1).splitlines()[-1]
    assert role.lower() in last_line
    assert "Net.forward, line 11: while True: pass" in last_line


def test_a_rule_that_hangs_is_named(tmp_path):
    source = (Path(__file__).parents[2] / "examples/kalah.py").read_text()
    signature = "def legal_moves(state, legal):\n"
    hang = "        while __import__('os').path.exists('hang'): pass\n"
    (tmp_path / "game.py").write_text(source.replace(signature, signature + hang))
    with Launch(tmp_path / "run", "game.path=game.py", *QUICK_OVERRIDES) as launch:
        launch.wait_until(lambda: get_latest_metric(launch.directory, "steps"))
        (tmp_path / "hang").touch()
        assert "legal_moves has not returned" in launch.finish(code=1).splitlines()[-1]


def test_a_learner_that_diverges_fails_the_launch(tmp_path):
    diverging = "learner=sgd", "learner.learning_rate=1e9", "learner.clip=none"
    output = run_launch(tmp_path / "run", "game=tictactoe", *diverging, "run.minutes=0.6", code=1)
    assert "diverged" in output.splitlines()[-1]
