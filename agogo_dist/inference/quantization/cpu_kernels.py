"""Int8 kernels over uint8 activations [positions, cells, channels].

Numba does not emit the CPU's int8 dot product, so the innermost loop is written in LLVM IR.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

_FLAGS = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_FEATURES = _FLAGS.split(",")
IS_SUPPORTED = "+avx2" in _FEATURES
_HAS_AVX512_VNNI = "+avx512vnni" in _FEATURES
_HAS_VNNI = _HAS_AVX512_VNNI or "+avxvnni" in _FEATURES

LANES, TILE = (16, 8) if _HAS_AVX512_VNNI else (8, 4)
"""Output channels per register, and points whose accumulators fit in the registers at once."""
GROUP = 4  # input channels per dot product
MAX_WEIGHT = 127 if _HAS_VNNI else 63  # without VNNI, pairs of products must fit in 16 bits

_I8, _I16, _I32, _F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()
_UINT8S, _INTS, _FLOATS = (ir.VectorType(each, LANES) for each in (_I8, _I32, _F32))


@njit(cache=True, nogil=True)
def apply_layer(
    thread: int,
    thread_count: int,
    x: np.ndarray,
    block_size: int,
    tiles: np.ndarray,
    last_tiles: np.ndarray,
    read_ranges: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    biases: np.ndarray,
    shortcut: np.ndarray | None,
    shortcut_scale: np.float32,
    out: np.ndarray,
) -> None:
    """At each point, `out = scales * (x @ weights) + biases + shortcut_scale * shortcut`.

    `weights` is [registers, groups, LANES, GROUP] int8, and `biases` [patterns, channels] float32.
    `shortcut` is like `x`, or [positions, channels] float32. A uint8 `out` saturates: the ReLU.
    """
    for start in range(0, len(x), block_size):
        block_tiles = tiles if start + block_size <= len(x) else last_tiles
        for register in range(0, len(weights), 2):
            for tile in range(thread, len(block_tiles), thread_count):
                operands = x, start, block_tiles, tile, read_ranges, weights, register
                epilogue = scales, biases, shortcut, shortcut_scale, out
                if register + 1 < len(weights):
                    _compute_tile(2, operands, epilogue)
                else:
                    _compute_tile(1, operands, epilogue)


@njit(cache=True, nogil=True, parallel=True)
def apply_layer_in_parallel(thread_count: int, arguments: tuple) -> None:
    for thread in prange(thread_count):
        apply_layer(np.int64(thread), thread_count, *arguments)


@njit(cache=True, nogil=True)
def pool_cells(x: np.ndarray, out: np.ndarray) -> None:
    """Writes the sums and the maxima over cells to `out`, [positions, 2, channels] float32."""
    for position in range(len(x)):
        for channel in range(0, x.shape[2], LANES):
            _pool_register(x[position], channel, out[position])


@njit(cache=True, nogil=True)
def scatter_inputs(
    words: np.ndarray,
    ones: np.ndarray,
    values: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Writes input `i` to `out[:, offsets[i]]`: `ones[i]` if bit `i` is set, then `values`."""
    for row in range(len(words)):
        for column in range((len(ones) + 63) // 64):
            word = words[row, column]
            while word:
                bit = 64 * column + np.int64(trailing_zeros(word))
                if bit < len(ones):
                    out[row, offsets[bit]] = ones[bit]
                word &= word - np.uint64(1)
        for index in range(len(sources)):
            out[row, offsets[len(ones) + index]] = values[row, sources[index]]


class _VectorBuilder:
    """An LLVM builder that reads and writes registers at byte offsets in Numba's arrays."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def unpack_arguments(self, numba_types: Any, values: Any) -> list[Any]:
        return [
            self.context.make_array(numba_type)(self.context, self.builder, value)
            if isinstance(numba_type, types.Array)
            else value
            for numba_type, value in zip(numba_types, values, strict=True)
        ]

    def get_address(self, array: Any, *indices: Any) -> Any:
        """A pointer to an element's first byte."""
        builder, pointer = self.builder, self.builder.bitcast(array.data, _I8.as_pointer())
        for axis, index in enumerate(indices):
            stride = builder.extract_value(array.strides, axis)
            index = stride.type(index) if isinstance(index, int) else index
            pointer = builder.gep(pointer, [builder.mul(index, stride)])
        return pointer

    def load_indices(self, pointer: Any, start: int = 0) -> list[Any]:
        """Three consecutive int64 values, from element `start`."""
        index = cgutils.intp_t
        return [self.load(index, pointer, index(8 * (start + each))) for each in range(3)]

    def load(self, ir_type: Any, pointer: Any, offset: Any = None) -> Any:
        pointer = pointer if offset is None else self.builder.gep(pointer, [offset])
        return self.builder.load(self.builder.bitcast(pointer, ir_type.as_pointer()), align=1)

    def load_element(self, ir_type: Any, array: Any, *indices: Any) -> Any:
        return self.load(ir_type, self.get_address(array, *indices))

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=1)

    def broadcast(self, value: Any) -> Any:
        empty = ir.VectorType(value.type, LANES)(None)
        first_lane = self.builder.insert_element(empty, value, _I32(0))
        return self.builder.shuffle_vector(first_lane, empty, _INTS(None))

    def call_intrinsic(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, arguments)

    def add_dot_product(self, total: Any, unsigned: Any, signed: Any) -> Any:
        """In each lane, adds the dot product of four uint8 values and four int8 values."""
        builder = self.builder
        int16s, int8s = ir.VectorType(_I16, 2 * LANES), ir.VectorType(_I8, 4 * LANES)
        factors = (builder.bitcast(each, int8s) for each in (unsigned, signed))
        if _HAS_VNNI:
            return self.call_intrinsic(f"x86.avx512.vpdpbusd.{32 * LANES}", _INTS, total, *factors)
        pairs = self.call_intrinsic("x86.avx2.pmadd.ub.sw", int16s, *factors)
        return builder.add(total, self.call_intrinsic("x86.avx2.pmadd.wd", _INTS, pairs, int16s(1)))

    def saturate_to_uint8(self, floats: Any) -> Any:
        builder = self.builder
        for operator, limit in ((">", _FLOATS(0)), ("<", _FLOATS(255))):
            floats = builder.select(builder.fcmp_ordered(operator, floats, limit), floats, limit)
        return builder.trunc(builder.fptosi(floats, _INTS), _UINT8S)


@intrinsic(prefer_literal=True)
def _compute_tile(_: Any, registers: Any, operands: Any, epilogue: Any) -> Any:
    """`apply_layer` for TILE points and one or two registers of output channels."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        ops, index = _VectorBuilder(context, builder), cgutils.intp_t
        x, start, block_tiles, tile, read_ranges, weights, register = ops.unpack_arguments(
            operands, cgutils.unpack_tuple(builder, arguments[1])
        )
        scales, biases, shortcut, shortcut_scale, out = ops.unpack_arguments(
            epilogue, cgutils.unpack_tuple(builder, arguments[2])
        )
        tile_address = ops.get_address(block_tiles, tile)
        slots = [ops.load_indices(tile_address, 3 * slot) for slot in range(TILE)]
        rows, pattern = [ops.get_address(x, start, point) for point, _, _ in slots], slots[0][2]
        columns = [builder.add(register, index(i)) for i in range(registers.literal_value)]
        totals = [[cgutils.alloca_once_value(builder, _INTS(0)) for _ in columns] for _ in rows]
        stride = builder.extract_value(weights.strides, 1)
        with cgutils.for_range(builder, builder.extract_value(read_ranges.shape, 1)) as taps:
            row_offset, *groups = ops.load_indices(
                ops.get_address(read_ranges, pattern, taps.index)
            )
            limits = (builder.mul(group, stride) for group in groups)
            # A stride unknown to LLVM prevents unrolling, which would spill registers.
            with cgutils.for_range_slice(builder, *limits, stride) as (weight, count):
                factors = [ops.load(_INTS, ops.get_address(weights, i), weight) for i in columns]
                offset = builder.add(row_offset, builder.mul(count, index(GROUP)))
                for row, row_totals in zip(rows, totals, strict=True):
                    inputs = ops.broadcast(ops.load(_I32, row, offset))
                    for total, factor in zip(row_totals, factors, strict=True):
                        accumulated = ops.add_dot_product(builder.load(total), inputs, factor)
                        builder.store(accumulated, total)

        def multiply_add(*terms: Any) -> Any:
            return ops.call_intrinsic(f"fmuladd.v{LANES}f32", _FLOATS, *terms)

        def load_shortcut(point: Any, position: Any, channel: Any) -> Any:
            if epilogue[2].dtype == types.float32:
                return ops.load_element(_FLOATS, shortcut, builder.add(start, position), channel)
            integers = ops.load_element(_UINT8S, shortcut, start, point, channel)
            return builder.sitofp(builder.zext(integers, _INTS), _FLOATS)

        channels = [builder.mul(column, index(LANES)) for column in columns]
        affines = [
            (ops.load_element(_FLOATS, scales, i), ops.load_element(_FLOATS, biases, pattern, i))
            for i in channels
        ]
        for (point, position, _), row_totals in zip(slots, totals, strict=True):
            for total, channel, affine in zip(row_totals, channels, affines, strict=True):
                y = multiply_add(builder.sitofp(builder.load(total), _FLOATS), *affine)
                if epilogue[2] != types.none:
                    residual = load_shortcut(point, position, channel)
                    y = multiply_add(residual, ops.broadcast(shortcut_scale), y)
                y = ops.saturate_to_uint8(y) if epilogue[-1].dtype == types.uint8 else y
                ops.store(y, ops.get_address(out, start, point, channel))

    return types.void(registers, operands, epilogue), generate_code


@intrinsic
def _pool_register(_: Any, x: Any, channel: Any, out: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ops = _VectorBuilder(context, builder)
        x, channel, out = ops.unpack_arguments(signature.args, arguments)
        total, maximum = (cgutils.alloca_once_value(builder, _INTS(0)) for _ in range(2))
        with cgutils.for_range(builder, builder.extract_value(x.shape, 0)) as loop:
            value = builder.zext(ops.load_element(_UINT8S, x, loop.index, channel), _INTS)
            builder.store(builder.add(builder.load(total), value), total)
            larger = ops.call_intrinsic(f"smax.v{LANES}i32", _INTS, builder.load(maximum), value)
            builder.store(larger, maximum)
        for row, result in enumerate((total, maximum)):
            floats = builder.sitofp(builder.load(result), _FLOATS)
            ops.store(floats, ops.get_address(out, row, channel))

    return types.void(x, channel, out), generate_code
