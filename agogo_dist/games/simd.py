"""Vectors of LANES numbers for compiled code. LLVM translates them for the host CPU.

Arithmetic, bitwise and comparison operators work lane by lane, and broadcast a scalar operand.
No function here checks bounds, and none can be called from Python.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
WORD_BITS = 64
CACHE_LINE_BYTES = 64
_INT32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element, LANES))


INTEGERS, FLOATS, MASK = map(VectorType, (types.int32, types.float32, types.boolean))


def _get_common_type(*operands: Any) -> VectorType:
    """The type of the first vector among `operands`, or of a vector of the first scalar."""
    default = FLOATS if isinstance(operands[0], types.Float) else INTEGERS
    return next((each for each in operands if isinstance(each, VectorType)), default)


def _repeat_value(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, count)(None))


def _to_vectors(context: Any, builder: Any, values: Any, value_types: Any) -> list:
    dtype = _get_common_type(*value_types).dtype
    return [
        value
        if isinstance(value_type, VectorType)
        else _repeat_value(builder, context.cast(builder, value, value_type, dtype), LANES)
        for value, value_type in zip(values, value_types, strict=True)
    ]


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> Any:
    """To `count` elements. The first two `arguments` are a contiguous array and a flat index."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    element = context.get_data_type(signature.args[0].dtype)
    pointer = builder.gep(data, [arguments[1]])
    return builder.bitcast(pointer, ir.VectorType(element, count).as_pointer())


def _define_operator(name: str, integer_instruction: str, float_instruction: str = "") -> None:
    is_comparison = not integer_instruction.rstrip("_").isalpha()

    def infer_type(left: Any, right: Any) -> VectorType | None:
        if isinstance(left, VectorType) or isinstance(right, VectorType):
            return MASK if is_comparison else _get_common_type(left, right)
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _to_vectors(context, builder, arguments, signature.args)
        is_float = _get_common_type(*signature.args) == FLOATS
        if is_comparison:
            compare = builder.fcmp_ordered if is_float else builder.icmp_signed
            return compare(integer_instruction, *operands)
        return getattr(builder, float_instruction if is_float else integer_instruction)(*operands)

    for function in {getattr(operator, f"__{prefix}{name}__", None) for prefix in ("", "i")}:
        if function:
            type_callable(function)(lambda _: infer_type)
            lower_builtin(function, VectorType, types.Any)(generate)
            lower_builtin(function, types.Number, VectorType)(generate)


for _definition in (
    *(("add", "add", "fadd"), ("sub", "sub", "fsub"), ("mul", "mul", "fmul")),
    *(("and", "and_"), ("or", "or_"), ("xor", "xor"), ("lshift", "shl"), ("rshift", "ashr")),
    *(("eq", "=="), ("ne", "!="), ("lt", "<"), ("gt", ">")),
):
    _define_operator(*_definition)


def _define_reduction(combine: Callable[[Any, Any, Any, bool], Any]) -> Any:
    """`combine` takes the IR builder, two vectors and whether they are floats."""

    @intrinsic
    def reduce_lanes(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = arguments[0]
            for distance in (4, 2, 1):
                lanes = ir.VectorType(_INT32, LANES)([lane ^ distance for lane in range(LANES)])
                other = builder.shuffle_vector(value, value, lanes)
                value = combine(builder, value, other, vector == FLOATS)
            return builder.extract_element(value, _INT32(0))

        return vector.dtype(vector), generate

    return reduce_lanes


def _generate_max(builder: Any, left: Any, right: Any, is_float: bool) -> Any:
    compare = builder.fcmp_ordered if is_float else builder.icmp_signed
    return builder.select(compare(">", left, right), left, right)


reduce_max = _define_reduction(_generate_max)
reduce_sum = _define_reduction(lambda ir, a, b, is_float: (ir.fadd if is_float else ir.add)(a, b))
reduce_xor = _define_reduction(lambda ir, a, b, _: ir.xor(a, b))


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _to_vectors(context, builder, arguments, signature.args)[0]

    return _get_common_type(value)(value), generate


@intrinsic
def get_lane_indices(_: Any) -> Any:
    return INTEGERS(), lambda *_: ir.VectorType(_INT32, LANES)(list(range(LANES)))


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """LANES elements of an int32 or float32 `array`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments, LANES), align=1)

    return VectorType(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Integers are truncated to the dtype of `array`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, signature, arguments, LANES)
        values = arguments[2]
        if array.dtype != vector.dtype:
            values = builder.trunc(values, ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES))
        builder.store(values, pointer, align=1)

    return types.void(array, types.intp, vector), generate


@intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Start to load the cache line of `array.flat[start]`. Any `start` is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, *[_INT32] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        is_write, locality, is_data = map(_INT32, (0, 3, 1))
        builder.call(function, [pointer, is_write, locality, is_data])

    return types.void(array, types.intp), generate


@intrinsic
def select(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choices = _to_vectors(context, builder, arguments[1:], signature.args[1:])
        return builder.select(arguments[0], *choices)

    return _get_common_type(if_true, if_false)(MASK, if_true, if_false), generate


@intrinsic
def reinterpret(_: Any, vector: Any) -> Any:
    """The bits of floats as integers, or of integers as floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return (INTEGERS if vector == FLOATS else FLOATS)(vector), generate


@intrinsic
def to_bits(_: Any, mask: Any) -> Any:
    """An int64 with one bit for each lane of `mask`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(MASK), generate


@intrinsic
def load_bits(_: Any, array: Any, start: Any, flags: Any) -> Any:
    """An int64 whose bit i says whether `array.flat[start + i]` has any of `flags`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_pointer(context, builder, signature, arguments, WORD_BITS)
        values = builder.load(pointer, align=1)
        mask = _repeat_value(builder, builder.trunc(arguments[2], values.type.element), WORD_BITS)
        is_set = builder.icmp_unsigned("!=", builder.and_(values, mask), values.type(None))
        return builder.bitcast(is_set, ir.IntType(WORD_BITS))

    return types.int64(array, types.intp, types.int64), generate
