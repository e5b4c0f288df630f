"""Loops that take the nearest source pixel: images under whole-pixel windows, and every mask."""

import numpy as np

from pixmill.jit import helper, inline
from pixmill.native import Pointer, ahead, call, keep, pointer, start
from pixmill.raster import Array
from pixmill.render.job import OUTSIDE, TIE, Job, pass_on, position_along, row_start, source_axis, tile_rows
from pixmill.render.vectors import load, store


@inline
def put_offsets(job: Job, entry: Pointer) -> None:
    """The source offset of each output index of an axis-aligned window: the z's, the y's, then the x's."""
    for axis in range(3):
        source = source_axis(job, axis)
        for i in range(job.size[axis]):
            position = position_along(job, source, axis, i)
            entry[i] = int(position + TIE) * job.stride[source] if position == position else OUTSIDE
        entry = ahead(entry, job.size[axis])


@helper
def _offsets(job: Job) -> Array:
    table = np.empty(job.size[0] + job.size[1] + job.size[2], np.int64)
    put_offsets(job, start(table))
    return table


@inline
def _is_run(xs: Pointer, width: int, step: int) -> bool:
    run = xs[0] >= 0
    for x in range(1, width):
        run &= xs[x] == xs[0] + x * step
    return run  # type: ignore[no-any-return]


@inline
def _convert(out: Pointer, source: Pointer, count: int) -> None:
    if count < 16:
        for i in range(count):
            out[i] = source[i]
        return
    for i in range(0, count - 16, 16):
        store(out, i, load(source, i, 16))
    store(out, count - 16, load(source, count - 16, 16))


@inline
def _gather(out: Pointer, row: Pointer, xs: Pointer, width: int, channels: int) -> None:
    for x in range(width):
        if xs[x] >= 0:
            _convert(ahead(out, x * channels), ahead(row, xs[x]), channels)
        else:
            for c in range(channels):
                out[x * channels + c] = np.nan


def copy(source: Pointer, job: Job, _first: int, _count: int) -> int:
    """An image under a window that only moves, flips and turns by whole pixels."""
    depth, height, width, channels = job.size[0], job.size[1], job.size[2], job.channels
    table = _offsets(job)
    zs = start(table)
    ys, xs = ahead(zs, depth), ahead(zs, depth + height)
    run, length = _is_run(xs, width, channels), width * channels
    rows = tile_rows(job)
    buffer = np.empty(rows * length, np.float32)
    tile, held = start(buffer), 0
    for z in range(depth):
        for y in range(height):
            line, base = ahead(tile, held * length), zs[z] + ys[y]
            if base < 0:
                for i in range(length):
                    line[i] = np.nan
            elif run:
                _convert(line, ahead(source, base + xs[0]), length)
            elif channels == 1:
                _gather(line, ahead(source, base), xs, width, 1)
            elif channels == 3:
                _gather(line, ahead(source, base), xs, width, 3)
            else:
                _gather(line, ahead(source, base), xs, width, channels)
            held = pass_on(job, tile, held + 1, rows, z * height + y + 1)
    keep((table, buffer))
    return 1


def aligned_mask(source: Pointer, job: Job, _first: int, _count: int) -> int:
    """A mask under an axis-aligned window of any scale."""
    depth, height, width, ignore = job.size[0], job.size[1], job.size[2], job.ignore
    table = _offsets(job)
    zs = start(table)
    ys, xs = ahead(zs, depth), ahead(zs, depth + height)
    run = _is_run(xs, width, 1)
    buffer = np.empty(width, np.int32)
    line, previous = start(buffer), -1
    for z in range(depth):
        for y in range(height):
            base = zs[z] + ys[y]
            row = ahead(source, base)
            if base < 0:
                for x in range(width):
                    line[x] = ignore
            elif run:
                for x in range(width):
                    line[x] = row[xs[0] + x]
            elif base != previous:  # enlarging repeats rows
                for x in range(width):
                    line[x] = row[xs[x]] if xs[x] >= 0 else ignore
            previous = base
            call(job.write, line, job, (z * height + y) * width, width)
    keep((table, buffer))
    return 1


def warped_mask(source: Pointer, job: Job, _first: int, _count: int) -> int:
    """A mask under any window."""
    height, width, ignore = job.size[1], job.size[2], job.ignore
    buffer, table = np.empty(width, np.int32), np.empty(width, np.int64)
    line, offsets = start(buffer), start(table)
    for z in range(job.size[0]):
        for y in range(height):
            for x in range(width):
                offsets[x] = 0
            for axis in range(3):
                first, step = row_start(job, axis, z, y) + TIE, job.matrix[axis, 2]
                low, high, stride = job.low[axis], job.high[axis], job.stride[axis]
                for x in range(width):
                    position = first + step * x
                    offsets[x] += int(position) * stride if (position >= low) & (position < high) else OUTSIDE
            for x in range(width):
                line[x] = source[offsets[x]] if offsets[x] >= 0 else ignore
            call(job.write, line, job, (z * height + y) * width, width)
    keep((table, buffer))
    return 1


def write_labels(line: Pointer, job: Job, first: int, count: int) -> int:
    out = ahead(pointer(job.out, np.int64), first)
    for i in range(count):
        out[i] = line[i]
    return 1


def write_label_bytes(line: Pointer, job: Job, first: int, count: int) -> int:
    out = ahead(pointer(job.out, np.uint8), first)
    for i in range(count):
        out[i] = line[i]
    return 1
