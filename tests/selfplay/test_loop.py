"""A worker's loop: the delivery of its games, and its failed inference requests."""

from types import SimpleNamespace
from unittest.mock import Mock

import pyarrow.parquet as pq
import pytest

from agogo_dist import AgogoError
from agogo_dist.config.schema import RunConfig, SearchConfig, SelfPlayConfig
from agogo_dist.inference.cache import CachedPredictor
from agogo_dist.inference.client import InferenceClient
from agogo_dist.inference.transport import TransportError
from agogo_dist.selfplay.loop import MAX_FAILED_TASKS, GameSender, RequestFailure, SelfPlayLoop
from agogo_dist.selfplay.worker import SelfPlayWorker
from agogo_dist.utils.messages import Control, Phase
from helpers.fixtures import TICTACTOE, play_selfplay_games
from helpers.launch import assert_each_game_is_stored_once
from helpers.replay import LocalReplay

BATCHES = play_selfplay_games(TICTACTOE, 400, games=8)


class UnreliableShard:
    """A worker's `Handle`. After a call, the shards may restart with another count."""

    def __init__(self, replay, worker_index, failure_probability=0.0):
        self.replay, self.worker_index = replay, worker_index
        self.failure_probability = failure_probability

    def call(self, method, *arguments):
        replay, rng = self.replay, self.replay.rng
        while True:
            result = method(replay.shards[self.worker_index % len(replay.shards)], *arguments)
            if self.failure_probability and rng.random() < 0.4:
                rng.choice(replay.shards).run_task(Control(Phase.SAVE))
            if rng.random() >= self.failure_probability:
                return result
            replay.restart_shards(int(rng.integers(1, 4)))


def create_sender(replay, index=0, failure_probability=0.0):
    return GameSender(str(index), UnreliableShard(replay, index, failure_probability))


def read_moves(table):
    return table["moves"].to_pylist()


@pytest.mark.parametrize("max_games", [None, 333])
def test_no_game_is_lost_or_stored_twice_while_the_shards_restart(max_games, tmp_path, rng):
    replay = LocalReplay(tmp_path / "games", TICTACTOE, run=RunConfig(games=max_games))
    senders = [create_sender(replay, index, failure_probability=0.15) for index in range(4)]
    for games in BATCHES:
        senders[rng.integers(4)].send_games(games)
    for sender in senders:
        while sender.unsaved:
            sender.send_games()
    played = [moves for games in BATCHES for moves in read_moves(games)]
    stored = read_moves(pq.read_table(replay.directory))
    assert assert_each_game_is_stored_once(tmp_path) == (max_games or len(played))
    assert all(stored.count(moves) <= played.count(moves) for moves in stored)


def test_a_worker_continues_when_its_saved_games_are_damaged(tmp_path):
    replay = LocalReplay(tmp_path / "games", TICTACTOE)
    sender = create_sender(replay)
    sender.send_games(BATCHES[0])
    replay.save_games()
    sender.send_games()
    next(replay.directory.iterdir()).write_bytes(b"damaged")
    replay.restart_shards()
    sender.send_games()
    sender.send_games(BATCHES[1])
    replay.save_games()
    assert read_moves(pq.read_table(replay.directory)) == read_moves(BATCHES[1])


def test_a_new_launch_restarts_the_batch_numbers_and_run_games(tmp_path):
    replay = LocalReplay(tmp_path / "games", TICTACTOE, run=RunConfig(games=1))
    for launch_id in ("first", "second"):
        replay.restart_shards(launch_id=launch_id)
        (sender := create_sender(replay)).send_games(*BATCHES[:2])
        assert sender.should_pause
        replay.save_games()
    assert len(pq.read_table(replay.directory)) == 2


def test_failed_requests_are_reported_are_not_busy_time_and_stop_the_worker(rng):
    connect, events = Mock(side_effect=TransportError("connection refused")), []
    client = InferenceClient(connect, TICTACTOE.encoding)
    predictor = CachedPredictor(TICTACTOE, client.submit_request)
    worker = SelfPlayWorker(TICTACTOE, predictor, SearchConfig(), SelfPlayConfig(games=2), rng)
    loop = SelfPlayLoop(worker, client, SimpleNamespace(should_pause=False), events.append)
    for server in ("old", "new"):
        for _ in range(MAX_FAILED_TASKS - 1):
            loop.run_task(Control(task_seconds=0), [server])
    assert events == [RequestFailure("connection refused")] * 2 * (MAX_FAILED_TASKS - 1)
    with pytest.raises(AgogoError, match=r"consecutive .* connection refused"):
        loop.run_task(Control(task_seconds=0), ["new"])
