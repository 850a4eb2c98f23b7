"""Broken games that play without an exception, and correct games that resemble them."""

import re

import numpy as np
import pytest

from agogo_dist import AgogoError
from agogo_dist.config.schema import SearchConfig
from agogo_dist.games.validation import validate_game
from agogo_dist.mcts.search import MCTS
from agogo_dist.selfplay.warm_up import warm_up_jit
from helpers.fixtures import create_arbitrary_predictor, create_position, create_race_game

OBSERVE, RESULT = "observation[state[0]] = 1", "return (1.0, -1.0) if state[1] else (-1.0, 1.0)"
EXTRA_FIELD = "[0, 0]", "[0, 0, 0]"
FOUR_MOVES = ("moves=2", "moves=4"), ("legal[:] = True", "legal[:2] = True")


def add_method(source):
    return "    max_moves = 9\n", f"    max_moves = 9\n\n    def {source}\n"


def add_move_name(expression):
    return add_method(f"move_name(self, move): return {expression}")


@pytest.mark.parametrize(
    ("replacement", "rule_name"),
    [
        (("legal[:] = True", "legal[:] = True; state[2] ^= 1"), "legal_moves"),
        (("return OVER", "state[2] ^= 1; return OVER"), "player"),
        ((RESULT, f"state[2] ^= 1; {RESULT}"), "result"),
        (add_method("winning_move(self, state): state[2] ^= 1; return -1"), "winning_move"),
        (add_method("sensible_moves(self, s, legal): s[2] ^= 1; legal[0] = 1"), "sensible_moves"),
    ],
)
def test_self_inverse_mutation_is_reported_with_the_rule_name(replacement, rule_name, rng):
    with pytest.raises(AgogoError, match=f"race.py: {rule_name} changed the state"):
        validate_game(create_race_game(EXTRA_FIELD, replacement), 8, rng)


def test_an_observation_that_is_always_zero_is_an_error(rng):
    with pytest.raises(AgogoError, match="all zero in every position"):
        validate_game(create_race_game((OBSERVE, "observation = np.ones(11)")), 8, rng)


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        ([(OBSERVE, "observation[state[1]] = 1")], ["different positions have the same obs"]),
        ([("else state[1]", "else -state[1]")], ["lasts one move", "second player never wins"]),
        ([(RESULT, "return 1.0, -1.0")], ["second player never wins"]),
        ([(RESULT, "return 0.0, 0.0")], ["first player never wins", "second player never wins"]),
        # Correct games: history in the state, a zero start, and a player who rarely wins
        ([EXTRA_FIELD, ("state[1] ^= 1", "state[1] ^= 1; state[2] = move")], []),
        ([(OBSERVE, "observation[0] = state[0]")], []),
        ([EXTRA_FIELD, ("state[1] ^= 1", "state[1] ^= 1; state[2] += 1"),
          (RESULT, "return (1.0, -1.0) if state[2] >= 8 else (-1.0, 1.0)")], []),
    ],
)  # fmt: skip
def test_plausibility_warnings_match_the_defect(replacements, expected, rng):
    warnings = validate_game(create_race_game(*replacements), 8, rng).warnings
    assert all(map(re.search, expected, warnings, strict=True))


def test_jit_warm_up_prints_warnings(capsys):
    warm_up_jit(create_race_game((RESULT, "return -1.0, 1.0")), SearchConfig())
    assert capsys.readouterr().err.startswith("warning: race.py: the first player never wins")


@pytest.mark.parametrize("value", ["np.nan", "-np.inf"])
def test_non_finite_observation_in_mcts_names_the_rule_and_the_state(value):
    game = create_race_game(
        (OBSERVE, f"observation[0] = {value} if state[0] == 3 and state[1] else 1")
    )
    with pytest.raises(AgogoError, match=r"observe produced a NaN or an infinity.*\[3, 1\]"):
        MCTS(game).run(
            game.create_initial_states(1), create_arbitrary_predictor(game), SearchConfig()
        )


def test_terminal_state_may_have_a_non_finite_observation():
    game = create_race_game((OBSERVE, "observation[0] = np.inf if state[0] > 8 else 1"))
    assert np.isinf(game.get_observations(create_position(game, "2 2 2 2 2"))[0, 0])


def test_non_finite_score_names_the_rule():
    game = create_race_game(add_method("score(self, state): return np.nan"))
    with pytest.raises(AgogoError, match=r"score produced a NaN.*\[0, 0\]"):
        game.get_scores(game.create_initial_states(1))


def test_duplicate_move_name_is_reported_with_both_moves(rng):
    game = create_race_game(add_move_name("['Go', 'go'][move]"))
    with pytest.raises(AgogoError, match='"go" for moves 0 and 1'):
        validate_game(game, 8, rng)
    with pytest.raises(AgogoError, match='"go" for moves 0 and 1'):
        game.get_move_names(game.create_initial_states(1)[0], [0, 1])


@pytest.mark.parametrize(
    "expression", ["['a', 'b'][move]", "['a', 'b', None, ''][move]", "'abAb'[move]"]
)
def test_moves_that_are_never_legal_need_no_name(expression, rng):
    game = create_race_game(*FOUR_MOVES, add_move_name(expression))
    assert validate_game(game, 8, rng).warnings == []
    assert create_position(game, "a b b")[0, 0] == 5
    assert game.format_moves([1, 0]) == game.get_all_move_names()[1::-1] == ["b", "a"]
