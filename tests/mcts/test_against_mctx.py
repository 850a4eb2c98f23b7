"""Gumbel MCTS, compared with DeepMind's mctx."""

from functools import partial

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pytest
from mctx._src import seq_halving

from agogo_dist.config.schema import SearchConfig
from agogo_dist.games.encoding import Encoding
from agogo_dist.games.game import NO_MOVE, Game, Status
from agogo_dist.mcts.predictor import Prediction
from agogo_dist.mcts.search import MCTS
from agogo_dist.mcts.sequential_halving import get_considered_visits

TREES, MOVES = 40, 20


def test_sequential_halving_schedule_matches_mctx():
    assert get_considered_visits(4, 14) == [0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    for candidates in range(33):
        for simulations in (1, 2, 7, 16, 24, 32, 50, 200, 601):
            expected = seq_halving.get_sequence_of_considered_visits(candidates, simulations)
            assert tuple(get_considered_visits(candidates, simulations)) == expected


class InfiniteGame(Game):
    """A state is (tree, first move, plies). Below the root, where mctx does not select by
    PUCT, only one move is legal."""

    max_moves, encoding = 10_000, Encoding((1,), MOVES)
    get_observations = None

    def __init__(self, legal):
        self.legal = legal

    def create_initial_states(self, count):
        return np.column_stack([np.arange(count), np.zeros((count, 2), int)])

    def apply_actions(self, states, moves):
        states[:, 1] = np.where(states[:, 2] == 0, moves, states[:, 1])
        states[:, 2] += 1

    def get_status(self, states):
        count = len(states)
        legal = np.where(states[:, 2:] == 0, self.legal[states[:, 0]], np.arange(MOVES) == 0)
        players, no_moves = (states[:, 2] % 2).astype(np.int8), np.full(count, NO_MOVE, np.int32)
        return Status(players, np.zeros(count, np.float32), legal, no_moves)


class FixedNoise:
    def __init__(self, noise):
        self.standard_exponential = lambda size, dtype: np.exp(-noise).astype(dtype)


@pytest.mark.parametrize(("simulations", "candidates"), [(5, 16), (32, 16), (50, 4)])
def test_gumbel_visits_policy_and_moves_match_mctx(simulations, candidates, rng):
    legal = rng.random((TREES, MOVES)) < rng.random((TREES, 1))
    legal[:, 3] = True
    logits = rng.normal(size=(TREES, MOVES)).astype(np.float32)
    values = rng.uniform(-0.5, 0.5, (TREES, MOVES, simulations + 1)).astype(np.float32)

    def compute_recurrent_output(params, key, moves, states):
        first = jnp.where(states[:, 2] == 0, moves, states[:, 1])
        states = jnp.column_stack([states[:, 0], first, states[:, 2] + 1])
        return mctx.RecurrentFnOutput(
            reward=jnp.zeros(TREES),
            discount=-jnp.ones(TREES),
            prior_logits=jnp.tile(jnp.where(jnp.arange(MOVES) == 0, 0, -1e9), (TREES, 1)),
            value=jnp.asarray(values)[tuple(states.T)],
        ), states

    game = InfiniteGame(legal)
    root = mctx.RootFnOutput(
        prior_logits=jnp.asarray(logits),
        value=jnp.asarray(values[:, 0, 0]),
        embedding=jnp.asarray(game.create_initial_states(TREES)),
    )
    expected = mctx.gumbel_muzero_policy(
        None,
        jax.random.key(0),
        root,
        compute_recurrent_output,
        simulations,
        invalid_actions=jnp.asarray(~legal),
        max_num_considered_actions=candidates,
        qtransform=partial(mctx.qtransform_completed_by_mix_value, rescale_values=False),
    )

    result = MCTS(game).run(
        game.create_initial_states(TREES),
        lambda leaves: Prediction(logits[leaves.states[:, 0]], values[tuple(leaves.states.T)]),
        SearchConfig(simulations=simulations, candidates=candidates, value_scale=0.1),
        FixedNoise(np.array(expected.search_tree.extra_data.root_gumbel, float)[legal]),
    )
    np.testing.assert_array_equal(result.visits, expected.search_tree.summary().visit_counts)
    np.testing.assert_allclose(result.policy, expected.action_weights, atol=1e-5)
    np.testing.assert_array_equal(result.move, expected.action)
