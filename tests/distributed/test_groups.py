"""Several learner replicas and buffer shards, and many actors. Times are virtual."""

import errno
from collections import Counter

import pytest

from agogo_dist import AgogoError
from agogo_dist.distributed import actor_pool
from agogo_dist.distributed.placement import Node
from agogo_dist.storage.model import read_model
from helpers.fake_cluster import BATCH_SIZE, FakeCluster, FakeProcess, Slow
from helpers.launch import assert_each_game_is_stored_once


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cluster = FakeCluster(tmp_path, monkeypatch)
    cluster.replica_count = cluster.shard_count = 2
    return cluster


def assert_run_is_complete(cluster):
    totals = cluster.run.totals
    assert assert_each_game_is_stored_once(cluster.run.path) == cluster.played_game_count
    assert totals.games == cluster.played_game_count
    assert read_model(cluster.run.path).steps == totals.steps == totals.gated_steps > 0


@pytest.mark.parametrize("kill_time", [21, 38.5])
@pytest.mark.parametrize(
    ("role", "name"),
    [
        ("learner", "learner 1"),
        ("learner", "learner 2"),
        ("buffer", "buffer 2"),
        ("coordinator", "the coordinator"),
    ],
)
def test_a_group_restarts_when_a_member_is_killed(cluster, role, name, kill_time):
    processes = []

    def kill_once(process):
        if cluster.clock.now >= kill_time and process is processes[name.endswith("2")]:
            process.kill()

    cluster.faults[role, "start"], cluster.faults[role, "heartbeat"] = processes.append, kill_once
    cluster.launch(minutes=0.7, workers=3)
    (notice,) = [text for text in cluster.get_notices() if "restarting" in text]
    assert notice.startswith(f"restarting {name} on head")
    if kill_time < 30:  # or the launch may end without the learners
        assert cluster.call_counts["learner" if role == "learner" else "buffer", "start"] == 4
    assert_run_is_complete(cluster)


def test_run_games_and_the_replay_ratio_hold_over_shards_and_replicas(cluster):
    cluster.launch(games=40, workers=3)
    totals = cluster.run.totals
    assert assert_each_game_is_stored_once(cluster.run.path) == totals.games == 40
    assert totals.samples == 2 * BATCH_SIZE * totals.steps
    assert 0 <= 8 * totals.positions - totals.samples < 2 * BATCH_SIZE


def test_a_replica_that_always_hangs_stops_the_run_with_its_location(cluster):
    def hang_second_replica(process):
        if process.actor._loop._group.rank:
            raise Slow

    cluster.faults["learner", "train"] = hang_second_replica
    with pytest.raises(AgogoError, match=r"learner 2 .* has not returned .* in Net.forward"):
        cluster.launch()


def test_a_full_disk_stops_a_run_with_several_shards(cluster, monkeypatch):
    def fill_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("agogo_dist.storage.game_files.write_atomic", fill_disk)
    with pytest.raises(OSError, match="No space"):
        cluster.launch()
    assert cluster.call_counts["coordinator", "start"] == 1


def test_the_shard_count_follows_a_node_that_joins(cluster, monkeypatch):
    def add_node(_):
        cluster.nodes[1:] = [Node("b" * 56, "other", 4)] * (cluster.clock.now > 15)

    monkeypatch.setattr("agogo_dist.distributed.placement.WORKERS_PER_CPU_SHARD", 2)
    cluster.shard_count, cluster.faults["evaluator", "heartbeat"] = None, add_node
    cluster.launch(minutes=0.7)
    assert {record["shards"] for record in cluster.get_records("progress")} == {1, 2}
    assert not any("restarting" in text for text in cluster.get_notices())
    assert assert_each_game_is_stored_once(cluster.run.path) == cluster.run.totals.games


def test_many_actors_take_turns_at_heartbeats(cluster, monkeypatch):
    def count_heartbeat(process, *arguments, send_heartbeat=FakeProcess.send_heartbeat):
        counts[process.role] += 15 <= cluster.clock.now < 25
        return send_heartbeat(process, *arguments)

    counts = Counter()
    monkeypatch.setattr(FakeProcess, "send_heartbeat", count_heartbeat)
    monkeypatch.setattr(actor_pool, "HEARTBEATS_PER_ROUND", 3)
    cluster.launch(minutes=0.5, workers=4)
    assert 0 < counts["selfplay"] / 4 < counts["evaluator"] / 3
    assert_run_is_complete(cluster)
