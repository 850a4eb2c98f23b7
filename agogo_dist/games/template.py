"""A game for agogo-dist. As written it is three in a row on a 3 x 4 board: edit the rules.

    agogo check FILE
    python -m agogo_dist.launch game=custom game.path=FILE run.minutes=2

A state is a list of integers. Rules that use only numbers, loops and NumPy arrays are compiled
by Numba, with the functions that they call. Any other Python works too, more slowly.
"""

import numpy as np

from agogo_dist.games import grid
from agogo_dist.games.encoding import Encoding, Symmetry
from agogo_dist.games.game import OVER
from agogo_dist.games.rules import Rules

ROWS, COLUMNS = 3, 4
CELLS = ROWS * COLUMNS
# The state is the cells (0 if empty, else 1 + the player), the player to move, and the winner.
TURN, WINNER = CELLS, CELLS + 1
NO_WINNER = -1


def count_in_line(state: np.ndarray, cell: int, up: int, right: int) -> int:
    """The number of consecutive stones of the same player after `cell`, in one direction."""
    row, column, count = cell // COLUMNS + up, cell % COLUMNS + right, 0
    while 0 <= row < ROWS and 0 <= column < COLUMNS:
        if state[row * COLUMNS + column] != state[cell]:
            break
        row, column, count = row + up, column + right, count + 1
    return count


class MyGame(Rules):
    encoding = Encoding(shape=(2, ROWS, COLUMNS), moves=CELLS, moves_are_cells=True)
    max_moves = CELLS  # after this many moves, the game ends and `result` is called

    def first_state(self) -> list[int]:
        return [0] * CELLS + [0, NO_WINNER]

    @staticmethod
    def player(state: np.ndarray) -> int:
        """The player to move: 0, 1 or OVER. Turns need not alternate."""
        if state[WINNER] != NO_WINNER or state[:CELLS].all():
            return OVER
        return state[TURN]

    @staticmethod
    def legal_moves(state: np.ndarray, legal: np.ndarray) -> None:
        for cell in range(CELLS):
            legal[cell] = state[cell] == 0

    @staticmethod
    def play(state: np.ndarray, move: int) -> None:
        """The only rule that may change the state."""
        state[move] = 1 + state[TURN]
        for up, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
            ahead = count_in_line(state, move, up, right)
            if 1 + ahead + count_in_line(state, move, -up, -right) >= 3:
                state[WINNER] = state[TURN]
        state[TURN] = 1 - state[TURN]

    @staticmethod
    def result(state: np.ndarray) -> tuple[float, float]:
        """For player 0 and for player 1."""
        if state[WINNER] == NO_WINNER:
            return 0.0, 0.0
        return (1.0, -1.0) if state[WINNER] == 0 else (-1.0, 1.0)

    @staticmethod
    def observe(state: np.ndarray, planes: np.ndarray) -> None:
        """The network's input: the stones of the player to move, then the opponent's."""
        for cell in range(CELLS):
            if state[cell]:
                planes[int(state[cell] != 1 + state[TURN]), cell // COLUMNS, cell % COLUMNS] = 1

    # The rest is optional.

    def move_name(self, move: int) -> str:
        return grid.cell_name(move, COLUMNS)

    def symmetries(self) -> list[Symmetry]:
        return grid.symmetries(ROWS, COLUMNS)

    def stones(self, state: np.ndarray) -> np.ndarray:
        """[rows, columns], for rendering. With no grid, define `draw`, which returns text."""
        return state[:CELLS].reshape(ROWS, COLUMNS)
