"""The Komi capture game."""

import numpy as np
import pytest

from agogo_dist.games.game import NO_MOVE, OVER
from agogo_dist.games.komi import Komi
from agogo_dist.games.random_play import play_random_games
from agogo_dist.games.validation import validate_game


class ReferenceKomi:
    """A direct implementation of the documented rules, with a dictionary as the board."""

    def __init__(self, rows, columns, k):
        self.points = [(row, column) for row in range(rows) for column in range(columns)]
        self.k, self.board, self.turn, self.captures = k, {}, 0, [0, 0]

    def find_live_stones(self, board):
        """The stones whose chain has a liberty."""
        empty, found = set(self.points) - set(board), set()
        while added := {
            (r, c)
            for (r, c) in board.keys() - found
            for neighbour in ((r - 1, c), (r + 1, c), (r, c - 1), (r, c + 1))
            if neighbour in empty or (neighbour in found and board[neighbour] == board[r, c])
        }:
            found |= added
        return found

    def get_next_board(self, point):
        board = self.board | {point: self.turn}
        alive = self.find_live_stones(board)
        board = {p: owner for p, owner in board.items() if owner == self.turn or p in alive}
        return board if point not in self.board and point in self.find_live_stones(board) else None

    def get_legal_moves(self):
        if max(self.captures) >= self.k:
            return {}
        return {
            m: board for m, point in enumerate(self.points) if (board := self.get_next_board(point))
        }

    def count_captures(self, board):
        return len(self.board) + 1 - len(board)

    def play(self, board):
        self.captures[self.turn] += self.count_captures(board)
        self.board, self.turn = board, 1 - self.turn


@pytest.mark.parametrize(
    "shape", [(5, 5, 3), (2, 6, 2), (4, 3, 20), (1, 5, 1), (3, 3, 4), (2, 2, 9)]
)
def test_rules_match_a_reference_implementation(shape, rng):
    game = Komi(**dict(zip(("rows", "columns", "k"), shape, strict=True)))
    for moves in play_random_games(game, 60, rng):
        reference, state = ReferenceKomi(*shape), game.create_initial_states(1)
        for move in moves[moves != NO_MOVE]:
            status, legal, player = (
                game.get_status(state),
                reference.get_legal_moves(),
                reference.turn,
            )
            assert (status.player[0], status.legal[0].nonzero()[0].tolist()) == (
                player,
                list(legal),
            )
            required_count = game.k - reference.captures[player]
            wins = [
                move
                for move, board in legal.items()
                if reference.count_captures(board) >= required_count
            ]
            assert status.winning_move[0] in (wins or [NO_MOVE])
            capture_inputs = game.get_observations(state)[0, -3:-1, 0, 0] * game.k
            assert capture_inputs == pytest.approx(reference.captures[:: 1 - 2 * player])
            reference.play(legal[move])
            game.apply_actions(state, np.array([move]))
        final_status = game.get_status(state)
        assert (final_status.player[0], reference.get_legal_moves()) == (OVER, {})
        assert final_status.result[0] == np.sign(reference.captures[0] - reference.captures[1])


def test_komi_passes_validation(rng):
    assert validate_game(Komi(rows=4, columns=6), 100, rng).warnings == []
