"""The kernel that renders a run of samples, picking each one's loops from its matrix."""

import math
from typing import Any

import numpy as np

from pixmill.jit import helper, inline, kernel
from pixmill.native import Pointer, address_of, ahead, call, keep, pointer, start
from pixmill.raster import Array
from pixmill.render import intensity, nearest, resize, spectra, warp, write
from pixmill.render.job import JOB, TIE, Job, position_along, source_axis

LOOPS = (
    *(nearest.copy, resize.resize, warp.warp, nearest.aligned_mask, nearest.warped_mask),
    *(write.write_raw, write.write_pixels, write.write_planes, nearest.write_labels, nearest.write_label_bytes),
    *(intensity.jitter, intensity.noise, spectra.copy_pixels, spectra.copy_planes),
)
COPY, RESIZE, WARP, ALIGNED_MASK, WARPED_MASK, RAW, PIXELS, PLANES, LABELS, LABEL_BYTES = range(10)
JITTER, NOISE, SPECTRA, SPECTRA_PLANES = range(10, 14)

ELEMENTS = (np.uint8, np.uint16, np.int16, np.float32, np.int32)
FLOAT, INT = 3, 4
_KINDS = len(ELEMENTS)
READY, NO_MEMORY = -1, -2

SOURCE = np.dtype(
    [
        ("image", "i8"),  # addresses of the pixel at (0, 0, 0)
        ("mask", "i8"),
        ("kind", "i8"),  # index into ELEMENTS
        ("bytes", "i8"),  # 1 where values run 0..255, which normalisation reads as 0..1
        ("reduce", "i8"),  # the image is held at 1 / reduce of its size
        ("stride", "i8", 2),
        ("size", "i8", 3),
        ("mm", "f8", 3),
    ]
)

STYLE = np.dtype(
    [
        ("channels", "i8"),
        ("reflect", "i8"),
        ("ignore", "i8"),
        ("mask_kind", "i8"),
        ("jitter", "i8"),
        ("window", "i8"),
        ("drop", "f8"),
        ("noise", "f8"),
    ]
)


Task = tuple[Array, Array, Array, Array, Array, Array, Array, Array, Array, Array, tuple[int, ...]]
"""What `draw` renders, as it unpacks it. numba takes a plain tuple from Python far sooner than a named one."""


@inline
def _find(loops: Array, loop: int, kind: int, job: Job) -> int:
    """A loop's address. One that is not compiled yet is left in `job.status` for the caller."""
    address: int = loops[loop * _KINDS + kind]
    if address == 0 and job.status == READY:
        job.status = loop * _KINDS + kind
    return address


@helper
def _run(loops: Array, loop: int, kind: int, data: int, job: Job, first: int, count: int) -> None:
    address = _find(loops, loop, kind, job)
    # A compiled loop answers 0 when it has raised, and only allocation can raise.
    if job.status == READY and not call(address, pointer(data, np.uint8), job, first, count):
        job.status = NO_MEMORY


@inline
def _set_source(job: Job, depth: int, height: int, width: int, channels: int) -> None:
    job.extent[0], job.extent[1], job.extent[2] = depth, height, width
    job.stride[0], job.stride[1], job.stride[2] = height * width * channels, width * channels, channels


@helper
def _set_window(job: Job, centre: Pointer, matrix: Pointer, bounds: Pointer, reduce: int) -> None:
    for s in range(3):
        scale, offset = 1.0 / reduce if s else 1.0, centre[s]
        for a in range(3):
            job.matrix[s, a] = matrix[3 * s + a] * scale
            offset -= matrix[3 * s + a] * job.size[a] / 2
        job.matrix[s, 3], job.low[s], job.high[s] = offset * scale, bounds[s] * scale, bounds[3 + s] * scale


@helper
def _classify(job: Job) -> tuple[int, bool]:
    """The image loop for the job's window, and whether the window needs a resized copy of the source first."""
    aligned = whole = diagonal = True
    shrink = 0.0
    for s in range(3):
        squares, used = 0.0, 0
        for a in range(3):
            squares += job.matrix[s, a] ** 2
            used += abs(job.matrix[s, a]) > 1e-12
        offset = job.matrix[s, 3]
        aligned &= used == 1
        diagonal &= abs(job.matrix[s, s]) > 1e-12
        whole &= abs(squares - 1) < 1e-12 and abs(offset - np.floor(offset + 0.5)) < TIE
        shrink = max(shrink, squares)
    if not aligned:
        return WARP, shrink > 4 + TIE
    return (COPY, False) if whole else (RESIZE, False) if diagonal else (COPY, True)


@inline
def _is_inside(job: Job) -> bool:
    """Whether an axis-aligned window has no padding."""
    inside = True
    for a in range(3):
        for index in range(0, job.size[a], max(job.size[a] - 1, 1)):
            inside &= not math.isnan(position_along(job, source_axis(job, a), a, index))
    return inside


@helper
def _split(job: Job, first: Job, loop: int) -> None:
    """Share a window between `first`, which resizes without turning, and `job`, which turns what that made."""
    first.channels, first.reflect = job.channels, job.reflect
    for s in range(3):
        first.extent[s], first.stride[s] = job.extent[s], job.stride[s]
        first.low[s], first.high[s] = job.low[s], job.high[s]
        low, step, count = job.matrix[s, 3], 0.0, 0
        if loop == COPY:
            for a in range(3):
                if source_axis(job, a) == s:
                    step, count = job.matrix[s, a], job.size[a]
        else:
            high = low
            for a in range(3):
                span = job.matrix[s, a] * job.size[a]
                low, high, step = low + min(span, 0.0), high + max(span, 0.0), step + job.matrix[s, a] ** 2
            step = max(math.sqrt(step), 1.0)
            low = max(np.floor(low - step), job.low[s])
            high = max(min(np.ceil(high + step), job.high[s]), low + 1)
            count = math.ceil((high - low) / step)
            step = (high - low) / count
        for a in range(3):
            first.matrix[s, a] = step if a == s else 0.0
            job.matrix[s, a] /= step
        first.matrix[s, 3], first.size[s] = low, count
        job.matrix[s, 3], job.low[s], job.high[s] = (job.matrix[s, 3] - low) / step, 0.0, count
    _set_source(job, first.size[0], first.size[1], first.size[2], job.channels)


@helper
def _draw_image(loops: Array, source: Any, job: Job, first: Job, writer: int) -> None:
    job.write = _find(loops, writer, FLOAT, job)
    loop, staged = _classify(job)
    if not staged:
        pixels = job.size[0] * job.size[1] * job.size[2]
        if loop == COPY and job.channels >= 16 and (job.reflect or _is_inside(job)):
            loop = SPECTRA if writer == PIXELS else SPECTRA_PLANES if writer == PLANES and pixels >= 16 else COPY
        _run(loops, loop, source.kind, source.image, job, 0, pixels)
        return
    _split(job, first, loop)
    resized = np.empty(job.extent[0] * job.stride[0], np.float32)
    first.out, first.write = address_of(start(resized)), _find(loops, RAW, FLOAT, job)
    first.status = job.status
    _run(loops, RESIZE, source.kind, source.image, first, 0, 0)
    job.status = first.status
    _run(loops, loop, FLOAT, first.out, job, 0, 0)
    keep(resized)


@helper
def _set_gains(pattern: Pointer, period: int, tone: Pointer, channels: int, drop: float, key: int) -> None:
    """Repeat each channel's gain, then each one's bias, to `period` values. A dropped band's gain is NaN."""
    for c in range(channels):
        pattern[c], pattern[period + c] = tone[c], tone[channels + c]
    limit, dropped = drop * 2.0**32, 0
    for c in range(channels if drop else 0):
        gone = intensity.random_bits(~key, c) < limit
        pattern[c] = np.nan if gone else tone[c]
        dropped += gone
    for c in range(channels if dropped == channels else 0):  # a sample of nothing teaches nothing
        pattern[c] = tone[c]
    for at in range(channels, period, channels):
        for c in range(channels):
            pattern[at + c], pattern[period + at + c] = pattern[c], pattern[period + c]


@inline
def _aim(job: Job, out: int, pattern: Pointer, floor: float, ceiling: float, fill: float) -> None:
    job.out, job.floor, job.ceiling, job.fill = out, floor, ceiling, fill
    job.gain, job.bias = address_of(pattern), address_of(ahead(pattern, job.period))


@kernel
def draw(task: Task, first: int, last: int, images: int, masks: int) -> int:
    """Render some rows to the addresses `images` and, unless it is 0, `masks`. Answers with `job.status`.

    A row of `tones` is gains, biases, floor and ceiling: for wide types, for 8-bit values, and to change nothing.
    """
    loops, styles, tones, sources, which, centres, matrices, bounds, keys, jitters, output = task
    size, (writer, mask_writer, streams) = output[:3], output[3:]
    style, jobs = styles[0], np.zeros(2, JOB)
    job, channels, pixels = jobs[0], style.channels, size[0] * size[1] * size[2]
    values, staged = pixels * channels, style.jitter != 0 or style.noise != 0
    job.size[0], job.size[1], job.size[2] = size[0], size[1], size[2]
    job.status, job.reflect, job.ignore, job.noise = READY, style.reflect, style.ignore, style.noise
    job.period = period = channels * (64 if channels < 16 else 16 if channels < 128 else 1)
    job.streams = streams != 0 and not staged
    buffer = np.empty(4 * period + (2 * values + 16 if staged else 0), np.float32)
    scratch = np.empty(spectra.room(size) if channels >= 16 else 0, np.int64)
    gains, job.scratch = start(buffer), address_of(start(scratch))
    plain, raw = ahead(gains, 2 * period), address_of(ahead(gains, 4 * period))
    raw += -raw % 64
    normalised, fill, previous = raw + 4 * values, np.nan if style.noise else 0.0, -1
    if style.noise:
        _set_gains(plain, period, ahead(start(tones), 2 * tones.shape[1]), channels, 0.0, 0)

    for i in range(first, last):
        source, key = sources[which[i]], keys[i]
        centre, matrix, box = ahead(start(centres), 3 * i), ahead(start(matrices), 9 * i), ahead(start(bounds), 6 * i)
        out = images + 4 * values * (i - first)
        tone = ahead(start(tones), source.bytes * tones.shape[1])
        floor, ceiling = tone[2 * channels], tone[2 * channels + 1]
        if style.drop or source.bytes != previous:
            _set_gains(gains, period, tone, channels, style.drop, key)
        previous = source.bytes

        depth, height, width, reduce = source.size[0], source.size[1], source.size[2], source.reduce
        job.channels, job.guarded = channels, source.kind == FLOAT or style.window != 0 or style.drop != 0
        _set_source(job, depth, -(-height // reduce), -(-width // reduce), channels)
        job.stride[0], job.stride[1] = source.stride[0], source.stride[1]
        _set_window(job, centre, matrix, box, reduce)
        _aim(job, raw if style.jitter else normalised if style.noise else out, gains, floor, ceiling, fill)
        _draw_image(loops, source, job, jobs[1], RAW if style.jitter else PIXELS if style.noise else writer)

        if style.jitter:
            for k in range(4):
                job.jitter[k] = jitters[i, k]
            _run(loops, JITTER, FLOAT, raw, job, 0, pixels)
            if style.noise:
                job.out = normalised
                _run(loops, PIXELS, FLOAT, raw, job, 0, pixels)
        if style.noise:
            _aim(job, out if writer == PIXELS else raw, plain, -np.inf, np.inf, 0.0)
            _run(loops, NOISE, FLOAT, normalised, job, key, pixels)
        if job.out != out:
            job.out, step = out, max(256, 8192 // channels)
            for at in range(0, pixels, step):
                _run(loops, writer, FLOAT, raw + 4 * at * channels, job, at, min(step, pixels - at))

        if masks:
            _set_source(job, depth, height, width, 1)
            _set_window(job, centre, matrix, box, 1)
            job.out = masks + (8 if mask_writer == LABELS else 1) * pixels * (i - first)
            job.write = _find(loops, mask_writer, INT, job)
            loop = WARPED_MASK if _classify(job)[0] == WARP else ALIGNED_MASK
            _run(loops, loop, style.mask_kind, source.mask, job, 0, 0)
        if job.status != READY:
            break
    keep((buffer, scratch))
    return job.status  # type: ignore[no-any-return]
