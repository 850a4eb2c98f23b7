"""The window, the replay ratio and the game files, over several shards."""

import itertools
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agogo_dist.config.schema import BufferConfig, LearnerConfig
from agogo_dist.replay import service
from agogo_dist.replay.buffer import CHUNKS_PER_WINDOW
from agogo_dist.replay.coordinator import ShardReport
from agogo_dist.storage.game_files import count_positions, encode_games
from helpers.fixtures import CONNECT4, play_selfplay_games
from helpers.replay import LocalReplay

GAMES = pa.concat_batches(play_selfplay_games(CONNECT4, 200))


def number_positions(games, first):
    """Sets the value of each position to its index, counted from `first`."""
    positions = pa.RecordBatch.from_struct_array(games["positions"].flatten())
    numbers = pa.array(np.arange(first, first + len(positions), dtype=np.float32))
    positions = positions.drop_columns("value").append_column("value", numbers)
    nested = pa.ListArray.from_arrays([0, len(positions)], positions.to_struct_array())
    return pa.record_batch({"positions": nested})


def fill_replay(replay, batch_count, save_interval=math.inf):
    """Shard n gets batches in proportion to n + 1. Returns the number of positions."""
    weights, position_count, rng = np.arange(len(replay.shards)) + 1, 0, replay.rng
    for index in range(1, batch_count + 1):
        games = number_positions(
            GAMES.slice(rng.integers(150), rng.integers(1, 12)), position_count
        )
        shard = replay.shards[rng.choice(len(weights), p=weights / weights.sum())]
        shard.insert_games(str(index), 0, [games], False)
        position_count += count_positions(games)
        if index % save_interval == 0:
            replay.save_games()
    return position_count


@pytest.mark.parametrize("shard_count", [1, 3])
def test_the_window_grows_and_is_sampled_uniformly_in_random_order(shard_count, tmp_path):
    config = BufferConfig(window=1000, growth=0.25)
    replay = LocalReplay(tmp_path, CONNECT4, shard_count, buffer=config)
    position_count = fill_replay(replay, 300)
    ages = position_count - 1 - replay.sample_batch(200_000).value
    assert np.unique(ages).tolist() == [*range(int(1000 + 0.25 * position_count))]
    np.testing.assert_allclose(np.histogram(ages[:50_000], 10)[0], 5000, rtol=0.06)


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 2), (2, 1)])
def test_a_resume_with_another_shard_count_splits_the_same_positions(before, after, tmp_path):
    position_count = fill_replay(replay := LocalReplay(tmp_path, CONNECT4, before), 12, 3)
    replay.restart_shards(after, "second")
    sizes = [len(shard._buffer) for shard in replay.shards]
    assert all(sizes)
    assert sum(sizes) == position_count
    assert np.unique(replay.sample_batch(30_000).value).tolist() == [*range(position_count)]


def test_requests_to_a_few_of_many_shards_are_uniform_in_total(tmp_path):
    position_count = fill_replay(replay := LocalReplay(tmp_path, CONNECT4, 12), 36)
    shard_sizes = [len(shard._buffer) for shard in replay.shards]
    values = [replay.sampler.request_samples(32, shard_sizes)().value for _ in range(300)]
    counts, _ = np.histogram(np.concatenate(values), 6, (0, position_count))
    np.testing.assert_allclose(counts, 1600, rtol=0.15)


def test_memory_and_chunks_stay_bounded_when_the_buffer_is_full(tmp_path):
    before = pa.total_allocated_bytes()
    replay = LocalReplay(tmp_path, CONNECT4, 2, buffer=BufferConfig(megabytes=1))
    fill_replay(replay, 1000, 500)
    assert 0.9 * 2**20 < sum(shard._buffer.nbytes for shard in replay.shards) < 1.02 * 2**20
    assert pa.total_allocated_bytes() - before < 1.3 * 2**20
    assert all(len(shard._buffer._chunks) < 2 * CHUNKS_PER_WINDOW for shard in replay.shards)


@pytest.mark.parametrize("config", [{"window": 1, "growth": 0}, {"megabytes": 1e-9}])
def test_one_position_suffices_for_any_batch_size(config, tmp_path):
    replay = LocalReplay(tmp_path, CONNECT4, 2, buffer=BufferConfig(**config))
    position_count = fill_replay(replay, 5)
    assert replay.sample_batch(64).value.tolist() == [position_count - 1] * 64


def test_a_request_to_a_shard_that_restarted_empty_gives_no_batch(tmp_path):
    replay = LocalReplay(tmp_path, CONNECT4, 2)
    replay.shards[0].insert_games("0", 0, [GAMES], False)
    assert replay.sampler.request_samples(64, [1, 1])() is None


def test_the_replay_ratio_counts_all_shards_and_all_replicas(tmp_path):
    replay = LocalReplay(tmp_path, CONNECT4, 3, learner=LearnerConfig(batch_size=10, reuse=3))
    position_count = fill_replay(replay, 20)
    grants = (replay.coordinator.grant_steps(5, 4, math.inf, False) for _ in itertools.count())
    steps = sum(itertools.takewhile(bool, (grant.steps for grant in grants)))
    assert steps == 3 * position_count // (4 * 10)


def test_files_are_written_in_order_and_once_even_if_calls_are_repeated(tmp_path):
    coordinator = LocalReplay(tmp_path, CONNECT4, 2).coordinator
    batches, contents = (GAMES[:3], GAMES[3:5]), []
    for shard, games in enumerate(batches):
        counts = len(games), count_positions(games)
        header, repeated = (coordinator.reserve_file(shard, *counts, {}) for _ in range(2))
        assert header == repeated
        contents.append(encode_games([games], header))
    coordinator.write_file(1, contents[1])
    assert not list(tmp_path.iterdir())
    assert coordinator.update_shard(1, ShardReport()).is_file_pending
    for shard in (0, 0, 1):
        coordinator.write_file(shard, contents[shard])
    stored = pq.read_table(tmp_path)
    assert stored["game"].to_pylist() == [*range(5)]
    assert stored["moves"].to_pylist() == GAMES[:5]["moves"].to_pylist()


def test_workers_pause_while_their_shards_file_waits_for_another(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "SAVE_BYTES", 1)
    monkeypatch.setattr(service, "MAX_UNSAVED_BYTES", 1)
    replay = LocalReplay(tmp_path, CONNECT4, 2, learner=LearnerConfig(reuse=1e-9))
    replay.coordinator.reserve_file(0, 1, 1, {})
    results = [replay.shards[1].insert_games("0", index, [GAMES], False) for index in range(2)]
    assert results == [(1, 0, False), (2, 0, True)]
