from dataclasses import replace

import numpy as np
import pytest

from agogo_dist.config.compose import compose_choices
from agogo_dist.config.defaults import Hardware
from agogo_dist.config.resolve import resolve_settings
from agogo_dist.config.schema import GateConfig, SearchConfig
from agogo_dist.evaluation.game_loop import GamePairs
from agogo_dist.evaluation.gating import run_gating, should_stop_sprt
from agogo_dist.games.go import Go
from agogo_dist.games.openings import sample_distinct_openings
from agogo_dist.mcts.predictor import create_rollout_predictor, predict_uniform
from agogo_dist.play.players import create_mcts_player
from helpers.fixtures import CONNECT4, TICTACTOE


def create_puct_player(game, simulations):
    return create_mcts_player(game, predict_uniform, SearchConfig("puct", simulations))


def run_gate(game, candidate, best, rng, **config):
    config = GateConfig(**{"pairs": 16, "max_rounds": 4, **config})
    return run_gating(
        game, create_puct_player(game, candidate), create_puct_player(game, best), config, 6, rng
    )


def count_games(result):
    return result.wins + result.draws + result.losses


def test_sprt_stops_after_one_round_on_a_clear_result(rng):
    stronger, weaker = run_gate(CONNECT4, 200, 0, rng), run_gate(CONNECT4, 0, 200, rng)
    assert (stronger.promoted, weaker.promoted) == (True, False)
    assert count_games(stronger) == count_games(weaker) == 32


@pytest.mark.parametrize(("preset", "size"), [("go", 6), ("go", 9), ("go", 19), ("go19_gpu", 19)])
def test_default_gating_detects_better_values_under_the_same_policy(preset, size, rng):
    settings = resolve_settings(compose_choices((f"game={preset}",)), Go(size=size), Hardware(2, 0))
    search = replace(settings.search, simulations=settings.gate.simulations)
    rollout_predictor = create_rollout_predictor(CONNECT4, rng)

    def predict_mean_rollout(leaves):
        values = np.mean([rollout_predictor(leaves).values for _ in range(20)], 0)
        return predict_uniform(leaves)._replace(values=values)

    better, plain = (
        create_mcts_player(CONNECT4, each, search)
        for each in (predict_mean_rollout, predict_uniform)
    )
    assert run_gating(CONNECT4, better, plain, GateConfig(), 6, rng).score > 0.6


def test_a_tie_promotes_and_draws_count_a_half(rng):
    tie = run_gate(TICTACTOE, 300, 300, rng)
    assert (tie.promoted, tie.score, count_games(tie)) == (True, 0.5, 128)
    assert tie.draws > 0
    assert not run_gate(TICTACTOE, 300, 300, rng, threshold=0.55).promoted


def test_gating_games_are_distinct(rng):
    # Equal players repeat each game with the seats swapped, and no more.
    assert run_gate(CONNECT4, 8, 8, rng).distinct_games > 55


@pytest.mark.parametrize(("true_score", "expected"), [(0.54, 0.9), (0.46, 0.1)])
def test_sprt_has_its_nominal_error_rate(true_score, expected, rng):
    promoted = []
    for pairs in rng.binomial(2, true_score, (300, 3000)) / 2:
        count = next(n for n in range(16, 3000, 16) if should_stop_sprt(pairs[:n], 0.5))
        promoted.append(pairs[:count].mean() >= 0.5)
    assert np.mean(promoted) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(("true_score", "low", "high"), [(0.4, 0, 0.03), (0.65, 0.93, 1)])
def test_expired_gating_still_rejects_a_clearly_worse_candidate(
    true_score, low, high, rng, monkeypatch
):
    def draw_pairs(game, candidate, best, openings):
        shape = len(openings.plies), 2
        return GamePairs(rng.binomial(1, true_score, shape), np.zeros((*shape, 1)))

    openings = sample_distinct_openings(CONNECT4, 64, 6, rng)
    monkeypatch.setattr(
        "agogo_dist.evaluation.gating.sample_distinct_openings", lambda *_: openings
    )
    monkeypatch.setattr("agogo_dist.evaluation.gating.play_pairs", draw_pairs)
    results = [
        run_gating(CONNECT4, None, None, GateConfig(pairs=16), 6, rng, -1) for _ in range(1000)
    ]
    assert low <= np.mean([each.promoted for each in results]) <= high
    assert np.median([*map(count_games, results)]) == 32
