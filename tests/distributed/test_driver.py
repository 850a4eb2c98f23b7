"""How a launch ends when actors hang or fail, or when it does not train. Times are virtual."""

import pytest
from ray.exceptions import ActorUnschedulableError

from agogo_dist import AgogoError
from agogo_dist.distributed.placement import Node
from agogo_dist.games import watchdog
from agogo_dist.inference.transport import TransportError
from agogo_dist.learner.learner import DivergenceError
from agogo_dist.storage.model import read_model
from helpers.fake_cluster import FakeCluster, Slow, get_games
from helpers.launch import assert_each_game_is_stored_once

WORK = [
    ("selfplay", "play"),
    ("inference", "load"),
    ("buffer", "add"),
    ("learner", "train"),
    ("learner", "get_state"),
    ("evaluator", "gate_candidate"),
]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    return FakeCluster(tmp_path, monkeypatch)


def create_fault(error, after=0.0, count=1_000_000):
    """Raises `error` in the first `count` calls after the time `after`."""
    remaining = iter(range(count, 0, -1))

    def raise_error(process):
        if process.clock.now >= after and next(remaining, 0):
            raise error

    return raise_error


def raise_rule_error(*_):
    call = watchdog.RuleCall("game.py", ["legal_moves"])
    call._polled_cursor, call._stalled_seconds = call.cursor, watchdog.TIMEOUT_SECONDS
    call.raise_if_stalled()


@pytest.mark.parametrize("call", [*WORK, ("learner", "start")])
def test_a_call_that_always_hangs_stops_the_run_with_its_location(cluster, call):
    cluster.faults[call] = create_fault(Slow())
    with pytest.raises(AgogoError, match=rf"{call[0]}.* has not returned .* in Net.forward"):
        cluster.launch()
    assert cluster.clock.now < 600


@pytest.mark.parametrize("call", WORK)
def test_a_call_that_hangs_once_is_recovered_from(cluster, call):
    cluster.faults[call] = create_fault(Slow(), after=20, count=1)
    cluster.launch(minutes=1.5)
    (notice,) = [text for text in cluster.get_notices() if "restarting" in text]
    assert call[0] in notice
    assert cluster.get_saved_steps() == cluster.run.totals.gated_steps > 0


@pytest.mark.parametrize("call", WORK)
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_time_limit_and_ctrl_c_end_a_run_that_hangs(cluster, call, is_interrupted):
    cluster.faults[call] = create_fault(Slow(), after=30)
    if is_interrupted:
        cluster.interrupt_time = 60
    with pytest.raises(AgogoError, match="has not returned"):
        cluster.launch(minutes=None if is_interrupted else 1)
    assert cluster.clock.now < 60 + 20
    assert cluster.get_saved_steps() > 0
    assert cluster.get_records("progress")[-1]["is_last"]


@pytest.mark.parametrize("call", [("learner", "get_state"), ("evaluator", "gate_candidate")])
def test_a_hang_in_the_final_save_or_gate_ends_with_its_cause(cluster, call):
    cluster.faults[call] = create_fault(Slow(), after=55)
    with pytest.raises(AgogoError, match=f"{call[0]}.* has not returned"):
        cluster.launch(minutes=1)
    assert cluster.clock.now < 60 + 20


def test_slow_calls_are_not_hangs_even_at_the_time_limit(cluster):
    cluster.faults["learner", "train"] = create_fault(Slow(40))
    cluster.launch(minutes=3)
    assert cluster.call_counts["learner", "start"] == 1


def test_the_timeout_grows_with_the_network(cluster, monkeypatch):
    monkeypatch.setattr(
        "agogo_dist.distributed.managed_actor.CPU_MULTIPLICATIONS_PER_SECOND", 100.0
    )
    cluster.faults["learner", "train"] = create_fault(Slow(500))
    cluster.launch(steps=1)
    assert cluster.call_counts["learner", "start"] == 1


@pytest.mark.parametrize("call", [("selfplay", "play"), ("evaluator", "gate_candidate")])
def test_one_error_in_the_rules_saves_and_stops(cluster, call):
    cluster.faults[call] = lambda _: cluster.clock.now > 40 and raise_rule_error()
    with pytest.raises(AgogoError, match=r"game\.py: legal_moves"):
        cluster.launch()
    assert cluster.call_counts[call[0], "start"] == 1
    assert cluster.get_saved_steps() == cluster.run.totals.steps > 0


def test_a_rule_that_hangs_just_before_the_time_limit_is_named(cluster):
    cluster.faults["selfplay", "play"] = create_fault(Slow(is_in_game=True), after=55.5)
    cluster.faults["selfplay", "heartbeat"] = lambda process: (
        process.sample_stall().seconds > watchdog.TIMEOUT_SECONDS and raise_rule_error()
    )
    with pytest.raises(AgogoError, match=r"game\.py: legal_moves"):
        cluster.launch(minutes=1)


def test_an_error_during_the_final_save_is_shown_and_the_first_is_raised(cluster):
    cluster.faults["selfplay", "play"] = lambda _: cluster.clock.now > 40 and raise_rule_error()
    cluster.faults["learner", "get_state"] = create_fault(Slow(), after=40)
    with pytest.raises(AgogoError, match="legal_moves"):
        cluster.launch()
    assert "the learner on head failed" in cluster.get_notices()[-1]


@pytest.mark.parametrize("limits", [{"minutes": 0.4}, {"steps": 2}, {"games": 4}, {}])
def test_a_learner_that_keeps_diverging_fails_the_launch(cluster, limits):
    cluster.faults["learner", "train"] = create_fault(DivergenceError("training diverged"))
    with pytest.raises(AgogoError, match="training diverged"):
        cluster.launch(**limits)


def test_a_launch_that_lost_most_of_its_steps_fails(cluster):
    cluster.faults["learner", "train"] = create_fault(
        DivergenceError("training diverged"), after=11
    )
    with pytest.raises(AgogoError, match=r"lost \d+ of .* training diverged"):
        cluster.launch(minutes=0.45)


def test_lost_steps_do_not_count_towards_run_steps(cluster):
    cluster.faults["learner", "train"] = create_fault(DivergenceError("NaN"), after=15, count=1)
    cluster.launch(steps=30)
    assert cluster.call_counts["learner", "start"] == 2
    assert cluster.get_saved_steps() == 30


@pytest.mark.parametrize(
    ("games", "limits", "expected"),
    [
        (get_games(), {"minutes": 0.1}, "start-up used all of run.minutes"),
        (None, {"minutes": 1}, "finished no game"),
        (get_games(), {"minutes": 1, "reuse": 0.001}, "a step needs .* 32000"),
        (get_games(full_share=1e-9), {"games": 4}, "no position in 4 games"),
    ],
)
def test_a_launch_with_no_step_fails_with_the_cause(cluster, games, limits, expected):
    cluster.games = games
    with pytest.raises(AgogoError, match=f"took no training step: .*{expected}"):
        cluster.launch(**limits)


@pytest.mark.parametrize(
    ("minutes", "expected"), [(0.3, "took no training step"), (None, "20 consecutive")]
)
def test_failed_inference_requests_are_logged_once_and_are_the_cause(cluster, minutes, expected):
    cluster.faults["selfplay", "play"] = create_fault(TransportError("refused"))
    with pytest.raises(AgogoError, match=f"{expected}.*: refused"):
        cluster.launch(minutes=minutes)
    assert cluster.get_notices() == ["an inference request failed: refused"]


@pytest.mark.parametrize("kill_time", [27, 56.5])
@pytest.mark.parametrize("role", ["selfplay", "inference", "buffer", "learner", "evaluator"])
def test_a_killed_actor_loses_no_finished_game_and_no_model(cluster, role, kill_time):
    def kill_once(process):
        if cluster.clock.now >= kill_time:
            del cluster.faults[role, "heartbeat"]
            process.kill()

    cluster.faults[role, "heartbeat"] = kill_once
    cluster.launch(minutes=1)
    totals = cluster.run.totals
    assert sum("restarting" in text for text in cluster.get_notices()) == 1
    assert assert_each_game_is_stored_once(cluster.run.path) == cluster.played_game_count
    assert totals.games == cluster.played_game_count
    assert totals.steps == totals.gated_steps == read_model(cluster.run.path).steps > 0
    assert [gate["best"] for gate in cluster.get_records("gate")] == [
        *range(1, totals.promotions + 1)
    ]


def test_run_games_and_the_replay_ratio_hold_across_a_replay_restart(cluster):
    cluster.faults["buffer", "add"] = create_fault(MemoryError(), after=25, count=1)
    cluster.launch(games=40, workers=2)
    totals = cluster.run.totals
    assert cluster.call_counts["buffer", "start"] == 2
    assert assert_each_game_is_stored_once(cluster.run.path) == totals.games == 40
    assert 0 <= 8 * totals.positions - totals.samples < 32


def test_the_last_candidate_preempts_a_long_rating_match(cluster):
    cluster.faults["evaluator", "rate"] = create_fault(Slow(40), after=50, count=1)
    cluster.launch(minutes=1, rating_share=0.1)
    assert cluster.call_counts["evaluator", "start"] == 2
    assert cluster.run.totals.gated_steps == cluster.run.totals.steps


def test_a_rating_match_with_a_corrupt_model_is_skipped_with_a_notice(cluster):
    model_path = cluster.run.path / "models/000000.safetensors"
    cluster.faults["evaluator", "gate_candidate"] = lambda _: model_path.write_bytes(b"")
    cluster.launch(steps=20, rating_share=0.1)
    assert f"a rating match is skipped: {model_path} is" in cluster.get_notices()[0]
    assert cluster.call_counts["buffer", "start"] == 1


def test_the_first_tasks_are_short(cluster, monkeypatch):
    monkeypatch.setattr("agogo_dist.distributed.driver.MIN_TASK_FRACTION", 0.2)
    seconds = []
    cluster.faults["selfplay", "play"] = lambda process: seconds.append(
        process.actor._control.task_seconds
    )
    cluster.launch(minutes=0.5, workers=1)
    assert seconds == sorted(seconds)
    assert (seconds[0], seconds[-1]) == (0.2, 1.0)


def test_the_last_model_is_rated(cluster):
    cluster.launch(steps=20, rating_share=0.001)
    assert cluster.get_records("rating")[-1]["first"] == f"model {cluster.run.totals.promotions}"


@pytest.mark.parametrize("limits", [{"steps": 0}, {"games": 0}, {}])
def test_a_limit_of_zero_or_ctrl_c_is_no_failure(cluster, limits):
    cluster.interrupt_time = 3600 if limits else 1
    cluster.launch(**limits)
    assert cluster.run.totals.steps == 0


def test_run_games_takes_one_step_on_less_than_a_batch(cluster):
    cluster.launch(games=2, reuse=0.001)
    assert (cluster.run.totals.games, cluster.get_saved_steps()) == (2, 1)


def test_a_node_that_schedules_no_actor_is_dropped(cluster):
    cluster.nodes.append(other := Node("b" * 56, "other", 8))

    def refuse_actor(process):
        if process.node_id == other.id:
            raise ActorUnschedulableError("the node is draining")

    cluster.faults["learner", "start"] = refuse_actor
    cluster.launch(minutes=1)
    assert any(text.startswith("other left") for text in cluster.get_notices())


def test_the_autoscaler_request_includes_the_cpus_of_other_jobs(cluster):
    cluster.launch(workers=2, max_cpus=100, steps=1)
    missing_cpus = int(cluster.get_notices()[0].split("add ")[1].split()[0])
    assert cluster.cpu_requests == [2 + cluster.count_foreign_cpus() + missing_cpus, 0]
