"""Selects the opponents against which a run's models get their Elo ratings."""

from collections import Counter
from itertools import pairwise

import numpy as np

from agogo_dist.evaluation.elo import ELO_UNIT
from agogo_dist.evaluation.ratings import Ratings
from agogo_dist.play.interfaces import GUMBEL, RANDOM
from agogo_dist.storage.history import Record

MODEL_PREFIX = "model "
ANCHOR_SIMULATIONS = 4, 16, 64, 256
ANCHOR_BUDGET_FRACTION = 0.25
"""An anchor's match may cost this fraction of the rating budget so far."""
ANCHOR_SECONDS_RANGE = 0.5, 60.0
"""The bounds of that cost. Gating is blocked during the match."""
MAX_MATCHES_PER_MODEL = 6


def schedule_matches(
    matches: list[Record], model_numbers: list[int], budget: float, rng: np.random.Generator
) -> list[tuple[str, str]]:
    """Pair the best model with its predecessor, and an opponent sampled by Fisher information.

    `budget` is the seconds allowed for rating in the whole run so far.
    """
    if not matches:
        return [(f"{MODEL_PREFIX}{model_numbers[0]}", RANDOM)]
    ratings, best = Ratings(matches), f"{MODEL_PREFIX}{model_numbers[-1]}"
    max_seconds = np.clip(ANCHOR_BUDGET_FRACTION * budget, *ANCHOR_SECONDS_RANGE)
    limit = max_seconds / matches[-1]["rollout_seconds"]
    anchors = [RANDOM, *(f"{GUMBEL}{count}" for count in ANCHOR_SIMULATIONS if count <= limit)]
    pairings = [(new, old) for old, new in pairwise(anchors) if new not in ratings.players][:1]
    match_count = Counter(match["first"] for match in matches)[best]
    if match_count >= MAX_MATCHES_PER_MODEL or len(model_numbers) == 1:
        return pairings
    models = [f"{MODEL_PREFIX}{number}" for number in model_numbers[:-1]]
    opponents = [name for name in anchors + models if name in ratings.players]
    latest = opponents[-1]
    reference = ratings[best if match_count else latest]
    differences = np.array([ratings[name] for name in opponents]) - reference
    information = np.cosh(np.clip(differences / ELO_UNIT / 2, -50, 50)) ** -2
    if not match_count and len(opponents) > 1:
        pairings.append((best, latest))
        information[-1] = 0
    return [*pairings, (best, str(rng.choice(opponents, p=information / information.sum())))]
