"""The loop for axis-aligned windows of any scale: a separable triangle filter, as in Pillow and PyTorch."""

import math

import numpy as np

from pixmill.jit import helper, inline
from pixmill.native import Pointer, ahead, call, keep, start
from pixmill.raster import Array
from pixmill.render.job import TIE, Job, position_along
from pixmill.render.vectors import load, spread, store


@helper
def _taps(job: Job, axis: int) -> tuple[Array, Array]:
    """Each output index's first source index and count of taps (0 outside the image), and their weights."""
    support = max(abs(job.matrix[axis, axis]), 1.0)
    low, high = int(job.low[axis] + TIE), math.ceil(job.high[axis] - TIE)
    spans = np.empty((job.size[axis], 2), np.int64)
    weights = np.empty((job.size[axis], int(2 * support) + 2), np.float32)
    for i in range(job.size[axis]):
        centre = position_along(job, axis, axis, i)
        first = last = 0
        if centre == centre:
            # Taps of no weight are left out, so that no-data does not spread through them.
            first = max(low, math.floor(centre - support + 0.5 + TIE))
            last = min(high, math.ceil(centre + support - 0.5 - TIE))
        total = 0.0
        for at in range(first, last):
            total += support - abs(at + 0.5 - centre)
        for at in range(first, last):
            weights[i, at - first] = (support - abs(at + 0.5 - centre)) / total
        spans[i, 0], spans[i, 1] = first, last - first
    return spans, weights


@helper
def _blend(out: Pointer, source: Pointer, offsets: Pointer, weights: Pointer, taps: int, count: int) -> None:
    """A weighted sum of runs of `count` values; NaN where there are no taps."""
    empty = np.float32(0.0 if taps else np.nan)
    if count < 16:
        for i in range(count):
            total = empty
            for t in range(taps):
                total += np.float32(source[offsets[t] + i]) * weights[t]
            out[i] = total
        return
    wide = count - count % 64
    for i in range(0, wide, 64):
        a = b = c = d = spread(empty, 16)
        for t in range(taps):
            run, weight = ahead(source, offsets[t] + i), weights[t]
            a, b = a + load(run, 0, 16) * weight, b + load(run, 16, 16) * weight
            c, d = c + load(run, 32, 16) * weight, d + load(run, 48, 16) * weight
        store(out, i, a)
        store(out, i + 16, b)
        store(out, i + 32, c)
        store(out, i + 48, d)
    for i in range(wide, count, 16):
        at = min(i, count - 16)
        a = spread(empty, 16)
        for t in range(taps):
            a = a + load(source, offsets[t] + at, 16) * weights[t]
        store(out, at, a)


@inline
def _across_four_rows(
    out: Pointer, out_step: int, lines: Pointer, step: int, spans: Array, weights: Array, channels: int
) -> None:
    """The horizontal pass for up to four channels. A pixel is one vector; its spare lanes are overwritten next."""
    span, weight, most = start(spans), start(weights), weights.shape[1]
    for x in range(len(spans)):
        pixel, taps = ahead(lines, span[2 * x] * channels), span[2 * x + 1]
        a = b = c = d = spread(0.0 if taps else np.nan, 4)
        for t in range(taps):
            w = weight[x * most + t]
            a, b = a + load(pixel, 0, 4) * w, b + load(pixel, step, 4) * w
            c, d = c + load(pixel, 2 * step, 4) * w, d + load(pixel, 3 * step, 4) * w
            pixel = ahead(pixel, channels)
        store(out, x * channels, a)
        store(out, x * channels + out_step, b)
        store(out, x * channels + 2 * out_step, c)
        store(out, x * channels + 3 * out_step, d)


def resize(source: Pointer, job: Job, _first: int, _count: int) -> int:
    """Blend source rows first, which vectorises along them, and then blend across."""
    height, width, channels = job.size[1], job.size[2], job.channels
    (zs, z_weights), (ys, y_weights), (xs, x_weights) = _taps(job, 0), _taps(job, 1), _taps(job, 2)
    left, right = job.extent[2], 0
    for x in range(width):
        if xs[x, 1]:
            left, right = min(left, xs[x, 0]), max(right, xs[x, 0] + xs[x, 1])
    length = max(right - left, 0) * channels
    step, out_step = length + 16, width * channels + (16 if channels <= 4 else 0)
    most = max(z_weights.shape[1] * y_weights.shape[1], x_weights.shape[1])
    buffer, table = np.zeros(4 * (step + out_step) + most, np.float32), np.empty(most, np.int64)
    lines, offsets = start(buffer), start(table)
    tile = ahead(lines, 4 * step)
    weights, shifted = ahead(tile, 4 * out_step), ahead(lines, -left * channels)

    rows = job.size[0] * height
    for first in range(0, rows, 4):
        held = min(4, rows - first)
        for k in range(held):
            z, y = divmod(first + k, height)
            taps = 0
            for i in range(zs[z, 1]):
                for j in range(ys[y, 1]):
                    offsets[taps] = (zs[z, 0] + i) * job.stride[0] + (ys[y, 0] + j) * job.stride[1] + left * channels
                    weights[taps] = z_weights[z, i] * y_weights[y, j]
                    taps += 1
            _blend(ahead(lines, k * step), source, offsets, weights, taps, length)
        if channels <= 4:
            _across_four_rows(tile, out_step, shifted, step, xs, x_weights, channels)
            for k in range(held):
                call(job.write, ahead(tile, k * out_step), job, (first + k) * width, width)
        else:
            for x in range(width):
                for t in range(xs[x, 1]):
                    offsets[t] = (xs[x, 0] + t) * channels
                mix = ahead(start(x_weights), x * x_weights.shape[1])
                for k in range(held):
                    pixel = ahead(tile, k * out_step + x * channels)
                    _blend(pixel, ahead(shifted, k * step), offsets, mix, xs[x, 1], channels)
            call(job.write, tile, job, first * width, held * width)
    keep((buffer, table, x_weights, xs))
    return 1
