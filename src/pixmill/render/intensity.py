"""Loops that change a whole sample in place: colour jitter before normalisation, and noise after it.

NaN marks padding and no-data. It takes no part in a mean, and stays NaN.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite.ir import IRBuilder
from numba import types

from pixmill.jit import inline, summing
from pixmill.native import Pointer, address_of, ahead, intrinsic, keep, pointer, prefetch, start
from pixmill.render.job import Job

_f = np.float32
_u = np.uint32
_RED, _GREEN, _BLUE = _f(0.299), _f(0.587), _f(0.114)
_PAIRS = 128
_LANES = 192
"""Running sums kept side by side, so that summing vectorises; a multiple of 3, so that each has one colour."""


@inline
def _sums(sample: Pointer, count: int) -> tuple[float, float, float, float]:
    """The sums of every third value from 0, 1 and 2 on, and how many values there were."""
    buffer = np.zeros(2 * _LANES, np.float32)
    sums = start(buffer)
    counts = ahead(sums, _LANES)
    for first in range(0, count, _LANES):
        values = ahead(sample, first)
        for i in range(min(_LANES, count - first)):
            value = values[i]
            sums[i] += value if value == value else _f(0)
            counts[i] += _f(1) if value == value else _f(0)
    a = b = c = known = 0.0
    for i in range(0, _LANES, 3):
        a, b, c = a + sums[i], b + sums[i + 1], c + sums[i + 2]
        known += counts[i] + counts[i + 1] + counts[i + 2]
    keep(buffer)
    return a, b, c, max(known, 1.0)


@inline
def _clamp(value: Any, low: Any, high: Any) -> Any:
    value = low if value < low else value
    return high if value > high else value


@inline
def _scale_about(sample: Pointer, count: int, pivot: Any, factor: Any, low: Any, high: Any) -> None:
    for i in range(count):
        sample[i] = _clamp((_clamp(sample[i], low, high) - pivot) * factor + pivot, low, high)


@inline
def _hue_part(hue: Any, sixth: float, top: Any, chroma: Any) -> Any:
    k = hue + _f(sixth)
    k -= _f(6) * np.floor(k * _f(1 / 6))
    return top - chroma * _clamp(_f(2) - abs(k - _f(2)), _f(0), _f(1))


@inline
def _turn_hue(r: Any, g: Any, b: Any, sixths: Any) -> Any:
    """Shift the hue of HSV, which keeps the largest and the smallest channel's value."""
    top, bottom = r if r > g else g, r if r < g else g
    top, bottom = top if top > b else b, bottom if bottom < b else b
    chroma = top - bottom
    rise = g - b if top == r else (b - r + _f(2) * chroma if top == g else r - g + _f(4) * chroma)
    hue = rise / (chroma if chroma > _f(0) else _f(1)) + sixths
    return _hue_part(hue, 5, top, chroma), _hue_part(hue, 3, top, chroma), _hue_part(hue, 1, top, chroma)


def jitter(sample: Pointer, job: Job, _first: int, pixels: int) -> int:
    """Brightness, contrast, saturation and hue as torchvision defines them, in that order."""
    low, high, count = job.floor, job.ceiling, pixels * job.channels
    brightness, contrast, saturation, hue = job.jitter[0], job.jitter[1], job.jitter[2], job.jitter[3]
    _scale_about(sample, count, low if low > -np.inf else _f(0), brightness, low, high)
    if contrast != 1:
        r, g, b, known = _sums(sample, count)
        total = 3 * (_RED * r + _GREEN * g + _BLUE * b) if job.channels == 3 else r + g + b
        _scale_about(sample, count, _f(total / known), contrast, low, high)
    if job.channels == 3 and (saturation != 1 or hue != 0):
        for i in range(pixels):
            red, green, blue = sample[3 * i], sample[3 * i + 1], sample[3 * i + 2]
            grey = (_RED * red + _GREEN * green + _BLUE * blue) * (_f(1) - saturation)
            sample[3 * i], sample[3 * i + 1], sample[3 * i + 2] = _turn_hue(
                _clamp(red * saturation + grey, low, high),
                _clamp(green * saturation + grey, low, high),
                _clamp(blue * saturation + grey, low, high),
                hue * _f(6),
            )
    return 1


def _narrow(instruction: Callable[..., Any]) -> Any:
    """An operation on 32 bits. numba widens such arithmetic to 64, and LLVM does not always narrow it again."""

    def typed(typing: Any, left: Any, right: Any) -> Any:
        return types.uint32(types.uint32, types.uint32), lambda context, builder, _, both: instruction(builder, *both)

    return intrinsic(typed)


_plus, _times = _narrow(IRBuilder.add), _narrow(IRBuilder.mul)
_shift, _signed_shift = _narrow(IRBuilder.lshr), _narrow(IRBuilder.ashr)
_stir = _narrow(lambda builder, x, shift: builder.xor(x, builder.lshr(x, shift)))


@inline
def random_bits(key: int, counter: int) -> Any:
    """32 bits from a 64-bit key and a counter. 32-bit arithmetic fills twice as many lanes."""
    x = _stir(_plus(_times(counter, 0x9E3779B9), key), 16)
    x = _stir(_times(x, 0x7FEB352D), 15)
    return _stir(_times(_plus(x, key >> 32), 0x846CA68B), 16)


@inline
def _log(x: Any) -> Any:
    """The natural logarithm to five digits, without a division or a call that would stop vectorisation."""
    bits = _plus(_f(x).view(np.uint32), -0x3F3504F3)  # so that the mantissa lies about 1
    mantissa = _u(_plus(bits & 0x7FFFFF, 0x3F3504F3)).view(np.float32)
    t = mantissa - _f(1)
    series = _f(-0.2539816) + t * (_f(0.2207279) + t * _f(-0.1434001))
    series = t * (_f(1.0000047) + t * (_f(-0.4999034) + t * (_f(0.3325660) + t * series)))
    return series + _f(np.int32(_signed_shift(bits, 23))) * _f(math.log(2))


@summing
def _mean_square(sample: Pointer, count: int) -> float:
    total, known = 0.0, 0
    for first in range(0, count, 8192):  # few enough for float32
        values, squares, present = ahead(sample, first), _f(0), _u(0)
        for i in range(min(8192, count - first)):
            value = values[i]
            squares += value * value if value == value else _f(0)
            present = _plus(present, value == value)
        total, known = total + float(squares), known + int(present)
    return total / max(known, 1)


@inline
def _polar(radii: Pointer, angles: Pointer, key: int, at: int, variance: Any) -> None:
    """The radii and half angles of normal pairs, by Box and Muller's method. The tails reach 6.6 deviations."""
    for i in range(_PAIRS):
        bits = random_bits(key, at + i)
        radii[i] = _f(np.int32(_shift(bits, 1))) * _f(2.0**-31) + _f(2.0**-32)
        # Times the golden ratio, the same bits give an angle: such pairs cover the square evenly at every scale.
        angles[i] = _f(np.int32(_times(bits, 0x9E3779B9))) * _f(math.pi * 2.0**-32)
    for i in range(_PAIRS):  # one long chain of dependent operations would leave the processor idle
        radii[i] = abs(_log(radii[i])) * (_f(2) * variance)


@inline
def _cartesian(radii: Pointer, angles: Pointer) -> None:
    for i in range(_PAIRS):
        a, radius = angles[i], np.sqrt(radii[i])
        t = a * a  # half of the angle, where these minimax polynomials are within 1e-5
        sine = a * (_f(0.99999660) + t * (_f(-0.16664824) + t * (_f(0.00830629) + t * _f(-0.00018363))))
        cosine = _f(0.9999933) + t * (_f(-0.4999124) + t * (_f(0.0414877) + t * _f(-0.0012712)))
        twice = _f(2) * cosine
        radii[i], angles[i] = sine * twice * radius, (cosine * twice - _f(1)) * radius


def noise(sample: Pointer, job: Job, key: int, pixels: int) -> int:
    """Write the sample to `job.out` with Gaussian noise of `job.noise` times its root mean square, and 0 for NaN."""
    count, out = pixels * job.channels, pointer(job.out, np.float32)
    variance, buffer = _f(job.noise**2 * _mean_square(sample, count)), np.empty(2 * _PAIRS + 16, np.float32)
    work = ahead(start(buffer), -address_of(start(buffer)) // 4 % 16)
    for at in range(0, count, 2 * _PAIRS):
        for i in range(at, at + 2 * _PAIRS, 16):  # memory is idle during all this arithmetic
            prefetch(out, i)
        _polar(work, ahead(work, _PAIRS), key, at, variance)
        _cartesian(work, ahead(work, _PAIRS))
        values, target = ahead(sample, at), ahead(out, at)
        for i in range(min(2 * _PAIRS, count - at)):
            value = values[i] + work[i]
            target[i] = value if value == value else _f(0)
    keep(buffer)
    return 1
