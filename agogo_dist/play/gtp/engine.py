"""Move selection in one game of Go, where dead stones are removed before scoring."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from agogo_dist.games.game import States
from agogo_dist.games.go import Go
from agogo_dist.mcts.policy import SearchResult
from agogo_dist.mcts.predictor import Leaves, Prediction, Predictor
from agogo_dist.mcts.search import MCTS
from agogo_dist.mcts.tree import TreeBatch
from agogo_dist.play.agent import PLAY_SEARCH_CONFIG, check_simulations
from agogo_dist.play.gtp.endgame import Endgame
from agogo_dist.play.interfaces import RESIGN

MAX_TREE_BYTES = 2**30

SearchCallback = Callable[[TreeBatch, bool], None] | None
"""(trees, is_final): called before each batch of a search, and at its end."""


class Engine:
    def __init__(
        self, game: Go, predictor: Predictor, simulations: int, search_game: Go | None = None
    ) -> None:
        """`search_game` replaces `game` in the search, to restrict its moves."""
        check_simulations(simulations)
        self.game, self.predictor, self.simulations = game, predictor, simulations
        self._search_game = search_game or game
        self.search = MCTS(self._search_game)

    def choose_move(
        self,
        states: States,
        seconds: float = math.inf,
        resign_below: float = 0.0,
        callback: SearchCallback = None,
    ) -> int:
        """A move in the one position, or RESIGN if the win probability is below `resign_below`."""
        game, deadline = self.game, time.monotonic() + seconds
        endgame = Endgame(game, states)
        legal = self._search_game.get_search_status(states).legal[0]
        if not legal[:-1].any() or (legal[game.pass_move] and endgame.is_finished):
            return game.pass_move
        must_play = legal[game.pass_move] and endgame.must_play
        candidates = endgame.candidate_moves & legal if must_play else None
        if candidates is not None and not candidates.any():  # all are restricted
            candidates = np.append(legal[:-1], False)
        # A second pass ends the game, and the search would count dead stones as alive.
        allowed = candidates if endgame.opponent_passed else None
        result = self.run_search(states, self.simulations, deadline, allowed, callback)
        if (1 + result.value[0]) / 2 < resign_below:
            return RESIGN
        if result.move[0] == game.pass_move and must_play:
            result = self.run_search(states, self.simulations, deadline, candidates, callback)
        return int(result.move[0])

    def run_search(
        self,
        states: States,
        simulations: int,
        deadline: float,
        allowed: np.ndarray | None = None,
        callback: SearchCallback = None,
    ) -> SearchResult:
        """Reuses the previous search's subtree. `allowed`, bool [moves], masks the root."""

        def predict(leaves: Leaves) -> Prediction:
            if callback and self.search.tree_batch.edge_count:  # the root is expanded
                callback(self.search.tree_batch, False)
            return self.predictor(leaves)

        free_nodes = MAX_TREE_BYTES // self.search.node_bytes - self.search.reuse_subtree(states)
        config = replace(PLAY_SEARCH_CONFIG, simulations=max(0, min(simulations, free_nodes)))
        seconds = deadline - time.monotonic()
        result = self.search.run(states, predict, config, seconds=seconds, allowed=allowed)
        if callback:
            callback(self.search.tree_batch, True)
        return result
