import math
import time

import pytest

from agogo_dist.config.run_limits import RunLimits
from agogo_dist.config.schema import LearnerConfig, RunConfig
from agogo_dist.metrics.aggregator import MetricsAggregator
from agogo_dist.replay.rate_limiter import RateLimiter

CONFIG = LearnerConfig(batch_size=100, reuse=1)


@pytest.mark.parametrize(("positions", "steps"), [(0, 0), (1, 0), (99, 0), (100, 1)])
def test_the_learner_waits_for_a_batch(positions, steps):
    limiter = RateLimiter(CONFIG)
    limiter.add_positions(positions)
    assert limiter.take_steps(math.inf) == steps


def test_selfplay_waits_until_the_learner_has_caught_up():
    limiter, steps = RateLimiter(LearnerConfig(batch_size=100, reuse=4)), 0
    limiter.add_positions(10_000)
    assert limiter.is_selfplay_ahead
    while task_steps := limiter.take_steps(math.inf):
        steps += task_steps
    assert (steps, limiter.is_selfplay_ahead) == (400, False)


def test_an_old_backlog_does_not_stall_a_resumed_run():
    assert not RateLimiter(CONFIG, earlier_backlog=1e9).is_selfplay_ahead


def test_progress_is_by_the_nearest_limit():
    assert RunLimits(RunConfig(), time.monotonic()).progress == 0
    limits = RunLimits(RunConfig(minutes=1e9, games=100, steps=10), time.monotonic())
    limits.games, limits.steps = 20, 7
    assert limits.progress == 0.7


def test_the_bottleneck_is_the_role_with_the_least_idle_time():
    aggregator = MetricsAggregator()
    aggregator.add_amounts(
        selfplay_seconds=3.0, inference_seconds=0.9, learner_seconds=0.5, evaluator_seconds=1
    )
    assert aggregator.take_metrics(workers=4, servers=1)["bottleneck"] == "inference"


@pytest.mark.parametrize(
    ("minutes", "earlier_minutes", "expected_minutes", "expected_progress"),
    [(None, 0, 600, 0), (None, 450, 150, 0.75), (60, 450, 60, 0.75), (60, 900, 0, 1)],
)
def test_total_minutes_counts_earlier_launches(
    minutes, earlier_minutes, expected_minutes, expected_progress, monkeypatch
):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    limits = RunLimits(RunConfig(minutes=minutes, total_minutes=600), 0.0, 60 * earlier_minutes)
    assert (limits.seconds_left, limits.progress) == (60 * expected_minutes, expected_progress)
    assert limits.allows_training == bool(expected_minutes)


def test_the_estimate_of_the_time_left_counts_earlier_launches(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 60.0)
    assert RunLimits(RunConfig(total_minutes=10), 0.0, 300).estimated_seconds_left == pytest.approx(
        240
    )
