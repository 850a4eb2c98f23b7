"""Passes a compiled function as an integer address. Numba's own conversion takes microseconds."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.types.function_type import CompileResultWAP
from numba.experimental.function_type import FunctionModel
from numba.extending import NativeValue, register_model, unbox


class FunctionPointer(types.FunctionType):
    """The type of an argument that is a result of `get_address`. Exceptions do not propagate."""


register_model(FunctionPointer)(FunctionModel)


@unbox(FunctionPointer)
def _unbox_address(pointer_type: FunctionPointer, address: Any, unboxer: Any) -> NativeValue:
    function = cgutils.create_struct_proxy(pointer_type)(unboxer.context, unboxer.builder)
    function.c_addr = unboxer.pyapi.long_as_voidptr(address)
    return NativeValue(function._getvalue())


def get_address(dispatcher: Any, signature: Any) -> int:
    """Compile `dispatcher` for `signature`, and return the address of its C wrapper."""
    dispatcher.compile(signature)
    wrapper: Any = CompileResultWAP(dispatcher.overloads[signature.args])
    return wrapper.__wrapper_address__()
