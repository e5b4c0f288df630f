"""The record that tells an inner loop what to read and where to send it, and how loops are compiled.

A loop is `loop(data, job, first, count) -> 1`. Geometry loops read a source and pass tiles of raw float32, channels
last and with NaN for padding, to the writing loop at `job.write`, which puts pixels `first` onwards in `job.out`.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from pixmill.jit import inline, native
from pixmill.native import Pointer, call

Job = Any

JOB = np.dtype(
    [
        # The source, as three axes; strides count elements.
        ("extent", "i8", 3),
        ("stride", "i8", 3),
        ("channels", "i8"),
        # The window: source position = matrix @ (output position, 1). Outside low..high is padding.
        ("size", "i8", 3),
        ("matrix", "f8", (3, 4)),
        ("low", "f8", 3),
        ("high", "f8", 3),
        ("reflect", "i8"),
        # The destination. `gain` and `bias` point to per-channel values repeated to the length `period`.
        ("status", "i8"),
        ("write", "i8"),
        ("out", "i8"),
        ("scratch", "i8"),
        ("streams", "i8"),  # whether the batch is too large for the processor's cache
        ("guarded", "i8"),  # whether a value or a gain may be NaN, or a value beyond floor..ceiling
        ("gain", "i8"),
        ("bias", "i8"),
        ("period", "i8"),
        ("ignore", "i8"),
        ("floor", "f4"),
        ("ceiling", "f4"),
        ("fill", "f4"),
        ("jitter", "f4", 4),
        ("noise", "f4"),
    ],
    align=True,
)

TIE = 1e-6
"""A position this close below a pixel's edge is on it: rounding must not decide which label is nearest."""

OUTSIDE = -(1 << 60)
"""An offset that stays negative when others are added to it."""


@cache
def _compiled(loop: Callable[..., int], element: type) -> Any:
    data = numba.types.CPointer(numba.from_dtype(np.dtype(element)))
    return native(loop, numba.int64(data, numba.from_dtype(JOB), numba.int64, numba.int64))


def compiled(loop: Callable[..., int], element: type) -> int:
    """The address of a loop compiled for one element type."""
    with global_compiler_lock:  # threads that ask together must get the one copy that is kept
        return int(_compiled(loop, element).address)


@inline
def tile_rows(job: Job) -> int:
    """Few enough rows to stay in the first-level cache, but enough pixels for planes to be written well."""
    return max(1, 4096 // (job.size[2] * job.channels), 128 // job.size[2])


@inline
def pass_on(job: Job, tile: Pointer, held: int, rows: int, done: int) -> int:
    """Write a tile if it is full or holds the last row. Answers with the rows that it then holds."""
    if held < rows and done < job.size[0] * job.size[1]:
        return held
    call(job.write, tile, job, (done - held) * job.size[2], held * job.size[2])
    return 0


@inline
def mirror(position: float, extent: int) -> float:
    """Fold a position into the image about the centres of its edge pixels, as NumPy's "reflect" does."""
    if 0.5 <= position <= extent - 0.5:
        return position
    period = max(2.0 * (extent - 1), 1e-9)
    offset = position - 0.5
    return abs(offset - period * np.floor(offset / period + 0.5)) + 0.5  # type: ignore[no-any-return]


@inline
def source_axis(job: Job, axis: int) -> int:
    """The source axis along which an output axis mostly runs."""
    best = 0
    for candidate in range(1, 3):
        if abs(job.matrix[candidate, axis]) > abs(job.matrix[best, axis]):
            best = candidate
    return best


@inline
def position_along(job: Job, source: int, axis: int, index: int) -> float:
    """Where an output index of an axis-aligned window lies in the source; NaN outside it."""
    position: float = job.matrix[source, axis] * (index + 0.5) + job.matrix[source, 3]
    if job.reflect:
        return mirror(position, job.extent[source])
    return position if job.low[source] <= position + TIE < job.high[source] else math.nan


@inline
def row_start(job: Job, source: int, z: int, y: int) -> float:
    """The source position of an output row's first pixel."""
    m = job.matrix
    return m[source, 0] * (z + 0.5) + m[source, 1] * (y + 0.5) + m[source, 2] * 0.5 + m[source, 3]  # type: ignore[no-any-return]
