"""Gating: an SPRT on paired games decides whether a candidate replaces the best model."""

import math
import time
from typing import NamedTuple

import numpy as np

from agogo_dist.config.schema import GateConfig
from agogo_dist.evaluation.game_loop import GamePairs, count_outcomes, play_pairs
from agogo_dist.games.game import Game
from agogo_dist.games.openings import sample_distinct_openings
from agogo_dist.play.interfaces import Player

SPRT_MARGIN = 0.04
"""The SPRT's hypotheses are true scores this far above and below the threshold."""
SPRT_ERROR_RATE = 0.1
MAX_DEFICIT, STANDARD_ERRORS = 0.1, 2.5
"""To stop early, a passing score must rule out a true score this far below the threshold."""
MIN_VARIANCE = 0.01  # a sample of equal pair scores does not imply zero variance


class GatingResult(NamedTuple):
    promoted: bool
    score: float
    wins: int
    draws: int
    losses: int
    distinct_games: int


def run_gating(
    game: Game,
    candidate: Player,
    best: Player,
    config: GateConfig,
    opening_moves: int,
    rng: np.random.Generator,
    seconds: float = math.inf,
) -> GatingResult:
    """Play rounds of pairs until the SPRT stops, or `config.max_rounds` or `seconds` is reached."""
    deadline = time.monotonic() + seconds
    # Both players are deterministic, so only the openings make games differ.
    max_pairs = config.pairs * config.max_rounds
    openings = sample_distinct_openings(game, max_pairs, max(4, opening_moves), rng)
    rounds = []
    for start in range(0, len(openings.plies), config.pairs):
        batch = openings.take(slice(start, start + config.pairs))
        rounds.append(play_pairs(game, candidate, best, batch))
        pairs = GamePairs(*map(np.concatenate, zip(*rounds, strict=True)))
        pair_scores = pairs.scores.mean(1)
        may_stop = should_stop_sprt(pair_scores, config.threshold) or time.monotonic() > deadline
        if may_stop and not is_premature_promotion(pair_scores, config.threshold):
            break
    score = float(pairs.scores.mean())
    distinct_games = len({moves.tobytes() for pair in pairs.moves for moves in pair})
    wins, draws, losses = count_outcomes(pairs.scores).values()
    return GatingResult(score >= config.threshold, score, wins, draws, losses, distinct_games)


def should_stop_sprt(pair_scores: np.ndarray, threshold: float) -> bool:
    """Wald's sequential probability ratio test (normal approximation) on float [pairs]."""
    variance = _estimate_variance(pair_scores)
    log_ratio = len(pair_scores) * 2 * SPRT_MARGIN * (pair_scores.mean() - threshold) / variance
    return abs(log_ratio) >= math.log((1 - SPRT_ERROR_RATE) / SPRT_ERROR_RATE)


def is_premature_promotion(pair_scores: np.ndarray, threshold: float) -> bool:
    """Whether the score would promote, on too few pairs to rule out a clearly worse candidate."""
    margin = STANDARD_ERRORS * math.sqrt(_estimate_variance(pair_scores) / len(pair_scores))
    return threshold <= pair_scores.mean() < threshold - MAX_DEFICIT + margin


def _estimate_variance(pair_scores: np.ndarray) -> float:
    return max(float(pair_scores.var()), MIN_VARIANCE)
