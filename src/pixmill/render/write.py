"""Loops that normalise pixels and put them in the batch."""

from typing import Any

import numpy as np

from pixmill.jit import inline
from pixmill.native import Pointer, ahead, keep, pointer, prefetch, start
from pixmill.render.job import Job
from pixmill.render.vectors import every_third, load, spread, store, tone, tone_square


@inline
def settings(job: Job) -> Any:
    return pointer(job.gain, np.float32), pointer(job.bias, np.float32), (job.floor, job.ceiling, job.fill)


@inline
def put_run(job: Job, at: int, source: Pointer, count: int) -> None:
    """Normalise `count` values, which start at a pixel and are at most `job.period`, to `job.out[at]` onwards."""
    out, (gain, bias, limits) = ahead(pointer(job.out, np.float32), at), settings(job)
    if count < 16:
        for i in range(count):
            store(out, i, tone(load(source, i, 1), load(gain, i, 1), load(bias, i, 1), limits))
        return
    for i in range(0, count - 16, 16):
        store(out, i, tone(load(source, i, 16), load(gain, i, 16), load(bias, i, 16), limits))
    i = count - 16
    store(out, i, tone(load(source, i, 16), load(gain, i, 16), load(bias, i, 16), limits))


@inline
def put_planes(job: Job, first: int, source: Pointer, offsets: Pointer, count: int, limits: Any) -> None:
    """Normalise the pixels at `offsets` into planes. There are 16 or more of them, and of channels."""
    out, (gain, bias, _) = ahead(pointer(job.out, np.float32), first), settings(job)
    channels, plane = job.channels, job.size[0] * job.size[1] * job.size[2]
    for block in range(0, count, 128):  # few enough pixels to stay in the cache from one band to the next
        for band in range(0, channels, 16):
            c = min(band, channels - 16)
            g, b = load(gain, c, 16), load(bias, c, 16)
            for pixel in range(block, min(block + 128, count), 16):
                p = min(pixel, count - 16)
                for k in range(16):  # the processor does not foresee stores that go to 16 planes in turn
                    prefetch(out, (c + 16) * plane + (16 * (pixel + k) if plane <= 128 else k * plane + p))
                tone_square(ahead(out, c * plane + p), plane, ahead(source, c), ahead(offsets, p), g, b, limits)


def write_raw(tile: Pointer, job: Job, first: int, count: int) -> int:
    out = ahead(pointer(job.out, np.float32), first * job.channels)
    for i in range(count * job.channels):
        out[i] = tile[i]
    return 1


def write_pixels(tile: Pointer, job: Job, first: int, count: int) -> int:
    """Channels last."""
    at, values = first * job.channels, count * job.channels
    for i in range(0, values, 16):  # the next tile's memory arrives while that tile is made
        prefetch(pointer(job.out, np.float32), at + 4 * values + i)
    for i in range(0, values, job.period):
        put_run(job, at + i, ahead(tile, i), min(job.period, values - i))
    return 1


def write_planes(tile: Pointer, job: Job, first: int, count: int) -> int:
    """Channels first."""
    channels, plane = job.channels, job.size[0] * job.size[1] * job.size[2]
    out, (gain, bias, limits) = ahead(pointer(job.out, np.float32), first), settings(job)
    if channels >= 16 and count >= 16:
        table = np.empty(count, np.int64)
        for i in range(count):
            table[i] = i * channels
        put_planes(job, first, tile, start(table), count, limits)
        keep(table)
    elif channels == 3 and count >= 16:
        for pixel in range(0, count, 16):
            p = min(pixel, count - 16)
            red, green, blue = every_third(
                load(tile, 3 * p, 16), load(tile, 3 * p + 16, 16), load(tile, 3 * p + 32, 16)
            )
            store(out, p, tone(red, spread(gain[0], 16), spread(bias[0], 16), limits))
            store(out, plane + p, tone(green, spread(gain[1], 16), spread(bias[1], 16), limits))
            store(out, 2 * plane + p, tone(blue, spread(gain[2], 16), spread(bias[2], 16), limits))
    else:
        for c in range(channels):
            g, b = load(gain, c, 1), load(bias, c, 1)
            for i in range(count):
                store(out, c * plane + i, tone(load(tile, channels * i + c, 1), g, b, limits))
    return 1
