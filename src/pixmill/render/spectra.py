"""Whole-pixel windows on 16 or more channels, with no padding. A pixel fills a vector, so it needs no tile on its way.

These loops are limited by memory. With `job.streams` they write whole cache lines without reading them first, which
halves the traffic of a batch that is too large for the cache.
"""

from typing import Any

import numpy as np

from pixmill.jit import helper, inline
from pixmill.native import Pointer, address_of, ahead, keep, pointer, prefetch, start
from pixmill.render.job import Job
from pixmill.render.nearest import put_offsets
from pixmill.render.vectors import join, load, store, stream, tone, tone_square
from pixmill.render.write import put_planes, put_run, settings

_AHEAD = 12
"""Pixels that are on their way from memory: the processor cannot foresee a window's."""
_STRIP_PIXELS = 1024


@inline
def room(size: Any) -> Any:
    """The int64 values that these loops need at `job.scratch`."""
    return size[0] * size[1] * size[2] + _AHEAD + size[0] + size[1] + size[2]


@helper
def _pixel_offsets(job: Job) -> Pointer:
    """Where each output pixel lies in the source, with the last repeated for prefetching."""
    depth, height, width = job.size[0], job.size[1], job.size[2]
    zs = pointer(job.scratch, np.int64)
    ys, xs = ahead(zs, depth), ahead(zs, depth + height)
    first = offsets = ahead(xs, width)
    put_offsets(job, zs)
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                offsets[x] = zs[z] + ys[y] + xs[x]
            offsets = ahead(offsets, width)
    for i in range(_AHEAD):
        offsets[i] = offsets[-1]
    return first


@inline
def _to_line(out: Pointer) -> Any:
    """How many values lie before the next cache line."""
    return (-address_of(out) >> 2) & 15


@inline
def _store_ahead(out: Pointer, at: int, vector: Any) -> None:
    prefetch(out, at + 512)
    store(out, at, vector)


@inline
def _put_pixels(job: Job, source: Pointer, offsets: Pointer, count: int, limits: Any, put: Any) -> None:
    """Channels last, in whole cache lines but for the sample's two ends."""
    out, channels, (gain, bias, _) = pointer(job.out, np.float32), job.channels, settings(job)
    first_gain, first_bias = load(gain, 0, 16), load(bias, 0, 16)
    last_gain, last_bias = load(gain, channels - 16, 16), load(bias, channels - 16, 16)
    prefetch(out, count * channels - 1)
    put_run(job, 0, ahead(source, offsets[0]), _to_line(out))
    tail, c = first_gain, 0
    for p in range(count):
        pixel, later, c = ahead(source, offsets[p]), ahead(source, offsets[p + _AHEAD]), _to_line(out)
        if c and p:  # a line that two pixels share
            put(out, c - 16, join(tail, tone(load(pixel, 0, 16), first_gain, first_bias, limits), c))
        while c + 16 <= channels:
            prefetch(later, c)
            put(out, c, tone(load(pixel, c, 16), load(gain, c, 16), load(bias, c, 16), limits))
            c += 16
        prefetch(later, channels - 1)
        tail = tone(load(pixel, channels - 16, 16), last_gain, last_bias, limits)
        out = ahead(out, channels)
    pixel = ahead(source, offsets[count - 1])
    for i in range(c, channels):
        store(out, i - channels, tone(load(pixel, i, 1), load(gain, i, 1), load(bias, i, 1), limits))


def copy_pixels(source: Pointer, job: Job, _first: int, count: int) -> int:
    offsets, limits = _pixel_offsets(job), settings(job)[2]
    if job.streams:
        _put_pixels(job, source, offsets, count, limits, stream)
    elif job.guarded:
        _put_pixels(job, source, offsets, count, limits, _store_ahead)
    else:
        _put_pixels(job, source, offsets, count, (), _store_ahead)
    return 1


@inline
def _stream_planes(job: Job, source: Pointer, offsets: Pointer, count: int) -> None:
    """Planes are made 16 at a time in a strip, while the strip before goes out."""
    out, channels, (gain, bias, limits) = pointer(job.out, np.float32), job.channels, settings(job)
    buffer = np.empty(32 * count + 32, np.float32)
    strip, other = ahead(start(buffer), 16), ahead(start(buffer), 16 * count + 32)
    held, sent, ready = other, _to_line(out), 0  # `held` is indexed as `out` is
    prefetch(out, 0)
    prefetch(out, count * channels - 1)
    for band in range(0, channels + 16, 16):
        c = min(band, channels - 16)
        g, b = load(gain, c, 16), load(bias, c, 16)
        for pixel in range(0, count, 16):
            p = min(pixel, count - 16)
            if band < channels:
                for k in range(16):
                    prefetch(source, offsets[p + k] + c + 48)
                tone_square(ahead(strip, p), count, ahead(source, c), ahead(offsets, p), g, b, limits)
            for _ in range(min(16, (ready - sent) >> 4)):
                stream(out, sent, load(held, sent, 16))
                sent += 16
        if band == 0:
            for i in range(sent):
                out[i] = strip[i]
        elif band < channels:  # a cache line may begin in the strip before
            store(strip, -16, load(held, ready - 16, 16))
        if band < channels:
            held, ready, strip, other = ahead(strip, -c * count), (c + 16) * count, other, strip
    for i in range(sent, ready):
        out[i] = held[i]
    keep(buffer)


def copy_planes(source: Pointer, job: Job, _first: int, count: int) -> int:
    """For 16 or more pixels."""
    offsets = _pixel_offsets(job)
    if job.streams and count <= _STRIP_PIXELS:
        _stream_planes(job, source, offsets, count)
    elif job.guarded:
        put_planes(job, 0, source, offsets, count, settings(job)[2])
    else:
        put_planes(job, 0, source, offsets, count, ())
    return 1
