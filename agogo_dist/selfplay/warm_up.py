"""Validates a user's game and fills Numba's cache, before any self-play worker starts."""

import sys
from dataclasses import replace

import numpy as np

from agogo_dist.config.schema import SearchConfig
from agogo_dist.games.game import Game
from agogo_dist.games.validation import validate_game
from agogo_dist.games.watchdog import call_with_watchdog
from agogo_dist.inference.cache import CachedPredictor, InferenceResult
from agogo_dist.mcts.search import MCTS

VALIDATION_GAME_COUNT = 32


def warm_up_jit(game: Game, search: SearchConfig) -> None:
    """Compiles the search once, so that the workers do not all compile it concurrently."""
    if game.code:
        report = call_with_watchdog(
            lambda: validate_game(game, VALIDATION_GAME_COUNT, np.random.default_rng(0))
        )
        for warning in report.warnings:
            print(f"warning: {game}: {warning}", file=sys.stderr)
        call_with_watchdog(lambda: _run_search(game, search))
    else:
        _run_search(game, search)


def _run_search(game: Game, search: SearchConfig) -> None:
    def predict_zeros(inputs: np.ndarray) -> InferenceResult:
        return InferenceResult(np.zeros((len(inputs), game.encoding.moves + 1), np.float32))

    predictor = CachedPredictor(game, lambda inputs: lambda: predict_zeros(inputs), megabytes=0)
    MCTS(game).run(game.create_initial_states(1), predictor, replace(search, simulations=2))
