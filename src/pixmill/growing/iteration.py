"""ITK's confidence-connected iteration. A back end supplies only the flood and its sums."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike

from pixmill.errors import require
from pixmill.growing import inputs
from pixmill.growing.backend import Backend
from pixmill.growing.cpu import Cpu
from pixmill.growing.region import Region
from pixmill.growing.statistics import NO_VARIANCE, find_bounds, first_statistics
from pixmill.raster import Array, Raster


def grow(
    volume: ArrayLike | Raster,
    seeds: ArrayLike,
    multiplier: float = 2.5,
    iterations: int = 4,
    radius: int = 1,
    device: str = "cpu",
) -> Region:
    """Grow a region from seeds, giving the same mask as ITK's ConfidenceConnected filter.

    The region is every voxel connected to a seed, through faces, whose value is within `multiplier` standard
    deviations of the mean. The first statistics come from a box of `radius` around each seed, and each iteration
    takes them again from the whole region.

    `volume` is a (D, H, W) or (H, W) array or a Raster, `seeds` are in array order, and `device` is "cpu" or "opencl".
    """
    scan = inputs.as_raster(volume)
    voxels = inputs.checked_voxels(scan)
    points = inputs.checked_seeds(scan, seeds)
    inputs.check_settings(multiplier, iterations, radius, points)
    seed_values = voxels[tuple(points.T)]
    repeats = np.delete(seed_values, np.unique(np.ravel_multi_index(tuple(points.T), scan.size), True)[1]).tolist()
    order = _memory_order(voxels)

    with ThreadPoolExecutor(thread_name_prefix="pixmill") as pool:
        backend = _backend(device, voxels.transpose(order), points[:, order], pool)
        mean, variance = first_statistics(voxels, points, radius)
        bounds = find_bounds(mean, float(multiplier) * math.sqrt(variance), seed_values)
        moments = backend.flood(*bounds)
        counts = [moments.voxels]
        for _ in range(iterations):
            mean, variance = moments.plus(repeats).statistics()  # ITK counts a repeated seed again
            moved = find_bounds(mean, float(multiplier) * math.sqrt(variance), seed_values)
            if variance <= NO_VARIANCE or moved == bounds:
                break
            bounds, moments = moved, backend.flood(*moved)
            counts.append(moments.voxels)
        mask = backend.mask().reshape([scan.size[axis] for axis in order]).transpose(np.argsort(order))

    counts += counts[-1:] * (iterations + 1 - len(counts))
    return Region(mask, mean, variance, bounds, tuple(counts), scan.spacing)


def _memory_order(voxels: Array) -> list[int]:
    """The axes from slowest to fastest. A flood is the same in any order, so a transposed array needs no copy."""
    if voxels.flags.c_contiguous:
        return list(range(voxels.ndim))
    return sorted(range(voxels.ndim), key=lambda axis: -abs(voxels.strides[axis]))


def _backend(device: str, voxels: Array, seeds: Array, pool: ThreadPoolExecutor) -> Backend:
    if voxels.ndim == 2:
        voxels, seeds = voxels[None], np.insert(seeds, 0, 0, axis=1)
    if device == "cpu":
        return Cpu(np.ascontiguousarray(voxels), seeds, pool)
    if device == "opencl":
        require("opencl", "pyopencl")
        from pixmill.growing.opencl import OpenCl

        return OpenCl(np.ascontiguousarray(voxels), seeds, pool)
    raise ValueError(f"device is {device!r}. It must be 'cpu' or 'opencl'.")
