"""What numba lacks for the inner loops: raw pointers, calls by address and short float32 vectors."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, overload, register_model

Pointer = Any
"""Indexing a pointer checks nothing and has no negative wrap-around, which lets loops vectorise."""

intrinsic: Callable[[Callable[..., Any]], Any] = _intrinsic
with_literals: Callable[[Callable[..., Any]], Any] = _intrinsic(prefer_literal=True)

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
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
def call(typing: Any, function: Any, data: Any, job: Any, first: Any, count: Any) -> Any:
    """Call a compiled loop by its address, so that each loop compiles alone and only when it is needed."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_LONG, [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.int64(types.int64, data, job, types.int64, types.int64), build


class Vector(types.Type):  # type: ignore[misc]
    """Some float32 lanes. LLVM maps them onto whatever registers the processor has."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.lanes))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(_FLOAT, 1), ir.Undefined), value, _INT(0))
    return _shuffle(builder, one, one, [0] * lanes)


@with_literals
def spread(typing: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value` in each lane."""
    count = lanes.literal_value
    signature = Vector(count)(types.float32, lanes)
    return signature, lambda context, builder, signature, values: _spread(builder, values[0], count)


@with_literals
def load(typing: Any, base: Any, index: Any, lanes: Any) -> Any:
    """`base[index : index + lanes]` as float32."""
    count, element = lanes.literal_value, base.dtype

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(element), count)
        value = builder.load(builder.bitcast(builder.gep(arguments[0], [arguments[1]]), stored.as_pointer()), align=1)
        if element == types.float32:
            return value
        widen = builder.sext if element.signed else builder.zext
        return builder.sitofp(widen(value, ir.VectorType(_INT, count)), ir.VectorType(_FLOAT, count))

    return Vector(count)(base, types.int64, lanes), build


@intrinsic
def store(typing: Any, base: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), arguments[2].type.as_pointer())
        builder.store(arguments[2], place, align=1)
        return context.get_dummy_value()

    return types.none(base, types.int64, vector), build


@intrinsic
def halves(typing: Any, vector: Any) -> Any:
    """The first and second half of a vector's lanes."""
    half = vector.lanes // 2
    result = types.UniTuple(Vector(half), 2)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = [_shuffle(builder, arguments[0], arguments[0], list(range(at, at + half))) for at in (0, half)]
        return context.make_tuple(builder, result, parts)

    return result(vector), build


@intrinsic
def weave(typing: Any, first: Any, second: Any) -> Any:
    """The lanes of two vectors in turn, as two vectors. Rounds of this transpose a square."""
    lanes = first.lanes
    order = [lane for i in range(lanes) for lane in (i, lanes + i)]
    result = types.UniTuple(first, 2)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = [_shuffle(builder, arguments[0], arguments[1], order[at : at + lanes]) for at in (0, lanes)]
        return context.make_tuple(builder, result, parts)

    return result(first, second), build


def _define(symbol: Any, instruction: str) -> None:
    """Give `vector symbol vector` and `vector symbol float32` their meaning."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        scalar = not isinstance(right, Vector)

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            other = _spread(builder, arguments[1], left.lanes) if scalar else arguments[1]
            return getattr(builder, instruction)(arguments[0], other, flags=["contract"])

        return left(left, types.float32 if scalar else right), build

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants the signature of the lambda
        return (lambda left, right: apply(left, right)) if isinstance(left, Vector) else None

    overload(symbol)(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
