"""Samples uniformly from a window that is split among shards."""

from collections.abc import Callable, Sequence

import numpy as np

from agogo_dist.replay.buffer import TrainingBatch
from agogo_dist.replay.service import ReplayService
from agogo_dist.utils.messages import Handle

MAX_SHARDS_PER_REQUEST = 8
"""If each replica called every shard, the overhead of the calls would saturate the shards."""


class Sampler:
    def __init__(
        self, connect_shard: Callable[[int], Handle[ReplayService]], rng: np.random.Generator
    ) -> None:
        self._connect_shard, self._rng = connect_shard, rng

    def request_samples(
        self, sample_count: int, shard_sizes: Sequence[float]
    ) -> Callable[[], TrainingBatch | None]:
        """The returned function waits for them. It gives None if a shard has become empty."""
        weights = np.divide(shard_sizes, sum(shard_sizes))
        if len(weights) > MAX_SHARDS_PER_REQUEST:  # each position keeps the same probability
            draws = self._rng.multinomial(MAX_SHARDS_PER_REQUEST, weights)
            weights = draws / MAX_SHARDS_PER_REQUEST
        counts = self._rng.multinomial(sample_count, weights)
        replies = [
            self._connect_shard(index).submit(ReplayService.sample_batch, count)
            for index, count in enumerate(counts.tolist())
            if count
        ]

        def wait_for_samples() -> TrainingBatch | None:
            parts = [part for wait_for_part in replies if (part := wait_for_part())]
            if len(parts) < len(replies):
                return None
            return parts[0] if len(parts) == 1 else self._shuffle_parts(parts)

        return wait_for_samples

    def _shuffle_parts(self, parts: list[TrainingBatch]) -> TrainingBatch:
        """So that each training step has samples of every shard. It copies each sample once."""
        ends = np.cumsum([len(part.value) for part in parts])
        rows_by_part = np.split(self._rng.permutation(ends[-1]), ends[:-1])
        columns = [np.empty((ends[-1], *column.shape[1:]), column.dtype) for column in parts[0]]
        for part, rows in zip(parts, rows_by_part, strict=True):
            for column, values in zip(columns, part, strict=True):
                column[rows] = values
        return TrainingBatch(*columns)
