"""The batched game interface: the only access to a game from the rest of the library."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agogo_dist.games import grid
from agogo_dist.games.encoding import Encoding, Symmetry
from agogo_dist.utils.config_base import Config
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode

OVER = -1
"""The player of a terminal state."""

NO_MOVE = -1

_OVER_ROW, _NO_MOVE_ROW = np.array([OVER], np.int8), np.array([NO_MOVE], np.int32)
"""Repeating these is several times faster than `np.full` for a small batch."""

ENCODE_CHUNK_FLOATS = 2**17
"""Observations are packed in chunks of this size, which fit in the CPU cache."""

States = np.ndarray
"""[positions, state size]. Rows are opaque outside the game: other code indexes and copies them."""


class Status(NamedTuple):
    player: np.ndarray
    """[positions] int8: the player to move (0 or 1), or OVER. Turns need not alternate."""
    result: np.ndarray
    """[positions] float32: for player 0, from -1 to 1, in terminal states."""
    legal: np.ndarray
    """[positions, moves] bool: all false in terminal states."""
    winning_move: np.ndarray
    """[positions] int32: a move that wins immediately, or NO_MOVE."""

    @classmethod
    def create_empty(cls, count: int, moves: int) -> Status:
        return cls(
            player=_OVER_ROW.repeat(count),
            result=np.zeros(count, np.float32),
            legal=np.zeros((count, moves), bool),
            winning_move=_NO_MOVE_ROW.repeat(count),
        )


class IllegalMoveError(AgogoError):
    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index
        """The index of the move list that contains the illegal move."""


class Game(ABC):
    """A two-player, zero-sum game of perfect information, many positions at a time."""

    name: str
    settings: dict[str, Any]
    """With `name`, the arguments of `create_game`."""
    config_type: type[Config]
    """The dataclass that validates the settings of a built-in game."""
    overridable_settings: tuple[str, ...] = ()
    """The settings that may differ from those that a model was trained with."""
    code: UserCode | None = None
    """The user's file that defines it."""
    version = 1
    """Incremented when a change of rules or inputs invalidates stored models and games."""
    max_moves: int
    """The maximum length of a game."""
    encoding: Encoding

    @property
    def is_compiled(self) -> bool:
        """Whether the rules are compiled. If not, they dominate the cost of self-play."""
        return False

    @property
    def prunes_moves(self) -> bool:
        """Whether `get_search_status` may omit legal moves."""
        return type(self).get_search_status is not Game.get_search_status

    @abstractmethod
    def create_initial_states(self, count: int) -> States:
        """`count` copies of the initial state."""

    @abstractmethod
    def apply_actions(self, states: States, moves: np.ndarray) -> None:
        """Apply the legal `moves` [positions] to `states`, in place."""

    @abstractmethod
    def get_status(self, states: States) -> Status: ...

    @abstractmethod
    def get_observations(self, states: States) -> np.ndarray:
        """[positions, *encoding.shape] float32: from the perspective of the player to move."""

    def get_search_status(self, states: States) -> Status:
        """The status with `legal` pruned to the moves that MCTS considers."""
        return self.get_status(states)

    def copy_states(self, states: States, sources: np.ndarray, first: int) -> None:
        """Copy the rows `sources` [count] int64 to the later rows from `first`, which hold states
        or zeros."""
        states[:first].take(sources, axis=0, out=states[first : first + len(sources)], mode="clip")

    def randomize_variants(self, states: States, rng: np.random.Generator) -> np.ndarray:
        """Randomize a parameter such as komi in initial `states`. Returns it, [positions]."""
        return np.zeros(len(states))

    def get_ownership(self, states: States) -> np.ndarray:
        """[positions, cells] float32: from 1 for player 0 to -1 for player 1."""
        raise NotImplementedError("encoding.ownership requires get_ownership")

    def get_scores(self, states: States) -> np.ndarray:
        """[positions] float64: player 0's lead in points."""
        raise NotImplementedError("encoding.clear_lead requires get_scores")

    def get_results(self, states: States) -> np.ndarray:
        """[positions, 2] float64: each player's result in terminal states."""
        return self.get_status(states).result[:, None] * [1, -1]

    def stones(self, state: np.ndarray) -> np.ndarray | None:
        """For a game that is drawn as a grid: [rows, columns] of 0 for empty, or 1 + the player."""
        return None

    def draw(self, state: np.ndarray) -> str:
        """One position as text."""
        return str(state) if (stones := self.stones(state)) is None else grid.format_board(stones)

    def move_name(self, move: int) -> str:
        """A name with no spaces. Case is ignored when names are read."""
        return str(move + 1)

    def symmetries(self) -> list[Symmetry]:
        """The symmetries other than the identity."""
        return []

    def encode_inputs(self, states: States, legal: np.ndarray) -> np.ndarray:
        """[positions, encoding.row_bytes] uint8: the packed inputs, as sent, cached and stored."""
        size = max(16, ENCODE_CHUNK_FLOATS // self.encoding.size)
        chunks = (slice(start, start + size) for start in range(0, max(1, len(states)), size))
        return np.concatenate(
            [self.encoding.pack(self.get_observations(states[c]), legal[c]) for c in chunks]
        )

    def get_auxiliary_targets(self, states: States) -> np.ndarray:
        """[positions, encoding.extras] float32: for player 0, in terminal states."""
        extras = np.zeros((len(states), self.encoding.extras), np.float32)
        if self.encoding.ownership:
            extras[:, : self.encoding.cells] = self.get_ownership(states)
        if self.encoding.clear_lead:
            extras[:, -1] = self.get_scores(states) / self.encoding.clear_lead
        return extras

    def get_move_names(self, state: np.ndarray, moves: Sequence[int]) -> list[str]:
        """The names of `moves`, which are legal in `state`. Names may depend on the state."""
        return [self._names_by_move[move] for move in moves]

    def get_all_move_names(self) -> list[str]:
        """By move index, where names do not depend on the position. Empty for a nameless move."""
        return self._names_by_move

    def parse_moves(self, states: States, names: Sequence[str]) -> np.ndarray:
        """[positions] int64: the move with the given name in each state, or NO_MOVE."""
        return np.array([self._moves_by_name.get(name.casefold(), NO_MOVE) for name in names])

    def format_moves(self, moves: Sequence[int]) -> list[str]:
        """The names of a game's moves."""
        names, state = [], self.create_initial_states(1)
        for ply, move in enumerate(moves):
            if ply:
                self.apply_actions(state, np.array(moves[ply - 1 : ply]))
            names += self.get_move_names(state[0], [move])
        return names

    def replay_moves(self, games: Sequence[Sequence[str]]) -> tuple[States, np.ndarray]:
        """The state after each list of move names, and [games] int8: the player who moved last."""
        states, last_movers = self.create_initial_states(len(games)), np.zeros(len(games), np.int8)
        indices, errors = np.arange(len(games)), []
        for ply in itertools.count():
            indices = indices[[len(games[index]) > ply for index in indices.tolist()]]
            if not len(indices):
                break
            names = [games[index][ply] for index in indices.tolist()]
            active_states = states[indices]
            moves, status = self.parse_moves(active_states, names), self.get_status(active_states)
            is_legal = (moves != NO_MOVE) & status.legal[np.arange(len(moves)), moves]
            if not is_legal.all():
                row = int(is_legal.argmin())
                legal_moves = np.flatnonzero(status.legal[row]).tolist()
                legal = " ".join(self.get_move_names(active_states[row], legal_moves))
                reason = f"is not legal (legal: {legal})" if legal else "comes after the game's end"
                message = f"move {ply + 1}, {names[row][:40]!r}, {reason}"
                errors.append(IllegalMoveError(indices[row], message))
            indices = indices[is_legal]
            last_movers[indices], active_states = status.player[is_legal], active_states[is_legal]
            self.apply_actions(active_states, moves[is_legal])
            states[indices] = active_states
        if errors:
            raise min(errors, key=lambda error: error.index)
        return states, last_movers

    def __str__(self) -> str:
        name = Path(self.code.path).name if self.code else self.name
        return " ".join([name, *(f"{key}={value}" for key, value in self.settings.items())])

    @cached_property
    def state_bytes(self) -> int:
        return self.create_initial_states(1).nbytes

    @cached_property
    def _names_by_move(self) -> list[str]:
        return [self.move_name(move) for move in range(self.encoding.moves)]

    @cached_property
    def _moves_by_name(self) -> dict[str, int]:
        return {name.casefold(): move for move, name in enumerate(self._names_by_move)}
