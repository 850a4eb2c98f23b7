"""What a match requires of players, of external engines and of game-specific code."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from agogo_dist.games.game import Game, States

RANDOM, ROLLOUT, GUMBEL = "random", "rollout:", "gumbel:"
RESIGN = -2

Player = Callable[[States, np.ndarray], np.ndarray]
"""(states, int move histories [games, max_moves] padded with NO_MOVE) -> [games] move or RESIGN."""


@runtime_checkable
class ExternalEngine(Protocol):
    """A `Player` in a subprocess. It plays one game at a time."""

    name: str

    def __init__(self, game: Game, command: str, timeout_seconds: float) -> None: ...
    @staticmethod
    def require_game(game: Game) -> Game:
        """Return `game`, or raise AgogoError if the protocol does not support it."""

    def start_game(self) -> None: ...
    def __call__(self, states: States, moves: np.ndarray) -> np.ndarray: ...
    def close(self) -> None: ...


class FinishedGame(NamedTuple):
    """`result` is for player 0. `score` and `disputes` (engines' differing scores) are text."""

    moves: list[int]
    states: States
    result: float
    resigned: bool
    score: str = ""
    disputes: Sequence[str] = ()


class GameAdapter:
    """The game-specific parts of a match. These defaults suit any game."""

    selfplay_settings: tuple[str, ...] = ()
    """Game settings that do not affect a match, so that its models may differ in them."""

    def __init__(self, game: Game) -> None:
        self.game = game

    def create_engine_opponent(self, predictor: Callable, simulations: int) -> Player | None:
        """A player that follows external engines' conventions, or None if plain MCTS does."""
        return None

    def adjudicate(self, finished: FinishedGame, engines: Sequence[ExternalEngine]) -> FinishedGame:
        return finished

    def encode_game(self, finished: FinishedGame, names: Sequence[str]) -> dict[str, bytes]:
        """Records in the game's own formats, by file suffix. `names` are in seat order."""
        return {}
