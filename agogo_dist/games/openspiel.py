"""An adapter for OpenSpiel's two-player, deterministic games of perfect information."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from agogo_dist.games import grid
from agogo_dist.games.encoding import Encoding, Symmetry
from agogo_dist.games.game import NO_MOVE, Game, States, Status
from agogo_dist.games.random_play import play_random_games
from agogo_dist.games.validation import find_symmetry_violation
from agogo_dist.utils.config_base import Config
from agogo_dist.utils.errors import AgogoError

MAX_GAME_LENGTH = 512
"""Chess allows thousands of moves. At this many, or twice the cells, a game is drawn."""
SAMPLE_GAME_COUNT = 16


@dataclass(frozen=True)
class OpenSpielConfig(Config):
    spec: str = ""


class OpenSpiel(Game):
    """A row holds one OpenSpiel state. It is never mutated, so copies of the row may share it."""

    name, config_type = "openspiel", OpenSpielConfig

    def __init__(self, spec: str = "") -> None:
        self.settings, game = {"spec": spec}, _load_game(spec)
        self._initial_state = game.new_initial_state()
        self._first_player = self._initial_state.current_player()  # 1 in chess
        self._utility_range = game.min_utility(), game.max_utility()
        shape = game.observation_tensor_shape()
        # One more plane, or vector entry, encodes the player to move.
        shape = (shape[0] + 1, *shape[1:]) if len(shape) == 3 else (math.prod(shape) + 1,)
        self.encoding = Encoding(shape, game.num_distinct_actions(), constant=1)
        self.max_moves = min(game.max_game_length(), max(MAX_GAME_LENGTH, 2 * self.encoding.cells))
        self.state_bytes = 4 * self.encoding.size + 16 * self.max_moves
        self.encoding = replace(self.encoding, moves_are_cells=self._detect_cell_moves())

    def create_initial_states(self, count: int) -> States:
        states = np.empty((count, 1), object)
        states.fill(self._initial_state)
        return states

    def apply_actions(self, states: States, moves: np.ndarray) -> None:
        for row, move in enumerate(moves.tolist()):
            states[row, 0] = states[row, 0].child(move)

    def get_status(self, states: States) -> Status:
        status = Status.create_empty(len(states), self.encoding.moves)
        low, high = self._utility_range
        for row, state in enumerate(states[:, 0]):
            if (player := state.current_player()) < 0:
                utility = state.returns()[self._first_player]
                status.result[row] = 2 * (utility - low) / (high - low) - 1
            elif state.move_number() < self.max_moves:
                status.player[row] = player != self._first_player
                status.legal[row].put(state.legal_actions(), True)
        return status

    def get_observations(self, states: States) -> np.ndarray:
        flat = np.empty((len(states), self.encoding.size), np.float32)
        cells = self.encoding.cells
        for row, state in enumerate(states[:, 0]):
            player = max(0, state.current_player())
            flat[row, :-cells] = state.observation_tensor(player)
            flat[row, -cells:] = player == self._first_player
        return flat.reshape(-1, *self.encoding.shape)

    def draw(self, state: np.ndarray) -> str:
        return str(state[0]).rstrip()

    def get_move_names(self, state: np.ndarray, moves: Sequence[int]) -> list[str]:
        names = _get_legal_move_names(state[0])
        return [names[move] for move in moves]

    def parse_moves(self, states: States, names: Sequence[str]) -> np.ndarray:
        moves = []
        for state, name in zip(states[:, 0], names, strict=True):
            pairs = _get_legal_move_names(state).items()
            # In chess, bxc3 and Bxc3 can both be legal, so an exact match takes precedence.
            exact = [move for move, each in pairs if each == name]
            matches = exact or [move for move, each in pairs if each.casefold() == name.casefold()]
            moves.append(matches[0] if len(matches) == 1 else NO_MOVE)
        return np.array(moves)

    def symmetries(self) -> list[Symmetry]:
        """OpenSpiel declares none, so these are the grid symmetries that hold in random games."""
        if not self.encoding.moves_are_cells:
            return []
        _, rows, columns = self.encoding.shape
        candidates = grid.symmetries(rows, columns, self.encoding.moves - rows * columns)
        return [s for s in candidates if not find_symmetry_violation(self, s, self._sample_games)]

    @cached_property
    def _sample_games(self) -> np.ndarray:
        return play_random_games(self, SAMPLE_GAME_COUNT, np.random.default_rng(0))

    def _detect_cell_moves(self) -> bool:
        """Whether, in random games, each move changes the cell with the same index."""
        cells = self.encoding.cells
        if len(self.encoding.shape) != 3 or not 0 <= self.encoding.moves - cells <= 2:
            return False
        for moves in self._sample_games:
            state = self._initial_state
            for move in moves[moves != NO_MOVE].tolist():
                before, state = state, state.child(move)
                views = [each.observation_tensor(0)[move::cells] for each in (before, state)]
                if move < cells and views[0] == views[1]:
                    return False
        return True


def _get_legal_move_names(state: Any) -> dict[int, str]:
    names = {move: "_".join(state.action_to_string(move).split()) for move in state.legal_actions()}
    counts = Counter(names.values())
    return {move: name if counts[name] == 1 else f"{name}#{move}" for move, name in names.items()}


def _load_game(spec: str) -> Any:
    try:
        import pyspiel
    except ImportError:
        raise AgogoError("game=openspiel needs OpenSpiel: pip install open_spiel") from None
    game_types = {each.short_name: each for each in pyspiel.registered_games()}
    if spec.partition("(")[0] not in game_types:
        supported = (name for name, each in game_types.items() if not _list_limitations(each))
        names = ", ".join(sorted(supported))
        raise AgogoError(f"game.spec={spec}: OpenSpiel has no such game (supported: {names})")
    try:
        game = pyspiel.load_game(spec)
    except (pyspiel.SpielError, LookupError, ValueError) as error:
        raise AgogoError(f"game.spec={spec}: {str(error).strip().splitlines()[0]}") from None
    players = game.num_players()
    reasons = [f"it is for {players} player{'s' * (players > 1)}, not 2"] * (players != 2)
    if reasons := reasons + _list_limitations(game.get_type()):
        raise AgogoError(f"game.spec={spec} cannot be trained: {'; '.join(reasons)}")
    return game


def _list_limitations(game_type: Any) -> list[str]:
    reasons = {
        "it has chance moves": game_type.chance_mode.name != "DETERMINISTIC",
        "it has hidden information": game_type.information.name == "IMPERFECT_INFORMATION",
        "its players do not take turns": game_type.dynamics.name != "SEQUENTIAL",
        "it is not zero-sum": game_type.utility.name not in ("ZERO_SUM", "CONSTANT_SUM"),
        "it gives no observation tensor": not game_type.provides_observation_tensor,
    }
    return [reason for reason, applies in reasons.items() if applies]
