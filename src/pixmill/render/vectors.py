"""Short float32 vectors for numba, whose own vectoriser cannot see across channels or taps."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from pixmill.native import intrinsic

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)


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


@intrinsic
def spread(typing: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value` in each lane."""
    count = lanes.literal_value
    signature = Vector(count)(types.float32, lanes)
    return signature, lambda context, builder, signature, values: _spread(builder, values[0], count)


def _load(builder: Any, base: Any, index: Any, element: Any, lanes: int) -> Any:
    stored = ir.VectorType(base.type.pointee, lanes)
    value = builder.load(builder.bitcast(builder.gep(base, [index]), stored.as_pointer()), align=1)
    if element == types.float32:
        return value
    widen = builder.sext if element.signed else builder.zext
    return builder.sitofp(widen(value, ir.VectorType(_INT, lanes)), ir.VectorType(_FLOAT, lanes))


def _store(builder: Any, base: Any, index: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(builder.gep(base, [index]), vector.type.as_pointer()), align=1)


def _tone(builder: Any, value: Any, gain: Any, bias: Any, limits: Any) -> Any:
    def scaled(value: Any) -> Any:
        return builder.fadd(builder.fmul(value, gain, flags=["contract"]), bias, flags=["contract"])

    if not len(limits.type.elements):
        return scaled(value)
    floor, ceiling, fill = (_spread(builder, builder.extract_value(limits, i), value.type.count) for i in range(3))
    value = builder.select(builder.fcmp_ordered("<", value, floor), floor, value)
    value = scaled(builder.select(builder.fcmp_ordered(">", value, ceiling), ceiling, value))
    return builder.select(builder.fcmp_unordered("uno", value, value), fill, value)


@intrinsic
def load(typing: Any, base: Any, index: Any, lanes: Any) -> Any:
    """`base[index : index + lanes]` as float32."""
    count = lanes.literal_value
    signature = Vector(count)(base, types.int64, lanes)
    return signature, lambda context, builder, signature, values: _load(
        builder, values[0], values[1], base.dtype, count
    )


@intrinsic
def store(typing: Any, base: Any, index: Any, vector: Any) -> Any:
    return types.none(base, types.int64, vector), lambda context, builder, signature, values: _store(builder, *values)


@intrinsic
def stream(typing: Any, base: Any, index: Any, vector: Any) -> Any:
    """Store a whole cache line without reading it first or keeping it. Taking the GIL again makes it visible."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = builder.bitcast(builder.gep(values[0], [values[1]]), values[2].type.as_pointer())
        builder.store(values[2], place, align=64).set_metadata("nontemporal", builder.module.add_metadata([_INT(1)]))

    return types.none(base, types.int64, vector), build


@intrinsic
def join(typing: Any, first: Any, second: Any, count: Any) -> Any:
    """The end of `first`, then `count` lanes of `second`. `count` is below the lanes, which are a power of two."""
    lanes = first.lanes

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low, high, shift = values
        for step in (1 << bit for bit in reversed(range(lanes.bit_length() - 1))):
            moves = builder.icmp_unsigned("!=", builder.and_(shift, shift.type(step)), shift.type(0))
            later = list(range(step, step + lanes))
            low = builder.select(moves, _shuffle(builder, low, high, later), low)
            high = builder.select(moves, _shuffle(builder, high, high, later), high)
        return low

    return first(first, second, types.int64), build


@intrinsic
def tone(typing: Any, value: Any, gain: Any, bias: Any, limits: Any) -> Any:
    """Clamp, multiply and add, then fill in for NaN. `limits` is the float32 (floor, ceiling, fill), or ()."""
    return value(value, gain, bias, limits), lambda context, builder, signature, values: _tone(builder, *values)


@intrinsic
def tone_square(typing: Any, out: Any, plane: Any, source: Any, offsets: Any, gain: Any, bias: Any, limits: Any) -> Any:
    """`tone` 16 channels of the 16 pixels at `offsets`, and store them as 16 planes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, step, base, table, *rest = values
        starts = [builder.load(builder.gep(table, [_INT(i)])) for i in range(16)]
        rows = [_tone(builder, _load(builder, base, at, source.dtype, 16), *rest) for at in starts]
        woven = [lane for i in range(16) for lane in (i, 16 + i)]
        for _ in range(4):  # weaving the first half into the second, four times, transposes
            rows = [_shuffle(builder, rows[i], rows[i + 8], woven[at : at + 16]) for i in range(8) for at in (0, 16)]
        for i, row in enumerate(rows):
            _store(builder, target, builder.mul(step, step.type(i)), row)

    return types.none(out, types.int64, source, offsets, gain, bias, limits), build


@intrinsic
def every_third(typing: Any, first: Any, second: Any, third: Any) -> Any:
    """The three colours' planes from three vectors of pixels."""
    lanes = first.lanes
    result = types.UniTuple(first, 3)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        joined = [_shuffle(builder, a, b, list(range(2 * lanes))) for a, b in (values[:2], values[2:] * 2)]
        planes = [_shuffle(builder, joined[0], joined[1], list(range(c, 3 * lanes, 3))) for c in range(3)]
        return context.make_tuple(builder, result, planes)

    return result(first, second, third), build


@intrinsic
def halves(typing: Any, vector: Any) -> Any:
    """The first and second half of a vector's lanes."""
    half = vector.lanes // 2
    result = types.UniTuple(Vector(half), 2)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = [_shuffle(builder, arguments[0], arguments[0], list(range(at, at + half))) for at in (0, half)]
        return context.make_tuple(builder, result, parts)

    return result(vector), build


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
