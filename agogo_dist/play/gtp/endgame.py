"""Estimates dead stones, the final score and when to pass, from random rollouts."""

from functools import cached_property

import numpy as np

from agogo_dist.games import stones
from agogo_dist.games.game import States, Status
from agogo_dist.games.go import Go
from agogo_dist.games.go_rules import PASSES
from agogo_dist.games.random_play import run_rollouts
from agogo_dist.games.stones import BLACK, EMPTY, PLAYER, WHITE

DEAD_OWNERSHIP, CONTESTED_OWNERSHIP, SECURE_OWNERSHIP = -0.2, 0.3, 0.9
"""Thresholds on mean ownership, which is from -1 (the opponent's) to 1 (the player's)."""


class Endgame:
    def __init__(self, game: Go, states: States, rollout_count: int = 128) -> None:
        """`states` holds one position."""
        self.game, self.states, self._rollout_count = game, states, rollout_count
        self.stones = game.stones(states[0]).ravel()
        self.opponent_passed = states[0, PASSES] > 0
        self.raw_score = float(game.get_scores(states)[0])
        self._sign, self._colour = 1 - 2 * int(states[0, PLAYER]), BLACK + states[0, PLAYER]
        self._searchable = game.get_search_status(states).legal[0, :-1]
        self._is_owned = self._sign * game.get_ownership(states)[0] > 0

    @cached_property
    def ownership(self) -> np.ndarray:
        """float [cells]: the mean over the rollouts, from 1 for Black to -1 for White."""
        states = np.repeat(self.states, self._rollout_count, axis=0)
        states[:, PASSES] = states[:, -1] = 0
        states[::2, PLAYER] ^= 1
        run_rollouts(self.game, states, np.random.default_rng(0), self._get_rollout_status)
        return self.game.get_ownership(states).mean(0)

    @cached_property
    def chains(self) -> dict[str, list[list[int]]]:
        """The chains that are alive, dead and in seki."""
        chains: dict[str, list[list[int]]] = {"alive": [], "dead": [], "seki": []}
        shared = self.game.get_ownership(self.states) == 0
        for colour in (BLACK, WHITE):
            shared &= self._find_self_ataris(self.states, colour)
        for chain, liberties in self.game.find_chains(self.states[0]):
            ownership = self.ownership[chain].mean() * (1 if self.stones[chain[0]] == BLACK else -1)
            status = "seki" if shared[0, liberties].any() else "alive"
            chains["dead" if ownership < DEAD_OWNERSHIP else status].append(chain)
        return chains

    @cached_property
    def score(self) -> float:
        """Black's lead after dead stones are removed. `raw_score` counts them as alive."""
        states, dead = self.states.copy(), [cell for chain in self.chains["dead"] for cell in chain]
        self.game.set_stones(states[0, :-1], {EMPTY: dead})
        return float(self.game.get_scores(states)[0])

    @cached_property
    def must_play(self) -> bool:
        """Whether a move could raise the mover's score, or its lead depends on dead stones."""
        needs_captures = self._sign * self.raw_score <= 0 < self._sign * self.score
        return bool(self._scoring_moves.any() or (needs_captures and self._searchable.any()))

    @cached_property
    def is_finished(self) -> bool:
        """Whether the mover has nothing to gain, and nothing to defend."""
        is_safe = self.opponent_passed or not (self._is_owned & self._is_unsettled).any()
        return is_safe and not self.must_play

    @cached_property
    def candidate_moves(self) -> np.ndarray:
        """bool [moves]: those to choose from when the mover must not pass."""
        cells = self._scoring_moves | self._searchable & self._is_unsettled
        return np.append(cells if cells.any() else self._searchable, False)

    @cached_property
    def _scoring_moves(self) -> np.ndarray:
        """bool [cells]: moves that could raise or secure the mover's area."""
        is_behind = min(self._sign * self.score, self._sign * self.raw_score) <= 0
        ownership = self._sign * self.ownership
        is_attainable = ownership > -(SECURE_OWNERSHIP if is_behind else CONTESTED_OWNERSHIP)
        is_safe = ~self._find_self_ataris(self.states, self._colour)[0]
        # Capturing a dead group can require a self-atari.
        moves = ~self._is_owned & is_attainable & (is_safe | (ownership > CONTESTED_OWNERSHIP))
        # Another engine might count a live chain that is left in atari as dead.
        for chain, liberties in self.game.find_chains(self.states[0]):
            is_alive = self.stones[chain[0]] == self._colour and chain not in self.chains["dead"]
            moves[liberties] |= is_safe[liberties] & (is_alive and len(liberties) == 1)
        return self._searchable & moves

    @cached_property
    def _is_unsettled(self) -> np.ndarray:
        return np.abs(self.ownership) < SECURE_OWNERSHIP

    def _get_rollout_status(self, states: States) -> Status:
        """No pass while there is a move, and no self-atari of a chain, which would break a seki."""
        status = self.game.get_search_status(states)
        cells = status.legal[:, :-1]
        cells &= ~self._find_self_ataris(states, BLACK + states[:, PLAYER], chains_only=True)
        status.legal[:, -1] = ~cells.any(1)
        return status

    def _find_self_ataris(
        self, states: States, colours: np.ndarray | int, chains_only: bool = False
    ) -> np.ndarray:
        """bool [positions, cells]"""
        mask = np.zeros((len(states), self.game.encoding.cells), bool)
        colours = np.zeros(len(states), np.int64) + colours
        stones.mark_self_ataris(states, colours, chains_only, mask)
        return mask
