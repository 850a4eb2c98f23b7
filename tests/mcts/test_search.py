"""MCTS with Gumbel and PUCT roots: proofs, budgets, exploration and subtree reuse."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from agogo_dist.config.schema import SearchConfig
from agogo_dist.games.game import NO_MOVE, OVER
from agogo_dist.games.openings import sample_openings
from agogo_dist.games.registry import create_game
from agogo_dist.mcts.predictor import Prediction, predict_uniform
from agogo_dist.mcts.search import MCTS
from helpers.fixtures import (
    CONNECT4,
    STICKS,
    TICTACTOE,
    count_mistakes,
    create_arbitrary_predictor,
    create_position,
    solve_game,
)

GUMBEL, PUCT = SearchConfig(), SearchConfig(root="puct")
parametrize_root = pytest.mark.parametrize("config", [GUMBEL, PUCT], ids=["gumbel", "puct"])


def run_mcts(game, states, config, predictor=predict_uniform, rng=None, **changes):
    return MCTS(game).run(states, predictor, replace(config, **changes), rng)


@pytest.mark.parametrize("game", [TICTACTOE, STICKS], ids=["tictactoe", "extra turns"])
def test_mcts_solver_converges_to_minimax(game):
    states, values = solve_game(game)
    result = run_mcts(game, states, PUCT, simulations=30_000)
    assert count_mistakes(game, result.move) == 0
    assert result.proven.mean() > 0.99
    assert (result.value == np.nanmax(values, axis=1))[result.proven].all()


@parametrize_root
@pytest.mark.parametrize("game", [TICTACTOE, STICKS], ids=["tictactoe", "extra turns"])
def test_proofs_are_correct_with_an_arbitrary_predictor(game, config, rng):
    states, values = solve_game(game)
    result = run_mcts(game, states, config, create_arbitrary_predictor(game), rng)
    best, proven = np.nanmax(values, axis=1), result.proven
    assert proven.mean() > 0.3
    assert (result.value == best)[proven].all()
    assert not result.policy[proven[:, None] & (values != best[:, None])].any()


@parametrize_root
def test_backpropagation_keeps_the_sign_across_an_extra_turn(config):
    class LongSticks(type(STICKS)):
        max_moves = 1000

        def first_state(self):
            return np.array([1000, 0, 0])

    def predict_player_0_ahead(leaves):
        return Prediction(predict_uniform(leaves).logits, 0.5 - leaves.states[:, 1])

    result = run_mcts(
        LongSticks(),
        LongSticks().replay_moves([[], ["1"], ["2"]])[0],
        config,
        predict_player_0_ahead,
    )
    np.testing.assert_allclose(result.value, [0.5, -0.5, 0.5], atol=1e-6)


@parametrize_root
def test_terminal_states_are_not_evaluated_or_expanded(config, rng):
    def predict_non_terminal(leaves):
        assert (TICTACTOE.get_status(leaves.states).player != OVER).all()
        return predict_uniform(leaves)

    run_mcts(TICTACTOE, solve_game(TICTACTOE)[0], config, predict_non_terminal, rng)
    result = run_mcts(
        TICTACTOE, create_position(TICTACTOE, "A1 A2 B1 B2 C1"), config, predict_non_terminal
    )
    assert (result.move[0], result.value[0], result.policy.sum()) == (NO_MOVE, 1, 0)


@parametrize_root
def test_proven_loss_selects_the_longest_line(config):
    # X wins whatever O does, but only C3 prevents an immediate win.
    states = create_position(TICTACTOE, "A1 B1 B2")
    result = run_mcts(TICTACTOE, states, config, simulations=500)
    assert (result.proven[0], result.value[0]) == (True, -1)
    assert TICTACTOE.move_name(result.move[0]) == "C3"


def test_gumbel_replaces_candidates_that_are_proven_losses():
    game = create_game("mnk", rows=5, columns=5, k=4)
    states = create_position(game, "E2 E1 E3 A1 E4")
    result = run_mcts(game, states, GUMBEL, simulations=40, candidates=4)
    assert game.move_name(result.move[0]) == "E5"


@parametrize_root
def test_very_negative_legal_logits_produce_no_nan(config):
    def predict_illegal_moves(leaves):
        logits = np.where(leaves.legal, -1e30 * (1 + np.arange(9)), 1e30)
        return Prediction(logits, predict_uniform(leaves).values)

    states = create_position(TICTACTOE, "A1 B2")
    result = run_mcts(TICTACTOE, states, config, predict_illegal_moves)
    assert result.policy.sum() == pytest.approx(1)
    assert not result.policy[~TICTACTOE.get_status(states).legal].any()
    assert np.isfinite(result.value).all()


@parametrize_root
def test_results_are_determined_by_the_seed(config, rng):
    states = sample_openings(CONNECT4, rng.integers(20, size=60), rng).states
    mcts, predictor = MCTS(CONNECT4), create_arbitrary_predictor(CONNECT4)
    first, other, repeated = (
        mcts.run(states, predictor, config, np.random.default_rng(seed)) for seed in (1, 2, 1)
    )
    np.testing.assert_equal(tuple(first), tuple(repeated))
    assert (first.move != other.move).any()


@parametrize_root
def test_result_is_independent_of_other_trees_in_the_batch(config, rng):
    states = sample_openings(CONNECT4, rng.integers(20, size=20), rng).states
    predictor = create_arbitrary_predictor(CONNECT4)
    batched = run_mcts(CONNECT4, states, config, predictor, simulations=200)
    single = run_mcts(CONNECT4, states[7:8], config, predictor, simulations=200)
    np.testing.assert_equal([part[7:8] for part in batched], list(single))


@parametrize_root
@pytest.mark.parametrize("simulations", [0, 1, 3, 100])
def test_each_simulation_adds_one_visit_and_at_most_one_leaf(config, simulations):
    batch_sizes = []

    def predict_and_count(leaves):
        batch_sizes.append(len(leaves.states))
        return predict_uniform(leaves)

    result = run_mcts(
        CONNECT4,
        CONNECT4.create_initial_states(1),
        config,
        predict_and_count,
        simulations=simulations,
    )
    assert result.visits.sum() == simulations
    assert sum(batch_sizes) <= 1 + simulations


@parametrize_root
def test_search_stops_at_the_deadline(config, monkeypatch):
    ticks = count()
    monkeypatch.setattr("agogo_dist.mcts.search.time.monotonic", lambda: next(ticks))
    long_config = replace(config, simulations=10_000)
    result = MCTS(CONNECT4).run(
        CONNECT4.create_initial_states(1), predict_uniform, long_config, seconds=5
    )
    assert 0 < result.visits.sum() < 50
    assert result.policy.sum() == pytest.approx(1)


def test_zero_simulations_return_the_raw_prediction_despite_a_winning_move():
    def predict_column_7(leaves):
        return Prediction(np.tile(np.arange(7.0), (len(leaves.states), 1)), np.full(1, 0.25))

    states = create_position(CONNECT4, "1 2 1 2 1 2")
    single = run_mcts(CONNECT4, states, PUCT, predict_column_7, simulations=0)
    assert (single.move[0], single.value[0]) == (6, pytest.approx(0.25))
    np.testing.assert_allclose(single.policy[0], np.exp(np.r_[:7]) / np.exp(np.r_[:7]).sum(), 1e-5)
    assert run_mcts(CONNECT4, states, PUCT, predict_column_7, simulations=1).move[0] == 0


def test_puct_samples_by_visit_count_until_temperature_moves(rng):
    states, predictor = CONNECT4.create_initial_states(3000), create_arbitrary_predictor(CONNECT4)
    sampled = run_mcts(CONNECT4, states, PUCT, predictor, rng, noise=0)
    np.testing.assert_allclose(
        np.bincount(sampled.move, minlength=7) / 3000, sampled.policy[0], atol=0.03
    )
    greedy = run_mcts(CONNECT4, states, PUCT, predictor, rng, noise=0, temperature_moves=0)
    assert (greedy.visits[0, greedy.move] == greedy.visits.max()).all()


def test_dirichlet_noise_varies_visits_and_fpu_reduction_concentrates_them(rng):
    states = CONNECT4.create_initial_states(50)
    assert len(np.unique(run_mcts(CONNECT4, states, PUCT, rng=rng, noise=0).visits, axis=0)) == 1
    assert len(np.unique(run_mcts(CONNECT4, states, PUCT, rng=rng).visits, axis=0)) > 10
    wide, narrow = (
        run_mcts(CONNECT4, states, PUCT, simulations=7, first_play_urgency=fpu_reduction).visits[0]
        for fpu_reduction in (0, 5)
    )
    assert (np.count_nonzero(wide), np.count_nonzero(narrow)) == (7, 1)


def test_subtree_reuse_keeps_the_statistics_of_the_played_move():
    mcts, predictor = MCTS(CONNECT4), create_arbitrary_predictor(CONNECT4)
    mcts.run(CONNECT4.create_initial_states(1), predictor, SearchConfig("puct", 2000))
    best = mcts.get_variations()[0]
    states = create_position(CONNECT4, CONNECT4.move_name(best.moves[0]))
    assert 100 < mcts.reuse_subtree(states) <= best.visits
    assert mcts.get_variations()[0].moves == best.moves[1:]
    result = mcts.run(states, predictor, SearchConfig("puct", 500))
    assert result.visits.sum() == best.visits - 1 + 500
    assert not mcts.reuse_subtree(CONNECT4.create_initial_states(1))


def test_limit_rounds_keeps_a_root_with_few_moves_from_delaying_the_batch():
    game, rounds = create_game("mnk", rows=6, columns=6, k=6), {}
    allowed = np.arange(36) < [[36], [2]]
    for limit_rounds in (False, True):
        generator = MCTS(game).generate_leaves(
            game.create_initial_states(2), GUMBEL, allowed=allowed, limit_rounds=limit_rounds
        )
        leaves, rounds[limit_rounds] = next(generator), 0
        with pytest.raises(StopIteration) as stop:
            while True:
                leaves, rounds[limit_rounds] = (
                    generator.send(predict_uniform(leaves)),
                    rounds[limit_rounds] + 1,
                )
        assert stop.value.value.visits[0].sum() == GUMBEL.simulations
    assert rounds[True] < rounds[False] / 2


def test_virtual_visits_approximate_sequential_search(rng):
    states = sample_openings(CONNECT4, rng.integers(8, size=30), rng).states
    predictor = create_arbitrary_predictor(CONNECT4)

    def predict_small_values(leaves):
        logits, values = predictor(leaves)
        return Prediction(logits, values / 4)

    one, many = (
        run_mcts(
            CONNECT4, states, PUCT, predict_small_values, simulations=400, leaves=leaves
        ).policy
        for leaves in (1, 16)
    )
    assert np.abs(one - many).sum(1).mean() / 2 < 0.02
