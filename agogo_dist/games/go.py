"""Go: its settings, handicaps, and the editing of positions."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from agogo_dist.games import go_rules, grid, stones
from agogo_dist.games.encoding import Encoding, Symmetry
from agogo_dist.games.game import States
from agogo_dist.games.go_rules import (
    FREE_STONES,
    HISTORY_COUNT,
    KOMI,
    LAST_POINTS,
    PASSES,
    SUICIDE,
    SUPERKO,
)
from agogo_dist.games.stones import BLACK, PLAYER
from agogo_dist.utils.config_base import Config, bounded_field
from agogo_dist.utils.errors import AgogoError

MAX_KOMI = 1_000
WIDE_KOMI_FRACTION, WIDE_KOMI_FACTOR = 0.1, 4


@dataclass(frozen=True)
class GoConfig(Config):
    size: int = bounded_field(9, ge=2, le=19)
    komi: float = bounded_field(7.5, ge=-MAX_KOMI, le=MAX_KOMI)
    komi_spread: float = bounded_field(2.0, ge=0, le=100)
    handicap: int = bounded_field(0, ge=0)
    free_handicap: bool = False
    ko: Literal["positional", "simple"] = "positional"
    suicide: bool = False

    def __post_init__(self) -> None:
        max_handicap = self.size**2 - 1 if self.free_handicap else get_max_fixed_handicap(self.size)
        if self.handicap == 1 or self.handicap > max_handicap:
            kind = "free" if self.free_handicap else "fixed"
            valid_range = f"2 to {max_handicap} stones"
            raise AgogoError(
                f"game.handicap: a {kind} handicap on {self.size} x {self.size}"
                f" is {valid_range if max_handicap else 'not defined; set game.free_handicap=true'}"
            )


def get_max_fixed_handicap(size: int) -> int:
    return 0 if size < 7 else 9 if size % 2 and size > 7 else 4


def get_handicap_cells(size: int, count: int) -> list[int]:
    """The cells that the GTP specification gives."""
    low = 3 if size >= 12 else 2
    middle, high = size // 2, size - 1 - low
    positions = [(low, low), (high, high), (high, low), (low, high)]
    positions += [(middle, low), (middle, high), (low, middle), (high, middle)]
    if count in (5, 7, 9):
        positions.insert(count - 1, (middle, middle))
    return [row * size + column for row, column in positions[:count]]


def format_score(lead: float) -> str:
    """Black's lead, as GTP and SGF write it."""
    return f"{'B' if lead > 0 else 'W'}+{abs(lead):g}" if lead else "0"


class Go(stones.StoneGame):
    name, config_type = "go", GoConfig
    overridable_settings = "komi", "komi_spread", "handicap", "free_handicap", "ko", "suicide"

    player = staticmethod(go_rules.player)
    legal_moves = staticmethod(go_rules.legal_moves)
    sensible_moves = staticmethod(go_rules.sensible_moves)
    play = staticmethod(go_rules.play)
    result = staticmethod(go_rules.result)
    winning_move = staticmethod(go_rules.winning_move)
    observe = staticmethod(go_rules.observe)
    observe_flags = staticmethod(go_rules.observe_flags)
    ownership = staticmethod(go_rules.ownership)
    score = staticmethod(go_rules.score)

    def __init__(self, **settings: Any) -> None:
        config = self.config = GoConfig(**settings)
        self.settings, self.rows, self.columns = asdict(config), config.size, config.size
        self.pass_move = config.size**2
        self.max_moves = 3 * config.size**2 + 20
        self.encoding = Encoding(
            shape=(go_rules.PLANES, config.size, config.size),
            moves=self.pass_move + 1,
            binary=go_rules.BINARY_PLANES,
            constant=go_rules.PLANES - go_rules.BINARY_PLANES,
            moves_are_cells=True,
            ownership=True,
            clear_lead=2.0 * config.size,
        )
        fixed_count = 0 if config.free_handicap else config.handicap
        self._handicap = get_handicap_cells(config.size, fixed_count)

    def replace_settings(self, **settings: Any) -> Go:
        """A state holds its own komi, ko and suicide settings, so either game can search it."""
        merged = self.settings | settings
        return self if merged == self.settings else Go(**merged)

    def create_empty_board(self) -> np.ndarray:
        board = super().create_empty_board()
        history_start = go_rules.get_history_start(board)
        state = np.pad(board, (0, history_start - len(board) + 2 * self.max_moves))
        state[SUPERKO], state[SUICIDE] = self.config.ko == "positional", self.config.suicide
        self.set_komi(state, self.config.komi)
        state[HISTORY_COUNT] = 1  # the empty board's key is 0
        return state

    def first_state(self) -> np.ndarray:
        state = self.create_empty_board()
        if self._handicap:
            self.set_stones(state, {BLACK: self._handicap})
            self.set_turn(state, 1)
        else:
            state[FREE_STONES] = self.config.handicap
        return state

    def copy_states(self, states: States, sources: np.ndarray, first: int) -> None:
        if self.code:  # a user's subclass may keep its own values at the end of a state
            super().copy_states(states, sources, first)
        else:
            go_rules.copy_states(states, sources, first)

    def randomize_variants(self, states: States, rng: np.random.Generator) -> np.ndarray:
        is_wide = rng.random(len(states)) < WIDE_KOMI_FRACTION
        spread = self.config.komi_spread * np.where(is_wide, WIDE_KOMI_FACTOR, 1)
        # An integer offset: with an integer komi, weak players agree to draws by passing early.
        komi = self.config.komi + np.round(rng.normal(0, spread))
        self.set_komi(states, komi)
        return komi

    def symmetries(self) -> list[Symmetry]:
        candidates, cells = grid.symmetries(self.rows, self.columns, other_moves=1), self._handicap
        return [each for each in candidates if set(each.cells[cells]) == set(cells)]

    def __str__(self) -> str:
        defaults = asdict(GoConfig()) | {"size": None, "komi": None}
        items = [f"{key}={value}" for key, value in self.settings.items() if value != defaults[key]]
        return " ".join([self.name, *items])

    # Editing, in place

    def set_komi(self, states: np.ndarray, komi: float | np.ndarray) -> None:
        states[..., KOMI] = np.round(100 * komi)

    def set_stones(self, state: np.ndarray, cells: Mapping[int, Iterable[int]]) -> None:
        """Set `cells` (by colour) without captures. `state` excludes the move counter."""
        points, colours = self.get_points(state), self.stones(state).ravel()
        for colour in cells:
            colours[list(cells[colour])] = colour
        points[points != stones.EMPTY] = stones.VACATED
        for cell in np.flatnonzero(colours):
            stones.add_stone(state, stones.cell_to_point(state, cell), int(colours[cell]))
        state[LAST_POINTS : LAST_POINTS + 2] = state[PASSES] = 0
        go_rules.record_position(state)

    def set_turn(self, state: np.ndarray, player: int) -> None:
        """Two passes by one player do not end a game, and after its end play may resume."""
        state[PASSES] = min(1, state[PASSES]) if state[PLAYER] == player else 0
        state[PLAYER] = player
