"""Loops that normalise a tile and put it in the batch."""

from typing import Any

import numpy as np

from pixmill.jit import inline
from pixmill.render.job import Job, versioned
from pixmill.render.native import Pointer, ahead, load, pointer, store, weave


@inline
def _finish(value: Any, gain: Any, bias: Any, floor: Any, ceiling: Any, fill: Any) -> Any:
    # Written so that NaN passes the clamp.
    value = floor if value < floor else value
    value = (ceiling if value > ceiling else value) * gain + bias
    return value if value == value else fill


@inline
def normalise(out: Pointer, tile: Pointer, job: Job, count: int) -> None:
    """Clamp, scale and fill `count` values. `out` may be `tile`."""
    gain, bias, period = pointer(job.gain, np.float32), pointer(job.bias, np.float32), job.period
    floor, ceiling, fill = job.floor, job.ceiling, job.fill
    for first in range(0, count, period):
        values, results = ahead(tile, first), ahead(out, first)
        for i in range(min(period, count - first)):
            results[i] = _finish(values[i], gain[i], bias[i], floor, ceiling, fill)


@versioned
def write_raw(tile: Pointer, job: Job, first: int, count: int) -> int:
    out = ahead(pointer(job.out, np.float32), first * job.channels)
    for i in range(count * job.channels):
        out[i] = tile[i]
    return 1


@versioned
def write_pixels(tile: Pointer, job: Job, first: int, count: int) -> int:
    """Channels last."""
    normalise(ahead(pointer(job.out, np.float32), first * job.channels), tile, job, count * job.channels)
    return 1


@inline
def _weave_all(v: Any) -> Any:
    return weave(v[0], v[4]) + weave(v[1], v[5]) + weave(v[2], v[6]) + weave(v[3], v[7])


@inline
def _four_rows(tile: Pointer, step: int) -> Any:
    return load(tile, 0, 8), load(tile, step, 8), load(tile, 2 * step, 8), load(tile, 3 * step, 8)


@inline
def _transpose_eight(out: Pointer, plane: int, tile: Pointer, channels: int) -> None:
    rows = _four_rows(tile, channels) + _four_rows(ahead(tile, 4 * channels), channels)
    columns = _weave_all(_weave_all(_weave_all(rows)))
    for k in range(8):
        store(out, k * plane, columns[k])


@versioned
def write_planes(tile: Pointer, job: Job, first: int, count: int) -> int:
    """Channels first."""
    channels, plane = job.channels, job.size[0] * job.size[1] * job.size[2]
    out, gain = ahead(pointer(job.out, np.float32), first), pointer(job.gain, np.float32)
    bias, floor, ceiling, fill = pointer(job.bias, np.float32), job.floor, job.ceiling, job.fill
    if channels >= 8 and count >= 8:
        normalise(tile, tile, job, count * channels)
        for band in range(0, channels, 8):
            c = min(band, channels - 8)
            for pixel in range(0, count, 8):
                p = min(pixel, count - 8)
                _transpose_eight(ahead(out, c * plane + p), plane, ahead(tile, p * channels + c), channels)
        return 1
    for c in range(channels):
        results, values, g, b = ahead(out, c * plane), ahead(tile, c), gain[c], bias[c]
        if channels == 3:  # a constant stride vectorises
            for i in range(count):
                results[i] = _finish(values[3 * i], g, b, floor, ceiling, fill)
        else:
            for i in range(count):
                results[i] = _finish(values[channels * i], g, b, floor, ceiling, fill)
    return 1
