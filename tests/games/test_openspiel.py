"""The OpenSpiel adapter."""

import numpy as np
import pyspiel
import pytest

from agogo_dist import AgogoError
from agogo_dist.games.game import NO_MOVE
from agogo_dist.games.openspiel import OpenSpiel
from agogo_dist.games.random_play import play_random_games
from agogo_dist.games.validation import validate_game
from helpers.fixtures import TICTACTOE, create_position, play_selfplay_games

SPECS = ["othello", "hex(board_size=5)", "chess", "breakthrough", "mancala", "dots_and_boxes"]


@pytest.mark.parametrize("spec", SPECS)
def test_replaying_move_names_reproduces_the_openspiel_result(spec, rng):
    game = OpenSpiel(spec)
    validate_game(game, 2, rng)
    for moves in play_random_games(game, 4, rng):
        moves = moves[moves != NO_MOVE].tolist()
        oracle = pyspiel.load_game(spec).new_initial_state()
        first_player, names = oracle.current_player(), game.format_moves(moves)
        assert " ".join(names).split() == names
        for move in moves:
            oracle.apply_action(move)
        assert (
            game.get_status(game.replay_moves([names])[0]).result[0]
            == oracle.returns()[first_player]
        )


def test_first_mover_is_player_0_in_chess():
    chess = OpenSpiel("chess")
    assert chess.get_status(chess.create_initial_states(1)).player[0] == 0
    assert chess.get_status(create_position(chess, "f3 e5 g4 Qh4#")).result[0] == -1


def test_last_plane_encodes_the_player_to_move():
    game = OpenSpiel("tic_tac_toe")
    observations = game.get_observations(game.replay_moves([[], ["x(1,1)"]])[0])
    assert observations[:, -1].reshape(2, -1).tolist() == [[1] * 9, [0] * 9]
    assert len(game.symmetries()) == len(TICTACTOE.symmetries())


@pytest.mark.parametrize(
    ("spec", "cells", "symmetries"),
    [("othello", True, 3), ("hex(board_size=5)", True, 0), ("breakthrough", False, 0)],
)
def test_cell_moves_and_symmetries_are_detected(spec, cells, symmetries):
    game = OpenSpiel(spec)
    assert (game.encoding.moves_are_cells, len(game.symmetries())) == (cells, symmetries)


def test_extra_turns_are_recorded_in_mancala():
    games = play_selfplay_games(OpenSpiel("mancala"), 4, games=4)[0].to_pylist()
    assert (np.diff([position["player"] for position in games[0]["positions"]]) == 0).any()


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("backgammon", "chance moves"),
        ("phantom_ttt", "hidden information"),
        ("oshi_zumo", "do not take turns"),
        ("chinese_checkers(players=3)", "for 3 players"),
        ("morpion_solitaire", "for 1 player,"),
        ("otello", "no such game .*othello"),
        ("", "no such game"),
        ("hex(size=3)", "Unknown parameter 'size'"),
    ],
)
def test_unsupported_games_are_rejected_with_the_reason(spec, reason):
    with pytest.raises(AgogoError, match=reason):
        OpenSpiel(spec)
