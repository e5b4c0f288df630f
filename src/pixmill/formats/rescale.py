"""Stored values times a slope, plus an intercept, in the smallest usual type that holds the results exactly."""

import numpy as np
from numpy.typing import ArrayLike

from pixmill.formats.limits import check_decoded
from pixmill.raster import Array


def rescale(path: str, stored: Array, slope: ArrayLike, intercept: ArrayLike) -> Array:
    """`slope` and `intercept` are numbers, or one number for each index of the first axis."""
    slopes, intercepts = (np.broadcast_to(np.asarray(v, np.float64), len(stored)) for v in (slope, intercept))
    if (slopes == 1).all() and not intercepts.any():
        return stored
    if stored.dtype.kind in "iu" and not (slopes % 1).any() and not (intercepts % 1).any():
        ends = np.outer([float(stored.min()), float(stored.max())], slopes) + intercepts
        for dtype in (np.int16, np.int32):
            if np.iinfo(dtype).min <= ends.min() and ends.max() <= np.iinfo(dtype).max:
                return _whole(path, stored, slopes, intercepts, dtype)
    check_decoded(path, stored.shape, 8)
    result: Array = np.empty(stored.shape, np.float32)
    for i, plane in enumerate(stored):
        values = plane * slopes[i] + intercepts[i]
        result[i] = values
        if result.dtype == np.float32 and not np.array_equal(result[i], values, equal_nan=True):
            exact, result = result[:i], np.empty(stored.shape, np.float64)
            result[:i], result[i] = exact, values
    return result


def _whole(path: str, stored: Array, slopes: Array, intercepts: Array, dtype: type[np.integer]) -> Array:
    check_decoded(path, stored.shape, np.dtype(dtype).itemsize)
    result = stored.astype(dtype)  # a step may wrap round, but the result is in range and so comes out exact
    column = (-1, *[1] * (stored.ndim - 1))
    if (slopes != 1).any():
        result *= slopes.astype(np.int64).astype(dtype).reshape(column)
    result += intercepts.astype(np.int64).astype(dtype).reshape(column)
    return result
