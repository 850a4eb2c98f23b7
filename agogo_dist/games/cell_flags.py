"""Observations as flags: one int32 for each cell, whose bit `p` is the cell in binary plane `p`.

The built-in games pack their network inputs from these, and so never fill float planes in MCTS.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from agogo_dist.games import simd
from agogo_dist.games.jit import jit, jit_helper
from agogo_dist.games.simd import WORD_BITS

FLAGS_LENGTH = 768
"""Enough for the largest board with its padding, in whole words."""


@intrinsic
def allocate_flags(_: Any) -> Any:
    """[FLAGS_LENGTH] int32 on the stack: uninitialized, and valid until the caller returns."""
    array_type = types.int32[::1]

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(cgutils.int32_t, FLAGS_LENGTH)
        array = context.make_array(array_type)(context, builder)
        shape, strides = [cgutils.intp_t(FLAGS_LENGTH)], [cgutils.intp_t(4)]
        populate_array(array, data, shape, strides, itemsize=4, meminfo=None)
        return array._getvalue()

    return array_type(), generate


@jit_helper
def pack_word(array: np.ndarray, start: int, end: int, flags: int) -> int:
    """Bit i says whether `array[start + i]` has any of `flags`, up to `end` or WORD_BITS bits."""
    count, word = min(end - start, WORD_BITS), 0
    if start + WORD_BITS <= len(array):
        return simd.load_bits(array, start, flags) & ~(-2 << count - 1)
    for index in range(count):
        word |= int(array[start + index] & flags != 0) << index
    return word


@jit_helper
def pop_lowest_bit(word: int) -> tuple[int, int]:
    """The index of the lowest set bit, and `word` without that bit."""
    return trailing_zeros(word), word & word - 1


@jit_helper
def _append_bits(
    words: np.ndarray, offset: int, last_word: int, array: np.ndarray, cells: range, flags: int
) -> int:
    """Pack `array[cells]` from bit `offset` of `words`. `last_word` is the incomplete word at
    `offset`, and the new one is returned, since reading it back from memory would stall."""
    for start in range(cells.start, cells.stop, WORD_BITS):
        word, shift = pack_word(array, start, cells.stop, flags), offset & WORD_BITS - 1
        words[np.uint64(offset) // np.uint64(WORD_BITS)] = last_word = last_word | word << shift
        count = min(WORD_BITS, cells.stop - start)
        if shift + count >= WORD_BITS:
            last_word = word >> 1 >> 63 - shift & ~(-1 << shift)  # the bits that did not fit
        offset += count
    return last_word


@jit_helper
def pack_flags(
    words: np.ndarray, flags: np.ndarray, planes: int, cells: int, legal: np.ndarray, moves: range
) -> None:
    """Write to the int64 `words` the bits of `Encoding.pack`: `planes`, then `legal[moves]`."""
    flag_bytes, last_word = allocate_flags().view(np.uint8), 0
    for plane in range(planes):
        if plane % 8 == 0:  # bytes pack four times as fast as int32
            for start in range(0, cells, simd.LANES):
                simd.store(flag_bytes, start, simd.load(flags, start) >> plane)
        bit = 1 << plane % 8
        last_word = _append_bits(words, plane * cells, last_word, flag_bytes, range(cells), bit)
    last_word = _append_bits(words, planes * cells, last_word, legal, moves, 1)
    end = planes * cells + len(moves)
    if end % WORD_BITS:
        words[end // WORD_BITS] = last_word


@jit
def fill_planes(planes: np.ndarray, flags: np.ndarray, binary: int, constants: np.ndarray) -> None:
    """Fill the first `binary` float32 `planes` from `flags`, and the last with `constants`."""
    flat = planes.reshape(len(planes), -1)
    for plane in range(binary):
        for cell in range(flat.shape[1]):
            flat[plane, cell] = flags[cell] >> plane & 1
    for index, constant in enumerate(constants):
        flat[index - len(constants)] = constant
