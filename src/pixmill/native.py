"""What numba lacks for the inner loops: raw pointers, and calls by address."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic

Pointer = Any
"""Indexing a pointer checks nothing and has no negative wrap-around, which lets loops vectorise."""

intrinsic: Callable[[Callable[..., Any]], Any] = _intrinsic(prefer_literal=True)

_LONG = ir.IntType(64)


@intrinsic
def pointer(typing: Any, address: Any, kind: Any) -> Any:
    """A pointer to `kind` (a NumPy scalar type) from an integer address."""
    result = types.CPointer(kind.instance_type)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, kind), build


@intrinsic
def start(typing: Any, array: Any) -> Any:
    """A pointer to an array's first element. numba frees an array after its last use, so end with `keep`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), build


@intrinsic
def keep(typing: Any, arrays: Any) -> Any:
    """Hold arrays until here, while pointers into them are in use."""
    return types.none(arrays), lambda context, builder, signature, arguments: context.get_dummy_value()


@intrinsic
def ahead(typing: Any, base: Any, count: Any) -> Any:
    """The pointer `count` elements further on."""
    return base(base, types.int64), lambda context, builder, signature, values: builder.gep(values[0], [values[1]])


@intrinsic
def address_of(typing: Any, base: Any) -> Any:
    return types.int64(base), lambda context, builder, signature, values: builder.ptrtoint(values[0], _LONG)


@intrinsic
def prefetch(typing: Any, base: Any, index: Any) -> Any:
    """Start loading `base[index]` into the cache. An index out of range does no harm."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        hint = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte], ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        )
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), byte)
        builder.call(hint, [address, flag(0), flag(3), flag(1)])  # for reading, into every level of cache, data

    return types.none(base, types.int64), build


@intrinsic
def read(typing: Any, base: Any, index: Any) -> Any:
    """An int64 that another thread may be changing. What that thread wrote before its change is then visible."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.gep(arguments[0], [arguments[1]]), "acquire", 8)

    return types.int64(base, types.int64), build


@intrinsic
def add(typing: Any, base: Any, index: Any, amount: Any) -> Any:
    """Add to an int64 in one step, and give what it was."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(arguments[0], [arguments[1]]), arguments[2], "seq_cst")

    return types.int64(base, types.int64, types.int64), build


@intrinsic
def swap(typing: Any, base: Any, index: Any, expected: Any, value: Any) -> Any:
    """Set an int64 if it still is as expected, in one step, and tell whether it was."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = builder.gep(arguments[0], [arguments[1]])
        return builder.extract_value(builder.cmpxchg(place, *arguments[2:], "acq_rel", "acquire"), 1)

    return types.boolean(base, types.int64, types.int64, types.int64), build


@intrinsic
def call(typing: Any, function: Any, data: Any, job: Any, first: Any, count: Any) -> Any:
    """Call a compiled loop by its address, so that each loop compiles alone and only when it is needed."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_LONG, [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.int64(types.int64, data, job, types.int64, types.int64), build
