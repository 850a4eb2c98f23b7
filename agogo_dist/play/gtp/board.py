"""An editable Go position, with set-up stones, moves by either player, and undo."""

from collections.abc import Collection

import numpy as np

from agogo_dist.games import stones
from agogo_dist.games.game import OVER, Game, States
from agogo_dist.games.go import MAX_KOMI, Go
from agogo_dist.games.stones import BLACK, EMPTY, PLAYER, WHITE
from agogo_dist.utils.errors import AgogoError


def require_go(game: Game, purpose: str) -> Go:
    if not isinstance(game, Go):
        raise AgogoError(f"{purpose} is for Go, not for {game}")
    return game


class GoBoard:
    """A change that raises an error leaves the board unchanged."""

    def __init__(self, game: Go, komi: float) -> None:
        self.game, self.handicap = game, 0
        self.states: States = np.append(game.create_empty_board(), np.int32(0))[None]
        """A batch of one position. It is replaced, never mutated."""
        self._undo_stack: list[States] = []
        self.set_komi(komi)

    @property
    def player(self) -> int:
        return int(self.states[0, PLAYER])

    @property
    def stones(self) -> np.ndarray:
        """int [cells]: EMPTY, BLACK or WHITE."""
        return self.game.stones(self.states[0]).ravel()

    @property
    def is_over(self) -> bool:
        return self.game.get_status(self.states).player[0] == OVER

    def set_komi(self, komi: float) -> None:
        if not abs(komi) <= MAX_KOMI:
            raise AgogoError(f"komi must be from {-MAX_KOMI} to {MAX_KOMI}, not {komi}")
        self.komi, self.states = komi, self.states.copy()
        self.game.set_komi(self.states, komi)

    def get_states_for(self, player: int) -> States:
        """The position with this player to move."""
        states = self.states.copy()
        self.game.set_turn(states[0], player)
        # GTP and SGF games may exceed max_moves, so the ply counter is clamped.
        states[0, -1] = min(states[0, -1], self.game.max_moves // 2)
        return states

    def play(self, player: int, move: int) -> None:
        """Execute any move on an empty point: ko and suicide rules bind only the search."""
        if move != self.game.pass_move and self.stones[move] != EMPTY:
            raise AgogoError("illegal move")
        states = self.get_states_for(player)
        self.game.apply_actions(states, np.array([move]))
        self._undo_stack.append(self.states)
        self.states = states

    def record_no_op(self) -> None:
        """A pass after the end: it changes nothing, but can be undone."""
        self._undo_stack.append(self.states)

    def undo(self) -> None:
        if not self._undo_stack:
            raise AgogoError("cannot undo")
        self.states = self._undo_stack.pop()
        self.set_komi(self.komi)

    def set_up(
        self, black: Collection[int], white: Collection[int] = (), empty: Collection[int] = ()
    ) -> None:
        """This cannot be undone, nor can any move before it."""
        states = self.states.copy()
        self.game.set_stones(states[0, :-1], {BLACK: black, WHITE: white, EMPTY: empty})
        points = self.game.get_points(states[0])
        has_no_liberty = stones.get_liberty_count.py_func(points) == 0
        if (has_no_liberty & (points & stones.COLOUR != EMPTY)).any():
            raise AgogoError("the set-up leaves stones with no liberty")
        self.states, self._undo_stack = states, []

    def place_handicap(self, cells: Collection[int]) -> None:
        self.set_up(cells)
        self.states, self.handicap = self.get_states_for(1), len(cells)
