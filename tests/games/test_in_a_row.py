"""m,n,k games and Connect Four."""

import itertools

import numpy as np
import pyspiel
import pytest

from agogo_dist.games.game import NO_MOVE, OVER
from agogo_dist.games.openings import sample_openings
from agogo_dist.games.random_play import sample_moves
from agogo_dist.games.registry import create_game
from agogo_dist.utils.errors import AgogoError
from helpers.fixtures import CONNECT4, STICKS, TICTACTOE, Sticks, create_position


def load_openspiel_game(name, rows, columns, k):
    if name == "connect4":
        return pyspiel.load_game("connect_four", {"rows": rows, "columns": columns, "x_in_row": k})
    return pyspiel.load_game("mnk", {"m": columns, "n": rows, "k": k})


BOARDS = [
    ("tictactoe", 3, 3, 3),
    ("mnk", 5, 7, 4),
    ("mnk", 7, 3, 3),
    ("mnk", 1, 6, 2),
    ("mnk", 8, 8, 5),
    ("connect4", 6, 7, 4),
    ("connect4", 8, 4, 3),
    ("connect4", 4, 11, 5),
]


@pytest.mark.parametrize(("name", "rows", "columns", "k"), BOARDS)
def test_rules_agree_with_openspiel(name, rows, columns, k, rng):
    game, oracle = (
        create_game(name, rows=rows, columns=columns, k=k),
        load_openspiel_game(name, rows, columns, k),
    )
    states = game.create_initial_states(600)
    oracle_states = [oracle.new_initial_state() for _ in range(600)]
    while oracle_states:
        status = game.get_status(states)
        for row, state in enumerate(oracle_states):
            assert np.flatnonzero(status.legal[row]).tolist() == state.legal_actions()
            assert status.player[row] == (OVER if state.is_terminal() else state.current_player())
            assert status.result[row] == state.returns()[0]
            if row < 40:
                mover = state.current_player()
                wins = [m for m in state.legal_actions() if state.child(m).returns()[mover] > 0]
                assert status.winning_move[row] in (wins or [NO_MOVE])
        is_active = status.player != OVER
        states, moves = states[is_active], sample_moves(status.legal[is_active], rng)
        game.apply_actions(states, moves)
        oracle_states = [state for state in oracle_states if not state.is_terminal()]
        for state, move in zip(oracle_states, moves, strict=True):
            state.apply_action(move)


@pytest.mark.parametrize(("name", "rows", "columns", "k"), BOARDS)
def test_symmetries_permute_planes_and_legal_moves(name, rows, columns, k, rng):
    game = create_game(name, rows=rows, columns=columns, k=k)
    states, moves, _ = sample_openings(game, rng.integers(game.max_moves, size=50), rng)
    assert len(game.symmetries()) == (1 if name == "connect4" else 7 if rows == columns else 3)
    for symmetry in game.symmetries():
        image_of = np.argsort(symmetry.moves)
        names = [[game.move_name(image_of[m]) for m in row[row != NO_MOVE]] for row in moves]
        images = game.replay_moves(names)[0]
        planes = game.get_observations(states).reshape(50, -1, rows * columns)
        assert (
            game.get_observations(images).reshape(planes.shape) == planes[..., symmetry.cells]
        ).all()
        assert (
            game.get_status(images).legal == game.get_status(states).legal[:, symmetry.moves]
        ).all()


def test_lines_do_not_wrap_around_the_edge():
    game = create_game("mnk", rows=3, columns=4, k=3)
    assert game.get_status(create_position(game, "C1 A3 D1 C3 A2")).player[0] == 1


def test_planes_are_relative_to_the_player_to_move():
    planes = CONNECT4.get_observations(create_position(CONNECT4, "1 1 2 2 3"))[0]
    own_stones, opponent_stones, own_threats, opponent_threats, playable, is_player_0 = planes[:6]
    assert np.argwhere(own_stones).tolist() == [[1, 0], [1, 1]]
    assert np.argwhere(opponent_stones).tolist() == [[0, 0], [0, 1], [0, 2]]
    assert np.argwhere(opponent_threats).tolist() == [[0, 3]]
    assert playable.argmax(0).tolist() == [2, 2, 1, 0, 0, 0, 0]
    assert not own_threats.any()
    assert not is_player_0.any()


@pytest.mark.parametrize(("name", "rows", "columns", "k"), BOARDS)
def test_line_planes_match_brute_force(name, rows, columns, k, rng):
    game = create_game(name, rows=rows, columns=columns, k=k)
    states, _, plies = sample_openings(game, rng.integers(game.max_moves, size=12), rng)
    groups = {(0, 1): 0, (1, 0): 0, (1, 1): 1, (1, -1): 1}
    if name == "connect4":
        groups = {(0, 1): 0, (1, 0): 1, (1, 1): 2, (1, -1): 2}
    for state, ply, planes in zip(states, plies, game.get_observations(states), strict=True):
        stones, expected = game.stones(state), np.zeros_like(planes[6:])
        for (up, right), row, column in itertools.product(groups, range(rows), range(columns)):
            line = [(row + step * up, column + step * right) for step in range(k)]
            if not (line[-1][0] < rows and 0 <= line[-1][1] < columns):
                continue
            line_stones = [stones[cell] for cell in line]
            for side, cell in itertools.product(range(2), line):
                if 2 - (ply + side) % 2 not in line_stones:
                    expected[4 * groups[up, right] + side][cell] = 1
                    if line_stones.count(0) <= 2 and not stones[cell]:
                        expected[4 * groups[up, right] + 2 + side][cell] = 1
        np.testing.assert_array_equal(planes[6:], expected)


def test_cell_names_are_case_insensitive_go_coordinates():
    game = create_game("mnk", rows=2, columns=9, k=3)
    assert game.draw(create_position(game, "j1 B2")[0]).splitlines() == [
        " 2 . O . . . . . . .",
        " 1 . . . . . . . . X",
        "   A B C D E F G H J",
    ]


@pytest.mark.parametrize(
    ("game", "moves", "message"),
    [
        (CONNECT4, "1 1 1 1 1 1 1", r"move 7, '1', is not legal \(legal: 2 3 4 5 6 7\)"),
        (CONNECT4, "4 8", "move 2, '8', is not legal"),
        (CONNECT4, "1 2 1 2 1 2 1 2", "move 8, '2', comes after the game's end"),
        (TICTACTOE, "B2 b2", "move 2, 'b2', is not legal"),
    ],
)
def test_illegal_move_error_names_the_move(game, moves, message):
    with pytest.raises(AgogoError, match=message):
        create_position(game, moves)


def test_max_moves_ends_a_game():
    class TwoMoveSticks(Sticks):
        max_moves = 2

    assert STICKS.get_status(create_position(STICKS, "1 1")).player[0] == 0
    status = TwoMoveSticks().get_status(create_position(TwoMoveSticks(), "1 1"))
    assert (status.player[0], status.result[0], status.legal.any()) == (OVER, 0, False)
