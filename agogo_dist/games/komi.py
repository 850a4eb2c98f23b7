"""Komi, agogo's capture game: the first to capture k stones wins."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from agogo_dist.games import grid, stones
from agogo_dist.games.cell_flags import FLAGS_LENGTH, fill_planes
from agogo_dist.games.encoding import Encoding, Symmetry
from agogo_dist.games.game import NO_MOVE, OVER
from agogo_dist.games.jit import jit, jit_helper
from agogo_dist.games.stones import BLACK, COLOUR, COLUMNS, EMPTY, PLAYER, ROWS, WHITE
from agogo_dist.utils.config_base import Config, bounded_field
from agogo_dist.utils.errors import AgogoError

K, CAPTURES = stones.FIRST_GAME_FIELD, stones.FIRST_GAME_FIELD + 1  # a count for each player


@dataclass(frozen=True)
class KomiConfig(Config):
    rows: int = bounded_field(5, ge=1, le=grid.MAX_SIDE)
    columns: int = bounded_field(5, ge=1, le=grid.MAX_SIDE)
    k: int = bounded_field(3, ge=1, le=1_000)

    def __post_init__(self) -> None:
        if self.rows * self.columns == 1:
            raise AgogoError("game.rows and game.columns: a board of one point has no legal move")


@jit_helper
def _is_legal(state: np.ndarray, point: int) -> bool:
    if state[point] & COLOUR != EMPTY:
        return False
    count, captures = stones.probe_move(state, point, BLACK + state[PLAYER])
    return count > 0 or captures


@jit
def _observe_flags(state: np.ndarray, flags: np.ndarray, constants: np.ndarray) -> None:
    """After the stone planes: own and opponent's captures / k, and whether Black is to move."""
    player = state[PLAYER]
    stones.flag_stones(state, flags)
    constants[0] = state[CAPTURES + player] / state[K]
    constants[1] = state[CAPTURES + 1 - player] / state[K]
    constants[2] = player == 0


class Komi(stones.StoneGame):
    name, config_type = "komi", KomiConfig
    observe_flags = staticmethod(_observe_flags)

    def __init__(self, **settings: Any) -> None:
        config = KomiConfig(**settings)
        self.settings, self.rows, self.columns = asdict(config), config.rows, config.columns
        self.k, cells = config.k, config.rows * config.columns
        self.max_moves = cells + 2 * config.k  # each stone stays or is captured
        self.encoding = Encoding(
            shape=(stones.STONE_PLANES + 3, config.rows, config.columns),
            moves=cells,
            binary=stones.STONE_PLANES,
            constant=3,
            moves_are_cells=True,
        )

    def first_state(self) -> np.ndarray:
        state = self.create_empty_board()
        state[K] = self.k
        return state

    @staticmethod
    @jit
    def player(state: np.ndarray) -> int:
        if max(state[CAPTURES], state[CAPTURES + 1]) < state[K]:
            for point in range(stones.BOARD, len(state)):
                if _is_legal(state, point):
                    return state[PLAYER]
        return OVER

    @staticmethod
    @jit
    def legal_moves(state: np.ndarray, legal: np.ndarray) -> None:
        for row in range(state[ROWS]):
            for column in range(state[COLUMNS]):
                point = stones.get_point(state, row, column)
                legal[row * state[COLUMNS] + column] = _is_legal(state, point)

    @staticmethod
    @jit
    def play(state: np.ndarray, move: int) -> None:
        player, point = state[PLAYER], stones.cell_to_point(state, move)
        state[CAPTURES + player] += stones.place_stone(state, point, BLACK + player)
        state[PLAYER] = 1 - player

    @staticmethod
    @jit
    def result(state: np.ndarray) -> tuple[float, float]:
        lead = state[CAPTURES] - state[CAPTURES + 1]
        return float(np.sign(lead)), float(np.sign(-lead))

    @staticmethod
    @jit
    def winning_move(state: np.ndarray) -> int:
        player, capture_counts = state[PLAYER], np.zeros(len(state), np.int32)
        for point in range(stones.BOARD, len(state)):
            liberty = state[point] >> stones.XOR_SHIFT
            if state[point] & (stones.COUNT | COLOUR) == stones.ONE_LIBERTY | WHITE - player:
                capture_counts[liberty] += 1
                if state[CAPTURES + player] + capture_counts[liberty] >= state[K]:
                    return stones.point_to_cell(state, liberty)
        return NO_MOVE

    @staticmethod
    @jit
    def observe(state: np.ndarray, planes: np.ndarray) -> None:
        flags, constants = np.empty(FLAGS_LENGTH, np.int32), np.empty(3, np.float32)
        _observe_flags(state, flags, constants)
        fill_planes(planes, flags, stones.STONE_PLANES, constants)

    def symmetries(self) -> list[Symmetry]:
        return grid.symmetries(self.rows, self.columns)

    def draw(self, state: np.ndarray) -> str:
        counts = f"X has captured {state[CAPTURES]} and O {state[CAPTURES + 1]}, of {self.k}"
        return f"{grid.format_board(self.stones(state))}\n{counts}"
