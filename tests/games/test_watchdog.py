"""A user's rule that does not return is reported by name."""

import itertools
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from agogo_dist import AgogoError
from agogo_dist.config.schema import SearchConfig
from agogo_dist.games import watchdog
from agogo_dist.selfplay.warm_up import warm_up_jit
from helpers.fixtures import RACE_SOURCE, create_race_game

POLL = "from agogo_dist.games.watchdog import raise_if_rule_stalled as poll\nimport numpy"


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(watchdog, "TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(watchdog, "POLL_SECONDS", 0.05)
    threads_before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - threads_before:
        thread.join()


def set_poll_interval(monkeypatch, seconds):
    clock = itertools.count(step=seconds)
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=clock.__next__))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_error_names_the_file_the_rule_and_the_state(is_compiled, short_timeout):
    # The indirect store may alias state[0], so the compiled loop sees the test change it.
    loop = "while state[0] == 5:\n            state[state[1]] = 1\n        legal[:]"
    game = create_race_game(("legal[:]", loop), is_compiled=is_compiled)
    states = game.create_initial_states(3)
    states[1, :2] = 5, 1
    try:
        with pytest.raises(AgogoError, match=r"race.py: legal_moves has not returned.*\[5, 1\]"):
            watchdog.call_with_watchdog(lambda: game.get_status(states))
    finally:
        states[1, 0] = 0
    assert game.is_compiled == is_compiled


def test_jit_warm_up_raises_for_a_stalled_rule(short_timeout):
    game = create_race_game(("return [0, 0]", "self.released.wait()\n        return [0, 0]"))
    game.released = threading.Event()
    try:
        with pytest.raises(AgogoError, match="first_state has not returned"):
            warm_up_jit(game, SearchConfig())
    finally:
        game.released.set()


def test_a_command_exits_with_the_error(tmp_path):
    file = tmp_path / "race.py"
    file.write_text(RACE_SOURCE.replace("return [0, 0]", "while True: pass"))
    program = (
        "from agogo_dist.cli.main import main; from agogo_dist.games import watchdog;"
        " watchdog.TIMEOUT_SECONDS = 0.5; main()"
    )
    command = [sys.executable, "-c", program, "check", file]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == 1
    assert process.stderr.startswith(f"error: {file}: first_state has not returned")


@pytest.mark.parametrize(
    ("poll_count", "interval_seconds", "is_stalled"),
    [(9, 1, False), (2, 3600, False), (12, 1, True)],
    ids=["slow batch", "suspended process", "slow call"],
)
def test_only_the_running_time_of_one_call_counts(
    poll_count, interval_seconds, is_stalled, monkeypatch
):
    set_poll_interval(monkeypatch, interval_seconds)
    polls = f"for _ in range({poll_count}): poll()\n        state[1] ^= 1"
    game = create_race_game(("import numpy", POLL), ("state[1] ^= 1", polls))
    states, moves = game.create_initial_states(20), np.zeros(20, int)
    if is_stalled:
        with pytest.raises(AgogoError, match="play has not returned"):
            game.apply_actions(states, moves)
    else:
        game.apply_actions(states, moves)
        assert states[:, 0].all()


def test_compilation_inside_a_rule_does_not_count(monkeypatch):
    set_poll_interval(monkeypatch, 1)
    helper = f"""{POLL}
import numba

def get_one(): ...

@numba.extending.overload(get_one)
def compile_get_one():
    for _ in range(20): poll()
    return lambda: 1

step = numba.njit(lambda: get_one())
import numpy"""
    game = create_race_game(("import numpy", helper), ("move + 1", "move + step()"))
    states = game.create_initial_states(1)
    game.apply_actions(states, np.array([1]))
    assert states[0, 0] == 2
