"""MCTS-Solver proofs stay correct when legal moves are pruned."""

import numpy as np
import pytest

from agogo_dist.config.schema import SearchConfig
from agogo_dist.games.go import Go
from agogo_dist.games.in_a_row import TicTacToe
from agogo_dist.games.openings import sample_openings
from agogo_dist.mcts.predictor import predict_uniform
from agogo_dist.mcts.search import MCTS
from helpers.fixtures import TICTACTOE, create_arbitrary_predictor, create_position, solve_game

parametrize_root = pytest.mark.parametrize("root", ["gumbel", "puct"])


class PrunedTicTacToe(TicTacToe):
    """Searches the cells in `pruned_cells` only when no other is free."""

    prunes_moves = True

    def __init__(self, pruned_cells):
        super().__init__()
        self.is_kept = ~np.isin(np.arange(9), pruned_cells)

    def get_search_status(self, states):
        status = self.get_status(states)
        kept = status.legal & self.is_kept
        return status._replace(legal=np.where(kept.any(1, keepdims=True), kept, status.legal))


def assert_only_searched_moves(result, searched):
    assert searched[np.arange(len(searched)), result.move].all()
    assert not result.policy[~searched].any()
    np.testing.assert_allclose(result.policy.sum(1), 1, atol=1e-5)


@parametrize_root
@pytest.mark.parametrize("pruned_cells", [[0, 2, 6, 8], [4]], ids=["corners", "centre"])
def test_proofs_under_pruning_match_minimax(pruned_cells, root):
    game, (states, values) = PrunedTicTacToe(pruned_cells), solve_game(TICTACTOE)
    result = MCTS(game).run(states, create_arbitrary_predictor(game), SearchConfig(root, 200))
    assert (result.value == np.nanmax(values, axis=1))[result.proven].all()
    status, search_status = game.get_status(states), game.get_search_status(states)
    is_pruned, needs_search = (status.legal != search_status.legal).any(1), status.winning_move < 0
    assert set(result.value[result.proven & is_pruned]) == {1}
    assert set(result.value[result.proven & needs_search]) == {-1, 0, 1}
    search_status.legal[~needs_search, status.winning_move[~needs_search]] = True
    assert_only_searched_moves(result, search_status.legal)


@parametrize_root
def test_pruning_no_moves_keeps_all_proofs(root):
    states, config = solve_game(TICTACTOE)[0], SearchConfig(root, 100, leaves=1, candidates=2)
    expected, actual = (
        MCTS(game).run(states, predict_uniform, config) for game in (TICTACTOE, PrunedTicTacToe([]))
    )
    np.testing.assert_equal((actual.proven, actual.value), (expected.proven, expected.value))


@parametrize_root
def test_restricted_root_is_not_proven_and_selects_the_longest_loss(root):
    # After A1 B1 B2, O loses immediately unless it plays C3.
    states, allowed = create_position(TICTACTOE, "A1 B1 B2"), np.isin(np.arange(9), [2, 3, 8])
    result = MCTS(TICTACTOE).run(states, predict_uniform, SearchConfig(root, 5000), allowed=allowed)
    assert (result.proven[0], result.value[0], result.move[0]) == (False, -1, 8)
    assert result.policy[0, 8] == 1
    assert result.visits.sum() < 5000


def test_go_proves_no_draw_or_loss_where_it_prunes_a_move(rng):
    game = Go(size=2, komi=0.5)
    states = sample_openings(game, rng.integers(20, size=300), rng).states
    result = MCTS(game).run(states, predict_uniform, SearchConfig("puct", 300))
    is_pruned = (game.get_status(states).legal != game.get_search_status(states).legal).any(1)
    assert (result.value[result.proven & is_pruned] == 1).all()
    assert (is_pruned & (result.value == -1)).any()
    assert result.proven.any()
