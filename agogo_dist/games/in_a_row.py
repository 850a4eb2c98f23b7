"""Games won by a line of k stones: m,n,k games, and Connect Four, which adds gravity."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from agogo_dist.games import grid
from agogo_dist.games.cell_flags import FLAGS_LENGTH, fill_planes
from agogo_dist.games.encoding import Encoding, Symmetry
from agogo_dist.games.game import NO_MOVE, OVER
from agogo_dist.games.jit import jit, jit_helper, jit_without_refcounts
from agogo_dist.games.rules import Rules
from agogo_dist.utils.config_base import Config, bounded_field
from agogo_dist.utils.errors import AgogoError

# A state is these fields, and then the cells.
ROWS, COLUMNS, K, GRAVITY, PLAYER, WINNER, EMPTY_COUNT, CELLS = range(8)
NO_WINNER = -1

# A cell is a set of flags. Shifted left by the player, all but PLAYABLE are that player's.
STONE, PLAYABLE = 1, 4
ANY_STONE = STONE | STONE << 1
# A line is k cells. These say that a cell is in a line with no stone of the opponent's, and that
# it is among such a line's last two empty cells, or is its last. They repeat for each direction.
POSSIBLE, NEAR, THREAT = 8, 32, 128
DIRECTIONS, DIRECTION_BITS = ((0, 1), (1, 0), (1, 1), (1, -1)), 6
HORIZONTAL, VERTICAL, DIAGONAL, ANTIDIAGONAL = (1 << DIRECTION_BITS * each for each in range(4))
ANY_DIRECTION = HORIZONTAL | VERTICAL | DIAGONAL | ANTIDIAGONAL
ANY_THREAT = THREAT * ANY_DIRECTION
GRAVITY_PLANES, MNK_PLANES = 18, 14
# A bitboard of one row of cells has player 0's bits in its low half and player 1's above.
BOTH_PLAYERS = 1 | 1 << 32


@dataclass(frozen=True)
class InARowConfig(Config):
    rows: int = bounded_field(6, ge=1, le=grid.MAX_SIDE)
    columns: int = bounded_field(6, ge=1, le=grid.MAX_SIDE)
    k: int = bounded_field(4, ge=2)

    def __post_init__(self) -> None:
        if self.k > max(self.rows, self.columns):
            raise AgogoError(
                f"game.k: no line of {self.k} fits on {self.rows} rows and {self.columns} columns"
            )


@dataclass(frozen=True)
class TicTacToeConfig(InARowConfig):
    rows: int = bounded_field(3, ge=1, le=grid.MAX_SIDE)
    columns: int = bounded_field(3, ge=1, le=grid.MAX_SIDE)
    k: int = bounded_field(3, ge=2)


@dataclass(frozen=True)
class ConnectFourConfig(InARowConfig):
    columns: int = bounded_field(7, ge=1, le=grid.MAX_SIDE)


@jit
def stone_at(state: np.ndarray, row: int, column: int) -> int:
    """0 for an empty cell, 1 for player 0's stone and 2 for player 1's."""
    return state[CELLS + row * state[COLUMNS] + column] & ANY_STONE


@jit
def to_move(state: np.ndarray) -> int:
    return state[PLAYER]


@jit_helper
def _count_cells_ahead(state: np.ndarray, row: int, column: int, up: int, right: int) -> int:
    """The number of cells between this one and the edge, in the direction (`up`, `right`)."""
    rows = state[ROWS] - 1 - row if up > 0 else row if up else grid.MAX_SIDE
    columns = state[COLUMNS] - 1 - column if right > 0 else column if right else grid.MAX_SIDE
    return min(rows, columns)


@jit_without_refcounts
def _mark_lines(state: np.ndarray, row: int, column: int) -> None:
    """Update the flags of the row, column and diagonals through a cell, where they can change."""
    center = CELLS + row * state[COLUMNS] + column
    k = state[K]
    for direction, (up, right) in enumerate(DIRECTIONS):
        shift = DIRECTION_BITS * direction
        if not state[center] & 3 * POSSIBLE << shift:
            continue
        behind = _count_cells_ahead(state, row, column, -up, -right)
        length = behind + 1 + _count_cells_ahead(state, row, column, up, right)
        step, stones = up * state[COLUMNS] + right, 0
        first = center - behind * step
        for index in range(length):  # an unsigned index, so Numba does not test for negatives
            cell = state[np.uint64(first + index * step)]
            stones |= (cell & STONE | (cell & STONE << 1) << 31) << index
        possible, near, threats = _find_lines(stones, length, k)
        for index in range(max(0, behind - k + 1), min(length, behind + k)):
            flags = (possible >> index & BOTH_PLAYERS) * POSSIBLE
            flags |= (near >> index & BOTH_PLAYERS) * NEAR
            flags |= (threats >> index & BOTH_PLAYERS) * THREAT
            cell = state[np.uint64(first + index * step)] & ~(63 * POSSIBLE << shift)
            flags = (flags | flags >> 31) & 63 * POSSIBLE
            state[np.uint64(first + index * step)] = cell | flags << shift


@jit_helper
def _find_lines(stones: int, length: int, k: int) -> tuple[int, int, int]:
    """The POSSIBLE, NEAR and THREAT bitboards of a row of `length` cells, from that of `stones`."""
    cells = ((1 << length) - 1) * BOTH_PLAYERS
    empty = cells & ~(((stones | stones >> 32) & (1 << length) - 1) * BOTH_PLAYERS)
    # By each line's first cell: whether it is unblocked, and has over 0, 1 and 2 empty cells.
    unblocked, over_0, over_1, over_2 = cells, 0, 0, 0
    for index in range(k):
        unblocked &= (stones | empty) >> index
        over_2 |= over_1 & empty >> index
        over_1 |= over_0 & empty >> index
        over_0 |= empty >> index
    possible = near = threats = 0
    for index in range(k):
        possible |= unblocked << index
        near |= (unblocked & ~over_2) << index
        threats |= (unblocked & ~over_1) << index
    return possible, near & empty, threats & empty


@jit_without_refcounts
def _observe_flags(state: np.ndarray, flags: np.ndarray, constants: np.ndarray) -> None:
    """Planes 0-3: own and opponent's stones, then threats. 4: playable cells. 5: player == 0.
    Then own and opponent's POSSIBLE, then NEAR, flags for each group of directions. Directions
    share a group if a symmetry exchanges them."""
    player, has_gravity, cells = state[PLAYER], state[GRAVITY], state[CELLS:]
    for index in range(state[ROWS] * state[COLUMNS]):
        cell = np.uint32(cells[index])
        lines = cell // POSSIBLE
        horizontal, vertical = lines & 63, lines // VERTICAL & 63
        diagonal = (lines // DIAGONAL | lines // ANTIDIAGONAL) & 63
        planes = cell & ANY_STONE | (horizontal | vertical | diagonal) >> 4 << 2
        if has_gravity:
            planes |= (horizontal & 15) << 6 | (vertical & 15) << 10 | (diagonal & 15) << 14
        else:
            planes |= ((horizontal | vertical) & 15) << 6 | (diagonal & 15) << 10
        swapped = (planes & 0x15555) << 1 | planes >> 1 & 0x15555
        flags[index] = (swapped if player else planes | 1 << 5) | (cell & PLAYABLE) << 2


class InARow(Rules):
    state_dtype = np.int32
    has_gravity: bool
    config_type: type[InARowConfig]
    observe_flags = staticmethod(_observe_flags)

    def __init__(self, **settings: Any) -> None:
        board = self.board = self.config_type(**settings)
        self.settings = asdict(board)
        self.max_moves = board.rows * board.columns
        planes = GRAVITY_PLANES if self.has_gravity else MNK_PLANES
        self.encoding = Encoding(
            shape=(planes, board.rows, board.columns),
            moves=board.columns if self.has_gravity else self.max_moves,
            binary=planes,
            moves_are_cells=not self.has_gravity,
        )

    def first_state(self) -> np.ndarray:
        board = self.board
        cells = np.full(self.max_moves, POSSIBLE * ANY_DIRECTION)
        cells[: self.encoding.moves] |= PLAYABLE
        fields = board.rows, board.columns, board.k, self.has_gravity, 0, NO_WINNER, len(cells)
        state = np.append(fields, cells).astype(np.int32)
        for cell in range(len(cells)):
            _mark_lines(state, *divmod(cell, board.columns))
        return state

    @staticmethod
    @jit
    def player(state: np.ndarray) -> int:
        return state[PLAYER] if state[WINNER] == NO_WINNER and state[EMPTY_COUNT] else OVER

    @staticmethod
    @jit_without_refcounts
    def legal_moves(state: np.ndarray, legal: np.ndarray) -> None:
        # With gravity, there are as many moves as cells in the top row.
        cells = state[-len(legal) :]
        for move in range(len(legal)):
            legal[move] = not cells[move] & ANY_STONE

    @staticmethod
    @jit_without_refcounts
    def play(state: np.ndarray, move: int) -> None:
        player, columns = state[PLAYER], state[COLUMNS]
        row, column = divmod(move, columns)
        if state[GRAVITY]:
            while row + 1 < state[ROWS] and state[CELLS + row * columns + column] & ANY_STONE:
                row += 1
            if row + 1 < state[ROWS]:
                state[CELLS + (row + 1) * columns + column] |= PLAYABLE
        cell = CELLS + row * columns + column
        if state[cell] & ANY_THREAT << player:
            state[WINNER] = player
        state[cell] = state[cell] & ~PLAYABLE | STONE << player
        state[PLAYER] = 1 - player
        state[EMPTY_COUNT] -= 1
        _mark_lines(state, row, column)

    @staticmethod
    @jit
    def result(state: np.ndarray) -> tuple[float, float]:
        if state[WINNER] == NO_WINNER:
            return 0.0, 0.0
        return (1.0, -1.0) if state[WINNER] == 0 else (-1.0, 1.0)

    @staticmethod
    @jit_without_refcounts
    def winning_move(state: np.ndarray) -> int:
        threat, cells = ANY_THREAT << state[PLAYER], state[CELLS:]
        first = np.int32(len(cells))
        for cell in range(len(cells)):  # with no early exit, so that it is vectorized
            is_win = (np.int32(cells[cell] & threat) != 0) & (cells[cell] & PLAYABLE != 0)
            first = min(first, np.int32(cell if is_win else len(cells)))
        if first == len(cells):
            return NO_MOVE
        return int(first % state[COLUMNS] if state[GRAVITY] else first)

    @staticmethod
    @jit
    def observe(state: np.ndarray, planes: np.ndarray) -> None:
        flags, constants = np.empty(FLAGS_LENGTH, np.int32), np.empty(0, np.float32)
        _observe_flags(state, flags, constants)
        fill_planes(planes, flags, GRAVITY_PLANES if state[GRAVITY] else MNK_PLANES, constants)

    def stones(self, state: np.ndarray) -> np.ndarray:
        cells = state[CELLS : CELLS + self.max_moves]
        return (cells & ANY_STONE).reshape(self.board.rows, self.board.columns)


class MNK(InARow):
    name, config_type, has_gravity = "mnk", InARowConfig, False

    def move_name(self, move: int) -> str:
        return grid.cell_name(move, self.board.columns)

    def symmetries(self) -> list[Symmetry]:
        return grid.symmetries(self.board.rows, self.board.columns)


class TicTacToe(MNK):
    name, config_type = "tictactoe", TicTacToeConfig


class ConnectFour(InARow):
    name, config_type, has_gravity = "connect4", ConnectFourConfig, True

    def symmetries(self) -> list[Symmetry]:
        mirrored = np.arange(self.max_moves).reshape(self.board.rows, -1)[:, ::-1]
        return [Symmetry(cells=mirrored.ravel(), moves=mirrored[0].copy())]

    def draw(self, state: np.ndarray) -> str:
        column_names = [*map(self.move_name, range(self.board.columns))]
        return grid.format_board(self.stones(state), column_names)
