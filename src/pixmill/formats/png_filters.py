"""Undoing PNG's row filters."""

from typing import Any

import numpy as np

from pixmill.jit import inline, kernel
from pixmill.raster import Array

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_signed: Any = np.int64  # in numba, int() of a byte stays unsigned


@inline
def _paeth(left: int, above: int, corner: int) -> int:
    """The standard's predictor, in a form that compiles without branches."""
    threshold = 3 * corner - left - above
    low, high = min(left, above), max(left, above)
    value = low if high <= threshold else corner
    return high if threshold <= low else value


@inline
def _paeth_grey(row: Array, above: Array, out: Array) -> None:
    left = corner = 0
    for i in range(len(out)):
        up = _signed(above[i])
        if up != corner:  # a mask is mostly flat, and there the prediction is the left value
            left = _paeth(left, up, corner)
        out[i] = left = (left + _signed(row[i])) & 255
        corner = up


@inline
def _paeth_rgb(row: Array, above: Array, out: Array) -> None:
    """Three chains that stay in registers and run side by side."""
    red = green = blue = red_corner = green_corner = blue_corner = 0
    for x in range(len(out) // 3):
        r, g, b = np.uint64(3 * x), np.uint64(3 * x + 1), np.uint64(3 * x + 2)
        red_up, green_up, blue_up = _signed(above[r]), _signed(above[g]), _signed(above[b])
        out[r] = red = (_paeth(red, red_up, red_corner) + _signed(row[r])) & 255
        out[g] = green = (_paeth(green, green_up, green_corner) + _signed(row[g])) & 255
        out[b] = blue = (_paeth(blue, blue_up, blue_corner) + _signed(row[b])) & 255
        red_corner, green_corner, blue_corner = red_up, green_up, blue_up


@inline
def _after_left(method: int, row: Array, above: Array, out: Array, step: int) -> None:
    """The filters that use the pixel to the left, for any number of channels."""
    for i in range(step):
        out[i] = row[i] + (0 if method == _SUB else above[i] >> 1 if method == _AVERAGE else above[i])
    values, ups, outs = row[step:], above[step:], out[step:]
    if method == _SUB:
        for i in range(len(outs)):
            outs[i] = values[i] + out[i]
    elif method == _AVERAGE:
        for i in range(len(outs)):
            outs[i] = values[i] + ((out[i] + ups[i]) >> 1)
    else:
        for i in range(len(outs)):
            outs[i] = _signed(values[i]) + _paeth(_signed(out[i]), _signed(ups[i]), _signed(above[i]))


@kernel
def unfilter(rows: Array, pixels: Array, step: int) -> bool:
    """Fill `pixels` from rows that each start with their filter's number. False where one is unknown."""
    above = np.zeros(pixels.shape[1], np.uint8)
    for y in range(len(pixels)):
        method, row, out = rows[y, 0], rows[y, 1:], pixels[y]
        if method > _PAETH:
            return False
        if method == _NONE:
            for i in range(len(out)):
                out[i] = row[i]
        elif method == _UP:
            for i in range(len(out)):
                out[i] = row[i] + above[i]
        elif method == _PAETH and step == 1:
            _paeth_grey(row, above, out)
        elif method == _PAETH and step == 3:
            _paeth_rgb(row, above, out)
        else:
            _after_left(method, row, above, out, step)
        above = out
    return True
