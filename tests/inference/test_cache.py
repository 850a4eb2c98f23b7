import numpy as np
import pytest

from agogo_dist.games.openings import sample_openings
from agogo_dist.inference.cache import CachedPredictor, InferenceResult
from agogo_dist.mcts.predictor import Leaves
from helpers.fixtures import CONNECT4, create_arbitrary_network

NETWORK = create_arbitrary_network(CONNECT4)


def sample_leaves(rng):
    states = sample_openings(CONNECT4, rng.integers(5, size=300), rng).states
    return Leaves(states, CONNECT4.get_status(states).legal)


@pytest.mark.parametrize("megabytes", [0, 0.001, 8])
def test_a_cache_of_any_size_changes_no_prediction(megabytes, rng):
    predictor = CachedPredictor(CONNECT4, lambda x: lambda: InferenceResult(NETWORK(x)), megabytes)
    for _ in range(5):
        batches = sample_leaves(rng), sample_leaves(rng)
        waits = [predictor.submit(leaves) for leaves in batches]
        for leaves, wait in zip(batches, waits, strict=True):
            assert (np.column_stack(wait()) == NETWORK(CONNECT4.encode_inputs(*leaves))).all()


def test_a_position_is_requested_once_for_each_model_and_set_of_legal_moves(rng):
    predictor = CachedPredictor(
        CONNECT4, lambda x: lambda: InferenceResult(NETWORK(x), predictor.model)
    )
    leaves = sample_leaves(rng)
    distinct = len(np.unique(leaves.states, axis=0))
    predictor(leaves)
    predictor(leaves)
    assert predictor.evaluations == distinct < 300
    predictor.model = 1
    predictor(leaves)
    assert predictor.evaluations == 2 * distinct
    leaves.legal[:, 0] = False
    predictor(leaves)
    assert predictor.evaluations == 3 * distinct


def test_a_late_result_of_the_old_model_is_not_reused(rng):
    predictor = CachedPredictor(CONNECT4, lambda x: lambda: InferenceResult(NETWORK(x), model=0))
    predictor.model, leaves = 1, sample_leaves(rng)
    predictor(leaves)
    evaluation_count = predictor.evaluations
    predictor(leaves)
    assert predictor.evaluations == 2 * evaluation_count


def test_the_results_of_a_newer_model_are_reused(rng):
    predictor = CachedPredictor(CONNECT4, lambda x: lambda: InferenceResult(NETWORK(x), model=1))
    predictor(leaves := sample_leaves(rng))
    evaluation_count = predictor.evaluations
    predictor(leaves)
    assert (predictor.model, predictor.evaluations) == (1, evaluation_count)
