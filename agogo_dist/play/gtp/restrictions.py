"""Go with moves excluded from the first plies of a search, for the `avoid` and `allow` tags."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agogo_dist.games.game import NO_MOVE, OVER, States, Status
from agogo_dist.games.go import Go


class Restriction(NamedTuple):
    is_allow_list: bool
    player: int
    moves: list[int]
    depth: int
    """The number of plies to which it applies, counting the root's."""


class RestrictedGo(Go):
    """Excluded moves are illegal. A player with no other move may pass."""

    def __init__(self, game: Go, root: States, restrictions: Sequence[Restriction]) -> None:
        super().__init__(**game.settings)
        self._root_ply, self._restrictions = root[0, -1], restrictions

    def get_status(self, states: States) -> Status:
        status = super().get_status(states)
        allowed, avoided = self._get_listed_moves(states, status.player)
        legal = status.legal & ~avoided & (allowed | ~allowed.any(1, keepdims=True))
        legal[:, self.pass_move] |= ~legal.any(1) & (status.player != OVER)
        status.winning_move[~legal[np.arange(len(states)), status.winning_move]] = NO_MOVE
        return status._replace(legal=legal)

    def get_search_status(self, states: States) -> Status:
        """A move that Go's search prunes is kept if it is in an allow list, or nothing else is."""
        status = self.get_status(states)
        allowed, _ = self._get_listed_moves(states, status.player)
        preferred = status.legal & (super().get_search_status(states).legal | allowed)
        legal = np.where(preferred.any(1, keepdims=True), preferred, status.legal)
        return status._replace(legal=legal)

    def _get_listed_moves(self, states: States, players: np.ndarray) -> np.ndarray:
        """bool [2, positions, moves]: the allowed moves, and the avoided moves."""
        listed = np.zeros((2, len(states), self.encoding.moves), bool)
        depths = states[:, -1] - self._root_ply
        for is_allow_list, player, moves, depth in self._restrictions:
            rows = np.flatnonzero((players == player) & (depths < depth))
            listed[0 if is_allow_list else 1, rows[:, None], moves] = True
        return listed
