"""The encoding of predictions in replies: 16-bit fixed point, for the legal moves only.

A position is its value, and then for each legal move the distance of its logit below the largest.
Both ends read the legal moves from the request's packed rows.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from agogo_dist.games.encoding import Encoding

VALUE_SCALE = np.float32(32_767)
LOGIT_SCALE = np.float32(1_024)  # a range of 64, below which a prior is under 1e-27
MAX_CODE, ALL_BITS = np.float32(65_535), np.uint64(2**64 - 1)


def encode_outputs(encoding: Encoding, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """From [positions, row_bytes] uint8 and [positions, moves + 1] float32 to [codes] uint16."""
    return _encode(inputs.view(np.uint64), encoding.binary_size, outputs)


def decode_outputs(encoding: Encoding, inputs: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """[positions, moves + 1] float32. The largest legal logit is 0, as are the illegal ones."""
    outputs = np.zeros((len(inputs), encoding.moves + 1), np.float32)
    _decode(inputs.view(np.uint64), encoding.binary_size, codes, outputs)
    return outputs


@njit(cache=True, inline="always")
def _find_legal_moves(words: np.ndarray, row: int, first_bit: int, moves: np.ndarray) -> int:
    """Writes the legal moves of `row` to `moves` [moves] uint32, and returns their count."""
    count, end_bit = 0, first_bit + len(moves)
    for index in range(first_bit // 64, (end_bit + 63) // 64):
        skipped = max(0, first_bit - 64 * index)
        word, first_move = words[row, index] >> np.uint64(skipped), 64 * index + skipped - first_bit
        word &= ALL_BITS >> np.uint64(max(0, 64 - len(moves) + first_move))
        while word:
            moves[np.uint64(count)] = first_move + np.int64(trailing_zeros(word))
            word &= word - np.uint64(1)
            count += 1
    return count


@njit(cache=True)
def _encode(words: np.ndarray, first_bit: int, outputs: np.ndarray) -> np.ndarray:
    move_count, size = outputs.shape[1] - 1, 0
    codes = np.empty(outputs.size, np.uint16)
    moves, logits = np.empty(move_count, np.uint32), np.empty(move_count, np.float32)
    for row in range(len(outputs)):
        count, max_logit = _find_legal_moves(words, row, first_bit, moves), np.float32(-np.inf)
        for index in range(count):
            logits[index] = outputs[row, moves[index]]
            max_logit = max(max_logit, logits[index])
        codes[size] = _to_code((outputs[row, move_count] + np.float32(1)) * VALUE_SCALE)
        for index in range(count):
            codes[np.uint64(size + 1 + index)] = _to_code((max_logit - logits[index]) * LOGIT_SCALE)
        size += 1 + count
    return codes[:size]


@njit(cache=True)
def _decode(words: np.ndarray, first_bit: int, codes: np.ndarray, outputs: np.ndarray) -> None:
    move_count, size = outputs.shape[1] - 1, 0
    moves = np.empty(move_count, np.uint32)
    for row in range(len(outputs)):
        count = _find_legal_moves(words, row, first_bit, moves)
        outputs[row, move_count] = np.float32(codes[size]) / VALUE_SCALE - np.float32(1)
        for index in range(count):
            code = np.float32(codes[np.uint64(size + 1 + index)])
            outputs[row, moves[index]] = code * (np.float32(-1) / LOGIT_SCALE)
        size += 1 + count


@njit(cache=True, inline="always")
def _to_code(value: np.float32) -> np.int32:
    """Rounds and saturates. NaN, the difference of two infinite logits, becomes 0."""
    return np.int32(min(value + np.float32(0.5), MAX_CODE) if value > 0 else np.float32(0))
