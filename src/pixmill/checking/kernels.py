"""The loops that look at every value of an image or a mask."""

import numpy as np

from pixmill.jit import kernel
from pixmill.raster import Array

COUNT, SUM, SQUARES, LOW, HIGH = range(5)
"""The rows of a table of moments, which has a column for each band. NaN is left out of them all."""

_LANES = 768
_PIXELS = 1 << 22  # at a time, so that each lane's 8-bit squares fit in 32 bits
_NARROW, _WIDE = np.zeros(0, np.uint32), np.zeros(0, np.float64)


@kernel
def no_moments(bands: int) -> Array:
    moments = np.zeros((5, bands))
    for band in range(bands):
        moments[LOW, band], moments[HIGH, band] = np.inf, -np.inf
    return moments


def add_values(moments: Array, slab: Array) -> None:
    """Add a contiguous, channels-last slab of uint8 or float32."""
    values, bands = slab.reshape(-1), slab.shape[-1]
    most = bands * _PIXELS
    for start in range(0, len(values), most):
        _add_values(moments, values[start : start + most], _NARROW if slab.dtype == np.uint8 else _WIDE)


@kernel
def _add_values(moments: Array, values: Array, like: Array) -> None:
    # Totals are kept for each position in a line of whole pixels, so that the inner loop vectorises.
    bands = moments.shape[1]
    width = bands * max(_LANES // bands, 1)
    sums, squares, gaps = np.zeros(width, like.dtype), np.zeros(width, like.dtype), np.zeros(width, np.uint32)
    lows, highs = values[:width].copy(), values[:width].copy()
    for start in range(0, len(values), width):
        line = values[start : start + width]
        for k in range(len(line)):
            value, low, high = line[k], lows[k], highs[k]
            wide = like.dtype.type(value) if value == value else like.dtype.type(0)
            gaps[k] += value != value
            sums[k] += wide
            squares[k] += wide * wide
            lows[k] = value if (value < low) | (low != low) else low
            highs[k] = value if (value > high) | (high != high) else high
    for at in range(len(lows)):
        count = (len(values) - at + width - 1) // width - gaps[at]
        if count:
            _add(moments, at % bands, count, sums[at], squares[at], lows[at], highs[at])


@kernel
def _add(moments: Array, band: int, count: float, total: float, squares: float, low: float, high: float) -> None:
    moments[COUNT, band] += count
    moments[SUM, band] += total
    moments[SQUARES, band] += squares
    moments[LOW, band] = min(moments[LOW, band], low)
    moments[HIGH, band] = max(moments[HIGH, band], high)


@kernel
def merge(totals: Array, moments: Array, used: Array, pixels: int) -> tuple[float, float, bool]:
    """Add `moments` to `totals`. Gives the used bands' range, and whether a band is constant or has gaps."""
    lowest, highest, odd = np.inf, -np.inf, False
    for band in range(len(used)):
        count, low, high = moments[COUNT, band], moments[LOW, band], moments[HIGH, band]
        _add(totals, band, count, moments[SUM, band], moments[SQUARES, band], low, high)
        odd |= count < pixels
        if used[band]:
            lowest, highest = min(lowest, low), max(highest, high)
            odd |= low == high
    return lowest, highest, odd


@kernel
def edges(mask: Array) -> tuple[int, int, int]:
    """Along a 2D mask's rows: steps between pixels, edges between flat runs, and edges with values in between."""
    steps = count = soft = 0
    for row in mask:
        start = -1  # the last pixel of the flat run before the edge that is being crossed
        for x in range(1, len(row)):
            if row[x] != row[x - 1]:
                steps += 1
                start = x - 1 if start < 0 else start
            elif start >= 0:
                low, high = min(row[start], row[x]), max(row[start], row[x])
                between = False
                for inside in range(start + 1, x - 1):
                    between |= low < row[inside] < high
                count += 1
                soft += between
                start = -1
    return steps, count, soft
