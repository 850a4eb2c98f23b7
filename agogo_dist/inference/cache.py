"""The prediction cache: only positions that it does not hold are sent to the network."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from agogo_dist.games.game import Game
from agogo_dist.mcts.predictor import Leaves, Prediction


class InferenceResult(NamedTuple):
    outputs: np.ndarray
    """float32 [positions, moves + 1]: the logits, then the value."""
    model: int = 0
    """The number of the model that computed them."""
    seconds: float = 0.0
    """The network's time on them."""
    cpu_seconds: float = 0.0


SubmitRequest = Callable[[np.ndarray], Callable[[], InferenceResult]]
"""Sends uint8 [positions, row_bytes] to a network. The returned function waits for the result."""


ENTRY = np.dtype([("key", np.uint64), ("serial", np.int64)])
"""`serial` counts the rows stored before this entry's."""


class CachedPredictor:
    """A ring buffer of outputs, so that stores are sequential. Its index is direct-mapped, and
    keyed by a 64-bit hash of the input, the legal moves and the model."""

    def __init__(self, game: Game, submit_request: SubmitRequest, megabytes: float = 32) -> None:
        self.game, self.submit_request = game, submit_request
        self.model = 0
        """Only this model's outputs are reused. A result of a newer model raises it."""
        self.evaluations = 0
        """The number of positions sent to the network."""
        width = game.encoding.moves + 1
        row_count = max(1, int(megabytes * 2**20) // (ENTRY.itemsize + 4 * width))
        self._table = np.zeros(row_count, ENTRY), np.empty((row_count, width), np.float32)
        self._stored_count = 0

    def __call__(self, leaves: Leaves) -> Prediction:
        return self.submit(leaves)()

    def submit(self, leaves: Leaves) -> Callable[[], Prediction]:
        """Requests the cache misses. The returned function waits for the whole prediction."""
        inputs = self.game.encode_inputs(*leaves)
        hashes = _hash_rows(inputs.view(np.uint64))
        outputs, misses, sources = _look_up_rows(
            *self._table, self._stored_count, hashes, self.model
        )
        wait_for_result = self.submit_request(inputs.take(misses, 0)) if len(misses) else None
        self.evaluations += len(misses)

        def wait_for_prediction() -> Prediction:
            if wait_for_result:
                result = wait_for_result()
                self.model = max(self.model, result.model)
                rows = np.ascontiguousarray(result.outputs, np.float32)
                _store_rows(*self._table, self._stored_count, hashes[misses], result.model, rows)
                self._stored_count += len(misses)
                _gather_rows(rows, sources, outputs)
            return Prediction(outputs[:, :-1], outputs[:, -1])

        return wait_for_prediction


@njit(cache=True, inline="always")
def _mix_hash(word: np.uint64, salt: int) -> np.uint64:
    """SplitMix64's finalizer: each input bit affects every output bit."""
    x = word + np.uint64(salt + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@njit(cache=True, inline="always")
def _get_slot(key: np.uint64, slot_count: int) -> np.uint64:
    """Maps `key` uniformly below `slot_count`, with no division."""
    return (key >> np.uint64(32)) * np.uint64(slot_count) >> np.uint64(32)


@njit(cache=True)
def _hash_rows(words: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        total = np.uint64(0)
        for column in range(words.shape[1]):
            total += _mix_hash(words[row, column], column)
        hashes[row] = total
    return hashes


@njit(cache=True)
def _look_up_rows(
    index: np.ndarray, ring: np.ndarray, stored_count: int, hashes: np.ndarray, model: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns float32 [rows, moves + 1] with the hits filled in, the rows of the distinct misses,
    and int64 [rows] with each row's index among those, or -1 for a hit."""
    count = len(hashes)
    serials = np.empty(count, np.int64)
    for row in range(count):  # without branches, so that the CPU overlaps these memory accesses
        key = _mix_hash(hashes[row], model)
        entry = index[_get_slot(key, len(index))]
        serials[row] = (entry.serial + 1) * (entry.key == key) - 1
    outputs = np.empty((count, ring.shape[1]), np.float32)
    misses, miss_count = np.empty(count, np.int64), 0
    sources, seen = np.full(count, -1), np.full(4 * count, -1, np.int32)
    for row in range(count):
        if serials[row] >= max(0, stored_count - len(ring)):
            _copy_row(ring, serials[row] % len(ring), outputs, row)
            continue
        probe = np.int64(_get_slot(hashes[row], 3 * count))
        while seen[probe] >= 0 and hashes[misses[seen[probe]]] != hashes[row]:
            probe += 1
        if seen[probe] < 0:
            seen[probe], misses[miss_count] = miss_count, row
            miss_count += 1
        sources[row] = seen[probe]
    return outputs, misses[:miss_count], sources


@njit(cache=True)
def _store_rows(
    index: np.ndarray,
    ring: np.ndarray,
    stored_count: int,
    hashes: np.ndarray,
    model: int,
    rows: np.ndarray,
) -> None:
    for row in range(len(hashes)):
        key = _mix_hash(hashes[row], model)
        entry = index[_get_slot(key, len(index))]
        entry.key, entry.serial = key, stored_count + row
        _copy_row(rows, row, ring, entry.serial % len(ring))


@njit(cache=True)
def _gather_rows(rows: np.ndarray, sources: np.ndarray, outputs: np.ndarray) -> None:
    for row, source in enumerate(sources):
        if source >= 0:
            _copy_row(rows, source, outputs, row)


@njit(cache=True, inline="always")
def _copy_row(source: np.ndarray, source_row: int, target: np.ndarray, target_row: int) -> None:
    """Several times faster than assigning a slice, for short rows."""
    for column in range(source.shape[1]):
        target[target_row, column] = source[source_row, column]
