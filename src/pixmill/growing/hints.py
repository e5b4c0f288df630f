"""Two things that the kernels ask of the compiler, for speed alone."""

from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

F = TypeVar("F")


def uncounted(compiled: F) -> F:
    """Count no references in a function that allocates nothing.

    numba cannot always prove the counting needless, and then spends several atomic operations on every brick.
    """
    compiled.targetoptions["_nrt"] = False  # type: ignore[attr-defined]
    return compiled


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. An index out of range does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        hint = builder.module.declare_intrinsic(
            "llvm.prefetch", [pointer], ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        )
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        builder.call(hint, [address, flag(0), flag(2), flag(1)])  # for reading, into the second-level cache, data

    return types.void(array, types.intp), generate


prefetch: Any = intrinsic(_prefetch)
