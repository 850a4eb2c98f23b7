"""The rules of Go, on constructed positions."""

import numpy as np
import pytest

from agogo_dist.games import go_rules
from agogo_dist.games.game import OVER
from agogo_dist.games.go import Go
from agogo_dist.games.validation import validate_game
from helpers.go_boards import is_legal, parse_board, parse_move, play_moves

KO = """
    . . . . .
    . X O . .
    X O . O .
    . X O . .
    . . . . .
"""


def get_score(board):
    return board.game.get_scores(board.states)[0]


@pytest.mark.parametrize("ko", ["positional", "simple"])
def test_ko_recapture_is_legal_only_after_a_move_elsewhere(ko):
    board = play_moves(parse_board(KO, ko=ko), "XC3")
    assert not is_legal(board, "OB3")
    illegal_plane = board.game.get_observations(board.states)[0, go_rules.BINARY_PLANES - 3]
    assert np.flatnonzero(illegal_plane).tolist() == [parse_move(board, "B3")]
    assert is_legal(play_moves(board, "OE1 XE5"), "OB3")


@pytest.mark.parametrize(("ko", "is_recapture_legal"), [("positional", False), ("simple", True)])
def test_send_two_return_one_is_illegal_only_under_superko(ko, is_recapture_legal):
    diagram = """
        . . . . .
        . . . . .
        . . . . .
        O O X . .
        . X . X .
    """
    board = play_moves(parse_board(diagram, ko=ko), "XA1 OC1")
    assert board.stones[:4].tolist() == [0, 0, 2, 1]
    assert is_legal(board, "XB1") == is_recapture_legal


def test_a_snapback_is_not_a_ko():
    diagram = """
        . . . . .
        . . . . .
        X X X X .
        O O O X .
        . . O X .
    """
    board = play_moves(parse_board(diagram), "XB1 OA1")
    assert board.stones[parse_move(board, "B1")] == 0
    assert np.count_nonzero(play_moves(board, "XB1").stones == 2) == 0


def test_shared_liberties_of_a_seki_are_neutral():
    diagram = """
        X . O O O
        X X X O O
        X X X O O
        X X X O O
        X . O O O
    """
    assert get_score(parse_board(diagram)) == 11 - 12 - 0.5


def test_chain_adjacent_on_two_sides_is_captured_once():
    diagram = """
        X X .
        O O X
        O . X
    """
    assert play_moves(parse_board(diagram), "XB1").stones.tolist() == [0, 1, 1, 0, 0, 1, 1, 1, 0]


@pytest.mark.parametrize("suicide", [False, True])
def test_suicide_setting_allows_only_multi_stone_suicide(suicide):
    diagram = """
        . O . .
        O . . .
        O O . .
        X . O .
    """
    board = parse_board(diagram, suicide=suicide)
    assert not is_legal(board, "XA4")
    assert is_legal(board, "XB1") == suicide
    if suicide:
        assert 1 not in play_moves(board, "XB1").stones


def test_two_passes_end_the_game_and_one_does_not():
    game = Go(size=5, komi=0.5)
    status = game.get_status(game.replay_moves([["C3", "pass"], ["C3", "pass", "PASS"]])[0])
    assert (status.player.tolist(), status.result[1]) == ([0, OVER], 1)


def test_search_status_prunes_early_passes_and_own_eyes():
    game = Go(size=5)
    assert not game.get_search_status(game.create_initial_states(1)).legal[0, game.pass_move]
    board = parse_board("""
        . X . X .
        X X X X X
        . . . . .
        O X . . .
        X . X . .
    """)
    searched = board.game.get_search_status(board.states).legal[0]
    assert [searched[parse_move(board, name)] for name in ("A5", "C5", "B1", "pass")] == [
        0,
        0,
        1,
        1,
    ]


def test_komi_plane_is_relative_to_the_mover_and_randomized_by_integers(rng):
    game = Go(size=5, komi=6.5)
    states = game.replay_moves([[], ["C3"]] * 100)[0]
    komi_inputs = game.get_observations(states)[:2, -1, 0, 0]
    assert (komi_inputs * go_rules.KOMI_UNIT).tolist() == [-6.5, 6.5]
    komi = game.randomize_variants(states, rng)
    assert set(komi % 1) == {0.5}
    assert len(set(komi)) > 8
    assert game.get_scores(states).tolist() == (np.tile([0, 25], 100) - komi).tolist()


def test_free_handicap_gives_black_consecutive_first_moves():
    game = Go(size=5, handicap=3, free_handicap=True)
    status = game.get_status(game.replay_moves([["A1", "B2", "C3", "D4"][:n] for n in range(5)])[0])
    assert status.player.tolist() == [0, 0, 0, 1, 0]
    assert status.legal[:, game.pass_move].tolist() == [False, False, False, True, True]


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 2},
        {"size": 3, "ko": "simple", "suicide": True},
        {"size": 7, "handicap": 3},
        {"size": 19},
    ],
    ids=str,
)
def test_go_passes_validation(settings, rng):
    assert validate_game(Go(**settings), 4 if settings["size"] > 9 else 50, rng).lengths.min() >= 2
