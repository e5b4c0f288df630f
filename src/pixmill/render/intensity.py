"""Loops that change a whole sample in place: colour jitter before normalisation, and noise after it.

NaN marks padding and no-data. It takes no part in a mean, and stays NaN.
"""

import math
from typing import Any

import numpy as np

from pixmill.jit import inline
from pixmill.render.job import Job, versioned
from pixmill.render.native import Pointer, ahead, keep, start

_f = np.float32
_u = np.uint32
_RED, _GREEN, _BLUE = _f(0.299), _f(0.587), _f(0.114)
_LANES = 192
"""Running sums kept side by side, so that summing vectorises; a multiple of 3, so that each has one colour."""


@inline
def _sums(sample: Pointer, count: int, squared: bool) -> tuple[float, float, float, float]:
    """The sums of every third value from 0, 1 and 2 on, and how many values there were."""
    buffer = np.zeros(2 * _LANES, np.float32)
    sums = start(buffer)
    counts = ahead(sums, _LANES)
    for first in range(0, count, _LANES):
        values = ahead(sample, first)
        for i in range(min(_LANES, count - first)):
            value = values[i] * values[i] if squared else values[i]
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


@versioned
def jitter(sample: Pointer, job: Job, _first: int, pixels: int) -> int:
    """Brightness, contrast, saturation and hue as torchvision defines them, in that order."""
    low, high, count = job.floor, job.ceiling, pixels * job.channels
    brightness, contrast, saturation, hue = job.jitter[0], job.jitter[1], job.jitter[2], job.jitter[3]
    _scale_about(sample, count, low if low > -np.inf else _f(0), brightness, low, high)
    if contrast != 1:
        r, g, b, known = _sums(sample, count, False)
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


@inline
def _scramble(x: Any) -> Any:
    x = _u(_u(x ^ _u(x >> _u(16))) * _u(0x7FEB352D))
    x = _u(_u(x ^ _u(x >> _u(15))) * _u(0x846CA68B))
    return _u(x ^ _u(x >> _u(16)))


@inline
def random_bits(key: int, counter: int) -> Any:
    """32 bits from a 64-bit key and a counter. 32-bit arithmetic fills twice as many lanes."""
    return _scramble(_u(_scramble(_u(_u(counter) + _u(key))) ^ _u(key >> 32)))


@inline
def _log(x: Any) -> Any:
    """The natural logarithm to float32 precision, without a call that would stop vectorisation."""
    bits = np.int32(_f(x).view(np.int32) - np.int32(0x3F3504F3))  # so that the mantissa lies about 1
    mantissa = np.int32(np.int32(bits & np.int32(0x7FFFFF)) + np.int32(0x3F3504F3)).view(np.float32)
    s = (mantissa - _f(1)) / (mantissa + _f(1))
    t = s * s
    series = s * (_f(2) + t * (_f(2 / 3) + t * (_f(2 / 5) + t * _f(2 / 7))))
    return series + _f(np.int32(bits >> np.int32(23))) * _f(math.log(2))


@inline
def _gaussians(key: int, counter: int) -> Any:
    """Two independent normal values, by Box and Muller's method. The tails reach 6.6 deviations."""
    first, second = random_bits(key, 2 * counter), random_bits(key, 2 * counter + 1)
    radius = np.sqrt(abs(_f(2) * _log((_f(np.int32(first >> _u(1))) + _f(0.5)) * _f(2.0**-31))))
    # Half a turn, which short series cover, and a spare bit for the other half.
    a = _f(np.int32(second)) * _f(math.pi * 2.0**-32)
    t = a * a
    sine = a * (_f(1) + t * (_f(-1 / 6) + t * (_f(1 / 120) + t * (_f(-1 / 5040) + t * _f(1 / 362880)))))
    cosine = _f(1) + t * (_f(-1 / 2) + t * (_f(1 / 24) + t * (_f(-1 / 720) + t * _f(1 / 40320))))
    radius = radius if _u(first & _u(1)) else -radius
    return radius * sine, radius * cosine


@versioned
def noise(sample: Pointer, job: Job, key: int, pixels: int) -> int:
    """Add Gaussian noise whose deviation is `job.noise` times the sample's root mean square."""
    count = pixels * job.channels
    a, b, c, known = _sums(sample, count, True)
    deviation = _f(job.noise * math.sqrt((a + b + c) / known))
    half = count // 2
    rest = ahead(sample, half)
    for i in range(half):
        one, other = _gaussians(key, i)
        sample[i] += one * deviation
        rest[i] += other * deviation
    if count % 2:
        sample[count - 1] += _gaussians(key, half)[0] * deviation
    return 1
