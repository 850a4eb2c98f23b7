"""Groups points (cells of positions) into tiles, so that a convolution needs no padding."""

from functools import lru_cache

import numpy as np

from agogo_dist.inference.quantization.cpu_kernels import GROUP, TILE

BLOCK_POINTS = 128


class Tiling:
    """A cell's pattern is the set of kernel taps that fall on the board. A tile has one pattern."""

    def __init__(self, board: tuple[int, int], kernel_size: int) -> None:
        shifts = np.indices((kernel_size, kernel_size)).reshape(2, 1, -1) - kernel_size // 2
        rows, columns = np.indices(board).reshape(2, -1, 1) + shifts
        is_on_board = (rows >= 0) & (rows < board[0]) & (columns >= 0) & (columns < board[1])
        # [patterns, taps] bool, and [cells] indices into it
        self.tap_masks, self._patterns = np.unique(is_on_board, axis=0, return_inverse=True)
        self._kernel_size, self._offsets = kernel_size, (shifts[0] * board[1] + shifts[1]).ravel()
        # Positions per cache block. A multiple of TILE, so that every pattern fills its tiles.
        self.block_size = TILE * max(1, BLOCK_POINTS // TILE // len(self._patterns))
        self._tiles: dict[int, np.ndarray] = {}

    def get_tiles(self, position_count: int) -> np.ndarray:
        """[tiles, TILE, 3] int64: point, position and pattern. Points repeat to fill a tile."""
        if position_count not in self._tiles:
            positions, cells = np.indices((position_count, len(self._patterns))).reshape(2, -1)
            points = np.column_stack([np.arange(len(cells)), positions, self._patterns[cells]])
            groups = [points[points[:, 2] == pattern] for pattern in range(len(self.tap_masks))]
            padded = [np.resize(group, (len(group) + -len(group) % TILE, 3)) for group in groups]
            self._tiles[position_count] = np.concatenate(padded).reshape(-1, TILE, 3)
        return self._tiles[position_count]

    def compute_read_ranges(self, channels: int) -> np.ndarray:
        """[patterns, kernel rows, 3] int64: input offset, and start and stop of weight groups."""
        masks = self.tap_masks.reshape(-1, self._kernel_size, self._kernel_size)
        start = self._kernel_size * np.arange(self._kernel_size) + masks.argmax(2)
        bounds = (tap * channels // GROUP for tap in (start, start + masks.sum(2)))
        return np.stack([self._offsets[start] * channels, *bounds], 2)


get_tiling = lru_cache(maxsize=16)(Tiling)
