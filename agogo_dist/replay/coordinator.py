"""What the shards of the replay buffer share: the window, the replay ratio and the game files.

It runs on the head, and restarts together with all shards. It receives counts and encoded files,
so its cost does not grow with the samples. A shard may repeat any call with no further effect.
"""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from agogo_dist.config.schema import Settings
from agogo_dist.replay.rate_limiter import RateLimiter
from agogo_dist.replay.window import Window, get_window_size
from agogo_dist.storage.game_files import FileHeader, GameFileWriter, count_positions
from agogo_dist.utils.messages import Emit


class LaunchState(NamedTuple):
    """What a restarted coordinator cannot read from the game files."""

    launch_id: str
    earlier_backlog: float = 0.0
    """The samples that earlier launches left untrained."""
    trained_samples: int = 0


@dataclass
class InsertCounts:
    """Of one launch. Each file's metadata has the counts that include that file."""

    launch_id: str
    games: int = 0
    positions: int = 0
    batches_by_worker: dict[str, int] = field(default_factory=dict)


class ShardReport(NamedTuple):
    games: int = 0
    """Inserted since the shard started, as are `positions`."""
    positions: int = 0
    position_bytes: float = 0.0


class ShardStatus(NamedTuple):
    size: int
    """How many of the shard's newest positions are in the window."""
    should_pause: bool
    is_file_pending: bool


class Grant(NamedTuple):
    steps: int
    shard_sizes: list[int]
    is_complete: bool
    """`run.games` is reached."""


class ReplayStats(NamedTuple):
    games: int
    positions: int
    launch_games: int
    launch_positions: int
    window: int
    window_bytes: int


class ReplayCoordinator:
    def __init__(
        self, settings: Settings, directory: Path, launch: LaunchState, shard_count: int, emit: Emit
    ) -> None:
        self._emit, config = emit, settings.buffer
        self._writer = writer = GameFileWriter(directory, settings.disk.games_megabytes * 2**20)
        stored = writer.reopen(lambda seen: get_window_size(config, seen), config.max_bytes)
        evicted_positions = writer.header.positions - sum(map(count_positions, stored))
        self._window = Window(config, shard_count, evicted_positions)
        self._stored_games: list[dict[int, pa.RecordBatch]] = [{} for _ in range(shard_count)]
        for games in stored:
            shard = int(self._window.shard_sizes.argmin())
            self._stored_games[shard][len(self._stored_games[shard])] = games
            self._window.add_positions(shard, count_positions(games))

        saved = json.loads(writer.header.annotation or "{}")
        is_restart = saved.get("launch_id") == launch.launch_id
        self._reserved = InsertCounts(**saved) if is_restart else InsertCounts(launch.launch_id)
        self._games, self._positions = self._reserved.games, self._reserved.positions
        self._earlier_games = writer.header.games - self._games
        self._earlier_positions = writer.header.positions - self._positions
        self._max_games = math.inf if settings.run.games is None else settings.run.games
        self._unclaimed_games = self._max_games - self._games
        self._claimed_games, self._reports = [0] * shard_count, [ShardReport()] * shard_count
        self._headers: dict[int, FileHeader] = {}
        """By shard, in the order of their game numbers: the files that are not yet written."""
        self._contents: dict[int, pa.Buffer] = {}

        self._limiter = RateLimiter(settings.learner, launch.earlier_backlog)
        self._limiter.add_positions(self._positions)
        self._limiter.backlog -= launch.trained_samples
        self._emit_stats()

    # For a shard that starts

    def get_saved_batches(self) -> dict[str, int]:
        """By worker. No other shard changes the counts of the caller's own workers."""
        return dict(self._reserved.batches_by_worker)

    def take_stored_games(self, shard: int, index: int) -> pa.RecordBatch | None:
        """The shard's part of the saved window, oldest first. None follows the last `index`."""
        self._stored_games[shard].pop(index - 1, None)
        return self._stored_games[shard].get(index)

    # For a shard that runs

    def claim_games(self, shard: int, total_games: int) -> int:
        """As many of `total_games`, counted from the shard's start, as `run.games` allows."""
        game_count = int(min(total_games - self._claimed_games[shard], self._unclaimed_games))
        self._unclaimed_games -= game_count
        self._claimed_games[shard] += game_count
        return self._claimed_games[shard]

    def update_shard(self, shard: int, report: ShardReport) -> ShardStatus:
        previous, self._reports[shard] = self._reports[shard], report
        if report != previous:
            position_count = report.positions - previous.positions
            self._games += report.games - previous.games
            self._positions += position_count
            self._window.add_positions(shard, position_count, report.position_bytes)
            self._limiter.add_positions(position_count)
            self._emit_stats()
        should_pause = self._limiter.is_selfplay_ahead or self._games >= self._max_games
        size = int(self._window.shard_sizes[shard])
        return ShardStatus(size, should_pause, shard in self._headers)

    def reserve_file(
        self, shard: int, game_count: int, position_count: int, batches_by_worker: dict[str, int]
    ) -> FileHeader:
        """Numbers the games of the shard's next file, so that all shards can encode at once."""
        if shard not in self._headers:
            counts = self._reserved
            counts.games += game_count
            counts.positions += position_count
            counts.batches_by_worker |= batches_by_worker
            self._headers[shard] = FileHeader(
                self._earlier_games + counts.games,
                self._earlier_positions + counts.positions,
                json.dumps(vars(counts)),
            )
        return self._headers[shard]

    def write_file(self, shard: int, content: pa.Buffer) -> None:
        """It waits in memory for the files reserved before it, so game numbers have no gap."""
        if shard in self._headers:
            self._contents[shard] = content
        while (first := next(iter(self._headers), -1)) in self._contents:
            self._writer.write_file(self._headers.pop(first), self._contents.pop(first))
        self._emit_stats()

    # For the learner

    def grant_steps(
        self, steps_per_task: int, replica_count: int, max_steps: float, is_first: bool
    ) -> Grant:
        """A launch that reaches `run.games` gets a first step even with less than a batch."""
        limiter, is_complete = self._limiter, self._games >= self._max_games
        limiter.steps_per_task, limiter.replica_count = steps_per_task, replica_count
        min_steps = int(is_first and is_complete)
        steps = limiter.take_steps(max_steps, min_steps) if len(self._window) else 0
        return Grant(steps, self._window.shard_sizes.tolist(), is_complete)

    def _emit_stats(self) -> None:
        while self._writer.warnings:
            self._emit(self._writer.warnings.pop(0))
        totals = self._earlier_games + self._games, self._earlier_positions + self._positions
        window = len(self._window), self._window.nbytes
        self._emit(ReplayStats(*totals, self._games, self._positions, *window))
