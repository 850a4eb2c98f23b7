"""The growing window over the newest positions, and the part of it that each shard holds."""

from collections import deque

import numpy as np

from agogo_dist.config.schema import BufferConfig


def get_window_size(config: BufferConfig, total_positions: int) -> float:
    return config.window + config.growth * total_positions


class Window:
    """It only counts. The oldest positions leave first, whichever shard holds them."""

    def __init__(self, config: BufferConfig, shard_count: int, evicted_positions: int = 0) -> None:
        self._config, self._total_positions = config, evicted_positions
        self.shard_sizes = np.zeros(shard_count, np.int64)
        self._position_bytes = np.zeros(shard_count)
        self._runs: deque[list[int]] = deque()
        """The shard and the length of each run of consecutive positions, oldest first."""

    def __len__(self) -> int:
        return int(self.shard_sizes.sum())

    @property
    def nbytes(self) -> int:
        return int(self.shard_sizes @ self._position_bytes)

    def add_positions(self, shard: int, position_count: int, position_bytes: float = 0.0) -> None:
        """`position_bytes` is the mean size of a position in `shard`, or 0 if it is unknown."""
        if self._runs and self._runs[-1][0] == shard:
            self._runs[-1][1] += position_count
        elif position_count:
            self._runs.append([shard, position_count])
        self.shard_sizes[shard] += position_count
        self._total_positions += position_count
        self._position_bytes[shard] = position_bytes
        size, nbytes = get_window_size(self._config, self._total_positions), self.nbytes
        if nbytes > self._config.max_bytes:
            size = min(size, len(self) * self._config.max_bytes / nbytes)
        self._evict_oldest(len(self) - max(1, int(size)))

    def _evict_oldest(self, position_count: int) -> None:
        while position_count > 0:
            shard, length = self._runs.popleft()
            if length > position_count:
                self._runs.appendleft([shard, length - position_count])
            self.shard_sizes[shard] -= min(length, position_count)
            position_count -= length
