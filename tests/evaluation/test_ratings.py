import json
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize

from agogo_dist.config.schema import Settings
from agogo_dist.evaluation.evaluator import Evaluator
from agogo_dist.evaluation.match import Match, MatchConfig
from agogo_dist.evaluation.matchmaking import schedule_matches
from agogo_dist.evaluation.ratings import Ratings
from agogo_dist.games.registry import create_game
from agogo_dist.mcts.search import MCTS
from agogo_dist.metrics.aggregator import MetricsAggregator
from agogo_dist.metrics.diagnostics import diagnose_run, find_warnings
from helpers.fixtures import CONNECT4, create_untrained_model

ANCHORS = {"random": 0, "gumbel:4": 200, "gumbel:16": 400, "gumbel:64": 600, "gumbel:256": 750}


def simulate_run(strengths, rng):
    """Every model is promoted, whatever its strength, and is then rated as in a real run."""
    true = ANCHORS | {f"model {number}": elo for number, elo in enumerate(strengths)}
    history = defaultdict(list)
    for number in range(len(strengths)):
        gate = {"candidate_steps": 100 * number, "seconds": number, "best": number}
        history["gate"] += [gate | {"promoted": True, "score": 0.6}] * bool(number)
        for first, second in schedule_matches(history["rating"], [*range(number + 1)], 1e9, rng):
            wins = rng.binomial(128, 1 / (1 + 10 ** ((true[second] - true[first]) / 400)))
            result = {"wins": wins, "draws": 0, "losses": 128 - wins, "rollout_seconds": 0.1}
            history["rating"].append({"first": first, "second": second, **result})
    return history


def test_bradley_terry_fit_maximizes_the_likelihood(rng):
    matches = simulate_run(np.linspace(0, 900, 8), rng)["rating"]
    ratings = Ratings(matches)

    def compute_loss(elos):
        elo = dict(zip(ratings.players, [0, *(100 * elos)], strict=True))
        win_rates = [1 / (1 + 10 ** ((elo[m["second"]] - elo[m["first"]]) / 400)) for m in matches]
        return -sum(
            (m["wins"] + 0.5) * np.log(p) + (m["losses"] + 0.5) * np.log(1 - p)
            for m, p in zip(matches, win_rates, strict=True)
        )

    best = 100 * minimize(compute_loss, np.zeros(len(ratings.players) - 1)).x
    assert [ratings[name] for name in ratings.players[1:]] == pytest.approx(best, abs=0.5)


def test_equal_models_stay_flat_within_their_intervals(rng):
    diagnosis = diagnose_run(simulate_run([500] * 120, rng))
    elos, margins = np.array([(model.elo, model.margin) for model in diagnosis.models]).T
    assert abs(elos[-30:].mean() - elos[:30].mean()) < 25
    assert abs(elos.mean() - 500) < 70
    assert 0.88 < np.mean(abs(elos - elos.mean()) < margins) < 1
    assert diagnosis.assessment == "stalled"


@pytest.mark.parametrize(
    ("strengths", "expected"),
    [
        ([], "too early to say"),
        ([0, 300], "too early to say"),
        (np.linspace(0, 1500, 30), "improving"),
        ([*np.linspace(0, 900, 20), *[900] * 80], "stalled"),
    ],
)
def test_assessment_follows_the_elo_trend(strengths, expected, rng):
    assert diagnose_run(simulate_run(strengths, rng)).assessment == expected


def test_repeated_gating_rejections_give_a_stall_and_a_warning(rng):
    history = simulate_run(np.linspace(0, 1500, 10), rng)
    history["gate"] += [{"candidate_steps": 1000 + 50 * i, "promoted": False} for i in range(10)]
    diagnosis = diagnose_run(history)
    assert diagnosis.assessment == "stalled"
    assert "gate.threshold" in diagnosis.warnings[0]


def test_anchors_are_scheduled_only_within_the_budget(rng):
    slow = [{"first": "model 0", "second": "random", "wins": 1, "draws": 0, "losses": 1}]
    slow[0]["rollout_seconds"] = 10.0
    assert schedule_matches(slow, [0], 20, rng) == []
    assert schedule_matches(slow, [0], 200, rng) == [("gumbel:4", "random")]


@pytest.mark.parametrize(
    ("moves", "results", "expected"),
    [
        (lambda i: [i % 20, i // 20, *range(20)], [1, -1], set()),
        (lambda i: [i % 3, *range(20)], [1, -1], {"repeat_rate"}),
        (lambda i: [i % 20, i // 20, *range(20)], [-1], {"second_player_wins"}),
        (lambda i: [i % 20, i // 20, *range(20)], [0], {"draw_rate"}),
        (lambda i: [i % 20, i // 20, 25, 25], [1, -1], {"passed_out"}),
    ],
)
def test_degenerate_self_play_triggers_its_warning(moves, results, expected):
    aggregator, zeros = MetricsAggregator(), np.zeros(200, bool)
    columns = {"moves": [*map(moves, range(200))], "result": np.resize(results, 200)}
    columns["positions"] = [[{"ply": 0}]] * 200
    games = pa.record_batch(columns | {"decided": zeros, "tested": zeros})
    aggregator.add_games(games, create_game("go", size=5).encoding)
    assert (
        find_warnings(defaultdict(list, progress=[aggregator.take_metrics(1, 1)])).keys()
        == expected
    )


def test_anchor_uses_the_same_search_in_ratings_and_matches(rng, monkeypatch):
    def run_search(search, states, predictor, config, rng=None):
        searches.add((config, rng is None))
        return original_run(search, states, predictor, config, rng)

    searches, original_run, model = set(), MCTS.run, create_untrained_model(CONNECT4)
    monkeypatch.setattr(MCTS, "run", run_search)
    first_match = {"first": "model 0", "second": "random", "wins": 1, "draws": 0, "losses": 1}
    (players,) = schedule_matches([first_match | {"rollout_seconds": 0.1}], [0], 200, rng)
    evaluator = Evaluator(CONNECT4, model.architecture, model.weights, Settings(game={}), rng)
    evaluator.rate(list(players), 8)
    assert len(list(Match(players, MatchConfig(games=2), CONNECT4, []).play_games())) == 2
    assert len(searches) == 1


def test_anchors_keep_their_ratings_under_the_names_of_format_1(rng):
    matches = simulate_run(np.linspace(0, 900, 8), rng)["rating"]
    older = json.loads(json.dumps(matches[:10]).replace("gumbel:", "rollout:"))
    expected, resumed = Ratings(matches), Ratings(older + matches[10:])
    assert older != matches[:10]
    assert {name: resumed[name] for name in resumed.players} == {
        name: expected[name] for name in expected.players
    }
