"""Triton kernels over channels-last activations. A point is one cell of one position."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["point_count"])
def convolve(
    x,
    weights,
    scales,
    biases,
    shortcut,
    position_biases,
    out,
    point_count,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    POINT_TILE: tl.constexpr,
    DEPTH_TILE: tl.constexpr,
    FIRST_TILE: tl.constexpr,
    SECOND_TILE: tl.constexpr,
):
    """A 3 x 3 convolution as an implicit matrix product, with its shortcut and ReLU.

    `x` is [points, INPUTS], and `weights` is [OUTPUTS, 9 * INPUTS] padded to a multiple of
    DEPTH_TILE. Tiles must be powers of two, so 96 channels are tiles of 64 and 32.
    """
    depth_size: tl.constexpr = (9 * INPUTS + DEPTH_TILE - 1) // DEPTH_TILE * DEPTH_TILE
    total_type: tl.constexpr = tl.int32 if x.dtype.element_ty == tl.int8 else tl.float32
    points = tl.program_id(0) * POINT_TILE + tl.arange(0, POINT_TILE)
    row, column = points // COLUMNS % ROWS, points % COLUMNS
    # Bit t says whether tap t of this point is on the board.
    taps = tl.where(row > 0, 0o777, 0o770) & tl.where(row < ROWS - 1, 0o777, 0o077)
    taps &= tl.where(column > 0, 0o777, 0o666) & tl.where(column < COLUMNS - 1, 0o777, 0o333)
    taps = tl.where(points < point_count, taps, 0)
    start = tl.program_id(1) * (FIRST_TILE + SECOND_TILE)
    first = start + tl.arange(0, FIRST_TILE)
    first_total = tl.zeros((POINT_TILE, FIRST_TILE), total_type)
    if SECOND_TILE:
        second = start + FIRST_TILE + tl.arange(0, SECOND_TILE)
        second_total = tl.zeros((POINT_TILE, SECOND_TILE), total_type)
    for step in range(depth_size // DEPTH_TILE):
        depth = step * DEPTH_TILE + tl.arange(0, DEPTH_TILE)
        # The three taps of one row are adjacent in memory.
        offsets = depth + (depth // (3 * INPUTS) * (COLUMNS - 3) - COLUMNS - 1) * INPUTS
        mask = (taps[:, None] >> (depth // INPUTS)[None, :]) & 1 != 0
        inputs = tl.load(x + points[:, None] * INPUTS + offsets[None, :], mask, other=0)
        factors = tl.load(weights + first[None, :] * depth_size + depth[:, None])
        first_total = tl.dot(inputs, factors, first_total, out_dtype=total_type)
        if SECOND_TILE:
            factors_2 = tl.load(weights + second[None, :] * depth_size + depth[:, None])
            second_total = tl.dot(inputs, factors_2, second_total, out_dtype=total_type)
    _store_outputs(
        first_total,
        first,
        points,
        point_count,
        scales,
        biases,
        shortcut,
        position_biases,
        out,
        ROWS * COLUMNS,
        OUTPUTS,
    )
    if SECOND_TILE:
        _store_outputs(
            second_total,
            second,
            points,
            point_count,
            scales,
            biases,
            shortcut,
            position_biases,
            out,
            ROWS * COLUMNS,
            OUTPUTS,
        )


@triton.jit
def _store_outputs(
    total,
    channels,
    points,
    point_count,
    scales,
    biases,
    shortcut,
    position_biases,
    out,
    CELLS: tl.constexpr,
    OUTPUTS: tl.constexpr,
):
    """`scales` is [3, OUTPUTS]: for the sums, the shortcut and the position biases."""
    offsets, mask = points[:, None] * OUTPUTS + channels[None, :], points[:, None] < point_count
    y = total.to(tl.float32) * tl.load(scales + channels) + tl.load(biases + channels)
    if shortcut is not None:
        y += _to_float(tl.load(shortcut + offsets, mask)) * tl.load(scales + OUTPUTS + channels)
    if position_biases is not None:
        by_position = points[:, None] // CELLS * OUTPUTS + channels[None, :]
        y += tl.load(position_biases + by_position, mask).to(tl.float32) * tl.load(
            scales + 2 * OUTPUTS + channels
        )
    y = tl.maximum(y, 0.0)
    if out.dtype.element_ty == tl.int8:
        y = _round_to_int8(y)
    tl.store(out + offsets, y.to(out.dtype.element_ty), mask)


@triton.jit
def pool(x, out, CELLS: tl.constexpr, CHANNELS: tl.constexpr, WITH_MAXIMA: tl.constexpr):
    """From non-negative [positions, CELLS, CHANNELS] to each position's means, then its maxima."""
    position, channels = tl.program_id(0), tl.program_id(1) * 128 + tl.arange(0, 128)
    total, largest = tl.zeros((4, 128), tl.float32), tl.zeros((4, 128), tl.float32)
    for start in tl.range(0, CELLS, 4, loop_unroll_factor=7):
        cells = start + tl.arange(0, 4)[:, None]
        mask = (cells < CELLS) & (channels < CHANNELS)
        values = _to_float(tl.load(x + (position * CELLS + cells) * CHANNELS + channels, mask, 0))
        total, largest = total + values, tl.maximum(largest, values)
    out += position * (1 + WITH_MAXIMA) * CHANNELS + channels
    tl.store(out, tl.sum(total, 0) / CELLS, channels < CHANNELS)
    if WITH_MAXIMA:
        tl.store(out + CHANNELS, tl.max(largest, 0), channels < CHANNELS)


# A GPU converts between integers and floats several times slower than it adds. From 2**23 on, the
# low bits of a float32 are an integer, so one addition does the same.


@triton.jit
def _to_float(x):
    if x.dtype == tl.int8:
        x = (x.to(tl.int32) + 0x4B000000).to(tl.float32, bitcast=True) - 8388608.0
    return x.to(tl.float32)


@triton.jit
def _round_to_int8(x):
    return (tl.minimum(x, 127.0) + 8388608.0).to(tl.int32, bitcast=True).to(tl.int8)
