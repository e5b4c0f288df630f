"""Checking what `grow` is given, and putting it in the form that the back ends take."""

import math
from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from pixmill.errors import DataError, size_text
from pixmill.raster import Array, Raster

MAX_VOXELS = 2**31 - 1
MAX_ITERATIONS = 10_000
MAX_BOX_VOXELS = 10_000_000


def _refuse(scan: Raster, problem: str) -> DataError:
    return DataError(f"{scan.path or 'The volume'} {problem}", "cannot-grow", [scan.path] if scan.path else [])


def as_raster(volume: ArrayLike | Raster) -> Raster:
    """Arrays are (H, W) or (D, H, W); one with four axes has its channels last."""
    if isinstance(volume, Raster):
        return volume
    array = np.asarray(volume)
    if array.ndim not in (2, 3, 4):
        raise DataError(f"The volume has {array.ndim} axes. Pass a (D, H, W) or (H, W) array, or pm.read(path).")
    return Raster(array if array.ndim == 4 else array[..., None])


def checked_voxels(scan: Raster) -> Array:
    """The one channel, in a type that the kernels take."""
    if scan.channels != 1:
        raise _refuse(scan, f"has {scan.channels} channels, but a region grows in one. Pick one: array[..., 0].")
    if math.prod(scan.size) > MAX_VOXELS:
        raise _refuse(scan, f"has too many voxels: {size_text(scan.size)} is over {MAX_VOXELS:,}. Crop it first.")
    voxels = scan.array[..., 0]
    kind, size = voxels.dtype.kind, voxels.itemsize
    if kind == "b":
        return voxels.view(np.uint8)
    if kind == "f" and size <= 8:
        return voxels.astype(np.float32) if size == 2 else voxels
    if kind in "iu" and size <= 4:
        return voxels
    if kind in "iu" and np.array_equal(narrow := voxels.astype(f"{kind}4"), voxels):
        return narrow
    raise _refuse(scan, f"holds {voxels.dtype} values, not integers that fit 32 bits or floats. Convert it to float64.")


def checked_seeds(scan: Raster, seeds: ArrayLike) -> Array:
    """One row of indices for each seed."""
    axes = len(scan.size)
    expected = f"Seeds are whole numbers in array order: [{'(z, y, x)' if axes == 3 else '(y, x)'}, ...]."
    try:
        points = np.atleast_2d(np.asarray(seeds, np.float64))
    except (TypeError, ValueError):
        raise ValueError(expected) from None
    if not points.size or points.shape[1:] != (axes,) or (points != np.round(points)).any():
        raise _refuse(scan, f"has {axes} axes and needs at least one seed with {axes} indices. {expected}")
    for point in points[((points < 0) | (points >= scan.size)).any(axis=1)]:
        raise _refuse(scan, f"is {size_text(scan.size)}, so the seed {_text(point)} is outside it. {expected}")
    indices = points.astype(np.int64)
    for point in indices[~np.isfinite(scan.array[..., 0][tuple(indices.T)])]:
        raise _refuse(scan, f"is NaN or infinite at the seed {_text(point)}. Move the seed to a voxel with a value.")
    return indices


def _text(point: Array) -> str:
    return f"({'z, y, x'[-3 * len(point) + 2 :]}) = ({', '.join(f'{index:.0f}' for index in point)})"


def check_settings(multiplier: float, iterations: int, radius: int, seeds: Array) -> None:
    if not 0 <= multiplier < math.inf:
        raise ValueError(f"multiplier is {multiplier}. It must be a number of standard deviations, 0 or more.")
    if not isinstance(iterations, Integral) or not 0 <= iterations <= MAX_ITERATIONS:
        raise ValueError(f"iterations is {iterations}. It must be a whole number from 0 to {MAX_ITERATIONS:,}.")
    if not isinstance(radius, Integral) or radius < 0:
        raise ValueError(f"radius is {radius}. It must be a whole number of voxels, 0 or more.")
    if len(seeds) * (2 * int(radius) + 1) ** seeds.shape[1] > MAX_BOX_VOXELS:
        raise ValueError(f"The boxes around the seeds hold over {MAX_BOX_VOXELS:,} voxels. Use a smaller radius.")


def to_seed(scan: Raster, point: Sequence[float], frame: str = "voxels") -> tuple[int, ...]:
    """A seed in array order, from (x, y, z) as ITK counts voxels, or from millimetres in the "LPS" or "RAS" frame."""
    axes, place, typed = len(scan.size), np.array(point, float), ",".join(f"{number:g}" for number in point)
    if len(place) != axes:
        raise _refuse(scan, f"has {axes} axes, but the seed {typed} has {len(place)} numbers.")
    if frame != "voxels":
        if scan.origin is None or scan.spacing is None or scan.direction is None:
            raise _refuse(scan, "does not say where it lies in millimetres. Give the seed in voxels.")
        place[:2] *= -1 if frame == "RAS" else 1
        steps = np.reshape(scan.direction, (axes, axes)) * scan.spacing[::-1]
        place = np.floor(np.linalg.solve(steps, place - scan.origin) + 0.5)
    elif (place != np.round(place)).any():
        raise ValueError(f"The seed {typed} is not whole voxels. For millimetres, add --mm LPS or --mm RAS.")
    if not ((place >= 0) & (place < scan.size[::-1])).all():
        size = size_text(scan.size[::-1])
        voxel = "" if frame == "voxels" else f" mm, at voxel {','.join(f'{index:.0f}' for index in place)},"
        raise _refuse(
            scan, f"is {size} voxels ({'x, y, z'[: 3 * axes - 2]}, from 0), so the seed {typed}{voxel} is outside it."
        )
    return tuple(int(index) for index in place[::-1])
