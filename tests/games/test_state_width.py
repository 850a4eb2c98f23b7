"""A user's state holds 64-bit integers."""

import numpy as np
import pytest

from agogo_dist import AgogoError
from agogo_dist.games.registry import create_game
from agogo_dist.utils.user_code import UserCode
from helpers.fixtures import CONNECT4, create_position, create_race_game


@pytest.mark.parametrize("is_compiled", [False, True])
def test_first_state_and_play_preserve_high_bits(is_compiled):
    game = create_race_game(
        ("[0, 0]", "[0, 0, 2**62, -2**63]"),
        ("state[1] ^= 1", "state[2] |= 1 << 40 + move"),
        is_compiled=is_compiled,
    )
    states = game.create_initial_states(1)
    game.apply_actions(states, np.array([1]))
    assert states[0, 2:4].tolist() == [2**62 + 2**41, -(2**63)]
    assert game.is_compiled == is_compiled


@pytest.mark.parametrize(
    "values", ["[0, 2**63]", "np.array([2**63], np.uint64)", "[1e30]", "[np.nan]", "[[0, 0]]"]
)
def test_first_state_outside_int64_is_rejected(values):
    with pytest.raises(AgogoError, match=r"first_state must.*64-bit"):
        create_race_game(("[0, 0]", values)).create_initial_states(1)


def test_built_in_subclass_that_overrides_play_has_int64_states():
    source = """
from agogo_dist.games.in_a_row import ConnectFour

class Inherited(ConnectFour):
    def play(self, state, move):
        ConnectFour.play(state, move)
"""
    game = create_game("custom", UserCode("inherited.py", source))
    states, expected = create_position(game, "4 4 3"), create_position(CONNECT4, "4 4 3")
    assert states.dtype == np.int64
    assert (states == expected).all()
