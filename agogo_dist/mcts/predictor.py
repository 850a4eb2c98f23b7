"""The Predictor protocol, by which MCTS evaluates leaves, and predictors with no network."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agogo_dist.games.game import Game, States
from agogo_dist.games.random_play import run_rollouts


class Leaves(NamedTuple):
    """`states` is a view of the tree: read-only, and valid until the prediction is returned."""

    states: States
    legal: np.ndarray


class Prediction(NamedTuple):
    logits: np.ndarray
    """[leaves, moves] float: only those of legal moves are read."""
    values: np.ndarray
    """[leaves] float: from -1 to 1, for the player to move."""


Predictor = Callable[[Leaves], Prediction]


def predict_uniform(leaves: Leaves) -> Prediction:
    """A uniform prior and a value of 0."""
    logits = np.zeros(leaves.legal.shape, np.float32)
    return Prediction(logits, np.zeros(len(logits), np.float32))


def create_rollout_predictor(game: Game, rng: np.random.Generator) -> Predictor:
    """A uniform prior, and as the value the result of one random rollout."""

    def predict(leaves: Leaves) -> Prediction:
        states, signs = leaves.states.copy(), 1 - 2 * game.get_status(leaves.states).player
        run_rollouts(game, states, rng, game.get_search_status)
        return predict_uniform(leaves)._replace(values=signs * game.get_status(states).result)

    return predict
