"""A shard of the replay buffer: stores each game of its workers once, and serves samples."""

import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from agogo_dist.games.encoding import Encoding
from agogo_dist.replay.buffer import ReplayBuffer, TrainingBatch
from agogo_dist.replay.coordinator import ReplayCoordinator, ShardReport
from agogo_dist.storage.game_files import count_positions, encode_games
from agogo_dist.utils.messages import SAVE_SECONDS, Control, Emit, Handle, Phase, TaskResult, Usage

SAVE_BYTES = 64 * 2**20
"""A shard with more unsaved games saves at once, so that no save delays its callers for long."""
MAX_UNSAVED_BYTES = 4 * SAVE_BYTES
"""Beyond this the disk is behind, and the shard's workers pause."""


class InsertResult(NamedTuple):
    received_batches: int
    saved_batches: int
    should_pause: bool


class ReplayService:
    """A worker must send all its games to one shard, until the shards restart."""

    def __init__(
        self,
        index: int,
        encoding: Encoding,
        coordinator: Handle[ReplayCoordinator],
        rng: np.random.Generator,
        emit: Emit,
        on_new_games: Callable[[pa.RecordBatch], None],
    ) -> None:
        self._index, self._coordinator = index, coordinator
        self._emit, self._on_new_games = emit, on_new_games
        self._buffer, self._report = ReplayBuffer(encoding, rng), ShardReport()
        for batch_index in itertools.count():
            games = coordinator.call(ReplayCoordinator.take_stored_games, index, batch_index)
            if games is None:
                break
            self._buffer.add(games)
        self._saved_batches = coordinator.call(ReplayCoordinator.get_saved_batches)
        self._received_batches = dict(self._saved_batches)
        # The batch counts of the workers that have games in `_unsaved`, or in the pending file
        self._unsaved_batches, self._pending_batches = dict[str, int](), dict[str, int]()
        self._unsaved: list[pa.RecordBatch] = []
        self._unsaved_bytes, self._next_save_time, self._should_pause = 0, 0.0, False
        self._update_status(is_changed=True)

    def run_task(self, control: Control) -> TaskResult:
        self._update_status()
        if control.phase != Phase.TRAIN or time.monotonic() >= self._next_save_time:
            self._save_games()
        return TaskResult.WAITING if self._unsaved or self._pending_batches else TaskResult.DONE

    def insert_games(
        self, worker_id: str, first_index: int, batches: list[pa.RecordBatch], is_resend: bool
    ) -> InsertResult:
        """`batches` are numbered from `first_index`, and those received before are skipped.

        After a gap all are refused, unless `is_resend` says that the worker has no earlier one.
        """
        received = self._received_batches.get(worker_id, 0)
        if batches and (first_index <= received or is_resend):
            for games in batches[max(0, received - first_index) :]:
                self._insert_batch(games, is_resend)
            received = max(received, first_index + len(batches))
            self._received_batches[worker_id] = self._unsaved_batches[worker_id] = received
            self._update_status(is_changed=True)
        if self._unsaved_bytes >= SAVE_BYTES:
            self._save_games()
        should_pause = self._should_pause or self._unsaved_bytes > MAX_UNSAVED_BYTES
        return InsertResult(received, self._saved_batches.get(worker_id, 0), should_pause)

    def sample_batch(self, sample_count: int) -> TrainingBatch | None:
        """None if the shard is empty, as it may be after a restart."""
        if not len(self._buffer):
            return None
        start_time = time.monotonic()
        batch = self._buffer.sample(sample_count)
        self._emit(Usage(buffer_seconds=time.monotonic() - start_time))
        return batch

    def _insert_batch(self, games: pa.RecordBatch, is_resend: bool) -> None:
        report = self._report
        total_games = self._coordinator.call(
            ReplayCoordinator.claim_games, self._index, report.games + len(games)
        )
        if not len(games := games[: total_games - report.games]):
            return
        self._buffer.add(games)
        self._unsaved.append(games)
        self._unsaved_bytes += games.nbytes
        total_positions = report.positions + count_positions(games)
        self._report = report._replace(games=total_games, positions=total_positions)
        if not is_resend:
            self._on_new_games(games)

    def _update_status(self, is_changed: bool = False) -> None:
        """`is_changed` says that the buffer may have new positions."""
        if is_changed and len(self._buffer):
            position_bytes = self._buffer.nbytes / len(self._buffer)
            self._report = self._report._replace(position_bytes=position_bytes)
        status = self._coordinator.call(ReplayCoordinator.update_shard, self._index, self._report)
        self._buffer.keep_newest(status.size)
        self._should_pause = status.should_pause
        if not status.is_file_pending:
            self._saved_batches |= self._pending_batches
            self._pending_batches = {}

    def _save_games(self) -> None:
        if self._pending_batches or not self._unsaved_batches:
            return
        self._next_save_time = time.monotonic() + SAVE_SECONDS
        self._pending_batches, self._unsaved_batches = self._unsaved_batches, {}
        batches, self._unsaved, self._unsaved_bytes = self._unsaved, [], 0
        if batches:  # unless `run.games` refused them all
            counts = sum(map(len, batches)), sum(map(count_positions, batches))
            header = self._coordinator.call(
                ReplayCoordinator.reserve_file, self._index, *counts, self._pending_batches
            )
            content = encode_games(batches, header)
            self._coordinator.call(ReplayCoordinator.write_file, self._index, content)
        self._update_status()
