"""Mean, variance and bounds, rounded as ITK rounds them: the last bit can decide an integer bound."""

import math
from typing import Any, NamedTuple

import numpy as np

from pixmill.raster import Array

NO_VARIANCE = 0.1 * math.ulp(1.0)  # ITK's "almost zero"


class Moments(NamedTuple):
    """Sums over voxels. They are exact Python integers for an integer volume."""

    voxels: int
    total: float
    squares: float

    def plus(self, values: list[float]) -> "Moments":
        squares = sum(value * value for value in values)
        return Moments(self.voxels + len(values), self.total + sum(values), self.squares + squares)

    def statistics(self) -> tuple[float, float]:
        """The mean, and the variance over n - 1."""
        n, total, squares = self
        if isinstance(squares, int) and squares > 2**53:  # ITK's own sum would have been rounded by now
            return total / n, _variance((n * squares - total * total) / n, n)
        return total / n, _variance(squares - float(total) * float(total) / n, n)


def _variance(spread: float, count: int) -> float:
    """Zero where ITK's is negative or undefined."""
    return spread / (count - 1) if count > 1 and spread > 0 else 0.0


def _add(values: Array) -> Array:
    """Sums along the last axis in ITK's order, first to last."""
    return np.cumsum(values, axis=-1)[..., -1]


def first_statistics(volume: Array, seeds: Array, radius: int) -> tuple[float, float]:
    """The mean and variance of the boxes around the seeds, which repeat the edge voxels past the border."""
    steps = np.ix_(*[np.arange(-radius, radius + 1)] * volume.ndim)
    centres = seeds.T.reshape(volume.ndim, -1, *[1] * volume.ndim)
    where = tuple(np.clip(c + step, 0, side - 1) for c, step, side in zip(centres, steps, volume.shape, strict=True))
    boxes = volume[where].reshape(len(seeds), -1).astype(np.float64)
    if not (finite := np.isfinite(boxes)).all():
        boxes = boxes[finite][None]
    squares = float(_add(_add(boxes * boxes)))
    if radius == 0:
        return Moments(boxes.size, float(_add(boxes[:, 0])), squares).statistics()
    mean = float(_add(_add(boxes) / boxes.shape[1])) / len(boxes)
    return mean, _variance(squares - mean * mean * boxes.size, boxes.size)


def find_bounds(mean: float, reach: float, seed_values: Array) -> tuple[Any, Any]:
    """mean +/- reach, widened to hold the seeds and cast to their type. Integers truncate toward zero."""
    dtype = seed_values.dtype
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    low = max(float(limits.min), min(float(seed_values.min()), mean - reach))
    high = min(float(limits.max), max(float(seed_values.max()), mean + reach))
    return dtype.type(low).item(), dtype.type(high).item()
