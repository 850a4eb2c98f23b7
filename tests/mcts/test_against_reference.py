"""The compact trees and the vectorized kernels agree with plain references."""

import math

import numpy as np
import pytest

from agogo_dist.config.schema import SearchConfig
from agogo_dist.games.go import Go
from agogo_dist.games.in_a_row import MNK
from agogo_dist.games.openings import sample_openings
from agogo_dist.mcts.predictor import Leaves, Prediction
from agogo_dist.mcts.priors import MIN_PRIOR
from agogo_dist.mcts.search import MCTS
from helpers.fixtures import CONNECT4, create_arbitrary_predictor


def compute_softmax(logits):
    weights = np.exp(logits.astype(float) - logits.max())
    return weights / weights.sum()


class ReferenceNode:
    """Sequential PUCT with no solver, for players who alternate."""

    def __init__(self, game, states, predictor):
        self.game, self.states, self.predictor = game, states, predictor
        legal = game.get_search_status(states).legal
        logits, values = predictor(Leaves(states, legal))
        self.moves, self.priors = np.flatnonzero(legal), compute_softmax(logits[legal])
        self.visits, self.total, self.children = np.zeros(len(self.moves)), float(values[0]), {}

    @property
    def q(self):
        return self.total / (1 + self.visits.sum())

    def simulate(self, config):
        """Returns the leaf's value for this node's player."""
        reduction = config.first_play_urgency * math.sqrt(self.priors[self.visits > 0].sum())
        q = np.full(len(self.moves), self.q - reduction)
        q[list(self.children)] = [-child.q for child in self.children.values()]
        exploration = config.c_puct * math.sqrt(max(1, self.visits.sum()))
        edge = np.argmax(q + exploration * self.priors / (1 + self.visits))
        if edge in self.children:
            value = -self.children[edge].simulate(config)
        else:
            states = self.states.copy()
            self.game.apply_actions(states, self.moves[[edge]])
            self.children[edge] = ReferenceNode(self.game, states, self.predictor)
            value = -self.children[edge].q
        self.visits[edge] += 1
        self.total += value
        return value


@pytest.mark.parametrize("game", [Go(size=9), MNK(rows=5, columns=13, k=13)], ids=str)
def test_puct_visits_and_values_match_a_reference(game, rng):
    states = sample_openings(game, rng.integers(10, size=6), rng).states
    predictor, mcts = create_arbitrary_predictor(game), MCTS(game)
    config = SearchConfig("puct", 100, leaves=1)
    result = mcts.run(states, predictor, config)
    for tree in range(len(states)):
        root = ReferenceNode(game, states[[tree]], predictor)
        for _ in range(config.simulations):
            root.simulate(config)
        np.testing.assert_array_equal(result.visits[tree, root.moves], root.visits)
        assert mcts.tree_batch.nodes["q"][tree] == pytest.approx(root.q, abs=1e-5)


@pytest.mark.parametrize("scale", [0.1, 10, 1000])
def test_priors_match_a_float64_softmax_for_each_edge_count(scale, rng):
    game = MNK(rows=10, columns=13, k=5)
    logits = rng.normal(0, scale, (130, 130)).astype(np.float32)
    allowed, mcts = rng.permuted(np.tri(130, dtype=bool), axis=1), MCTS(game)
    mcts.run(
        game.create_initial_states(130),
        lambda _: Prediction(logits, np.zeros(130)),
        SearchConfig(simulations=0),
        allowed=allowed,
    )
    for tree, mask in enumerate(allowed):
        edges = mcts.tree_batch.get_edges(tree)
        expected = np.maximum(compute_softmax(logits[tree, mask]), MIN_PRIOR)
        np.testing.assert_array_equal(edges["move"], np.flatnonzero(mask))
        np.testing.assert_allclose(edges["prior"], expected, rtol=1e-5)


@pytest.mark.parametrize("root", ["gumbel", "puct"])
def test_nan_predictions_give_legal_moves(root, rng):
    def predict_nan(leaves):
        return Prediction(np.full(leaves.legal.shape, np.nan), np.full(len(leaves.legal), np.nan))

    states = sample_openings(CONNECT4, rng.integers(30, size=50), rng).states
    moves = MCTS(CONNECT4).run(states, predict_nan, SearchConfig(root), rng).move
    assert (moves >= 0).all()
    assert CONNECT4.get_status(states).legal[np.arange(50), moves].all()


def test_each_node_keeps_its_state_among_terminal_leaves(rng):
    game = Go(size=3)
    mcts, states = MCTS(game), sample_openings(game, rng.integers(20, size=40), rng).states
    mcts.run(states, create_arbitrary_predictor(game), SearchConfig(), rng)
    trees = mcts.tree_batch
    nodes = trees.nodes[40 : trees.node_count]
    expected = trees.states[nodes["parent"]]
    game.apply_actions(expected, trees.moves[nodes["edge"]])
    np.testing.assert_array_equal(trees.states[40 : trees.node_count], expected)
    assert (nodes["proof"] == 1).any()
