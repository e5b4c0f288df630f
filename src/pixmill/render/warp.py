"""The loop for any other window: linear interpolation, with edge pixels reaching to the image's border."""

from typing import Any

import numpy as np

from pixmill.jit import inline
from pixmill.native import Pointer, ahead, keep, start
from pixmill.render.job import OUTSIDE, TIE, Job, mirror, pass_on, row_start, tile_rows
from pixmill.render.vectors import halves, load, spread, store


@inline
def _locate(job: Job, z: int, y: int, paired: bool, offsets: Pointer, fractions: Pointer) -> None:
    """For one output row: the offset of each pixel's first corner, and its fractions along z, y and x."""
    width = job.size[2]
    for x in range(width):
        offsets[x] = 0
    flat = job.extent[0] == job.size[0] == 1 and job.matrix[0, 1] == job.matrix[0, 2] == 0
    for axis in range(1 if flat and 0 <= row_start(job, 0, z, y) < 1 else 0, 3):
        first, step = row_start(job, axis, z, y), job.matrix[axis, 2]
        low, high, reflect = job.low[axis] - TIE, job.high[axis] - TIE, job.reflect
        extent, stride, fraction = job.extent[axis], job.stride[axis], ahead(fractions, axis * width)
        last = extent - 1.0
        corner = last - 1 if paired and axis == 2 else last
        for x in range(width):
            position = first + step * x
            if reflect:
                position = mirror(position, extent)
            centre = position - 0.5
            centre = centre if centre > 0.0 else 0.0
            centre = centre if centre < last else last
            index = np.floor(centre if centre < corner else corner)
            fraction[x] = centre - index
            offsets[x] += int(index) * stride if (position >= low) & (position < high) else OUTSIDE


@inline
def _mix(a: Any, b: Any, fraction: Any) -> Any:
    return a + (b - a) * fraction


def _interpolator(lanes: int, paired: bool) -> Any:
    """Interpolation of `lanes` channels. Where those are all of them, one load fetches a pixel and its neighbour."""
    both = 2 * lanes

    @inline
    def pairs(out: Pointer, at: Pointer, dz: int, dy: int, dx: int, fz: Any, fy: Any, fx: Any) -> None:
        value = _mix(load(at, 0, both), load(at, dy, both), fy)
        if dz:
            value = _mix(value, _mix(load(at, dz, both), load(at, dz + dy, both), fy), fz)
        left, right = halves(value)
        store(out, 0, _mix(left, right, fx))

    @inline
    def column(at: Pointer, dz: int, dy: int, fz: Any, fy: Any) -> Any:
        value = _mix(load(at, 0, lanes), load(at, dy, lanes), fy)
        return _mix(value, _mix(load(at, dz, lanes), load(at, dz + dy, lanes), fy), fz) if dz else value

    @inline
    def apart(out: Pointer, at: Pointer, dz: int, dy: int, dx: int, fz: Any, fy: Any, fx: Any) -> None:
        store(out, 0, _mix(column(at, dz, dy, fz, fy), column(ahead(at, dx), dz, dy, fz, fy), fx))

    pixel = pairs if paired else apart

    @inline
    def row(out: Pointer, source: Pointer, offsets: Pointer, fractions: Pointer, job: Job) -> None:
        width, channels = job.size[2], lanes if paired else job.channels
        slab, line = job.stride[0], job.stride[1]
        for x in range(width):
            fz, fy, fx = fractions[x], fractions[width + x], fractions[2 * width + x]
            # A neighbour of no weight is not read: it may be no-data, or lie past the edge.
            dz, dy, dx = slab if fz else 0, line if fy else 0, channels if fx else 0
            for first in range(0, channels, lanes):
                c = min(first, channels - lanes)
                if offsets[x] >= 0:
                    pixel(ahead(out, x * channels + c), ahead(source, offsets[x] + c), dz, dy, dx, fz, fy, fx)
                else:
                    store(out, x * channels + c, spread(np.nan, lanes))

    return row


_grey, _colour = _interpolator(1, paired=True), _interpolator(3, paired=True)
_few, _many = _interpolator(1, paired=False), _interpolator(16, paired=False)


def warp(source: Pointer, job: Job, _first: int, _count: int) -> int:
    height, width, channels = job.size[1], job.size[2], job.channels
    rows, held = tile_rows(job), 0
    buffer, table = np.zeros(width * (3 + rows * channels), np.float32), np.empty(width, np.int64)
    fractions, offsets = start(buffer), start(table)
    tile = ahead(fractions, 3 * width)
    turns_x = (job.matrix[2, 0] != 0) + (job.matrix[2, 1] != 0) + (job.matrix[2, 2] != 0) > 1
    paired = (channels == 1 or channels == 3) and job.extent[2] > 1 and turns_x
    for z in range(job.size[0]):
        for y in range(height):
            _locate(job, z, y, paired, offsets, fractions)
            line = ahead(tile, held * width * channels)
            if paired and channels == 1:
                _grey(line, source, offsets, fractions, job)
            elif paired:
                _colour(line, source, offsets, fractions, job)
            elif channels < 16:
                _few(line, source, offsets, fractions, job)
            else:
                _many(line, source, offsets, fractions, job)
            held = pass_on(job, tile, held + 1, rows, z * height + y + 1)
    keep((buffer, table))
    return 1
