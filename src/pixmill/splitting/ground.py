"""The geometry of a scene's labels: which pixels are samples, which lie near each other, and which form a field."""

from numbers import Integral

import numpy as np
from scipy import ndimage

from pixmill.dataset import Dataset
from pixmill.layouts.saved import LARGEST_PATCH
from pixmill.raster import Array, missing

PATCH = 11


def check_patch(patch: int | None) -> None:
    if patch is not None and not (isinstance(patch, Integral) and 1 <= patch <= LARGEST_PATCH):
        raise ValueError(f"The patch is a side in pixels, a whole number from 1 to {LARGEST_PATCH:,}. Got {patch!r}.")


def centres(data: Dataset, index: int) -> Array:
    """An item's classes as int32, with -1 at each pixel that is no sample: unlabelled, or without data in any band."""
    raster = data.raster(index)
    mask = data.mask(index, raster)
    labels = np.where(mask == data.ignore_index, np.int32(-1), mask.astype(np.int32))
    if raster.nodata is None and raster.stored.dtype.kind != "f":
        return labels
    # Band by band, so that a large cube with data everywhere is asked for one band only.
    suspects = np.nonzero(labels >= 0)
    for band in range(raster.channels) if data.catalog.bands is None else data.catalog.bands:
        if (gone := missing(raster.stored[..., band][suspects], raster.nodata)) is None:
            return labels
        suspects = tuple(axis[gone] for axis in suspects)
    labels[suspects] = -1
    return labels


def near(pixels: Array, patch: int) -> Array:
    """The pixels whose patch shares a pixel with the patch of one of `pixels`."""
    size = [min(2 * patch - 1, 2 * side + 1) for side in pixels.shape]
    return np.asarray(ndimage.maximum_filter(pixels, size, mode="constant"))


def fields(labels: Array) -> Array:
    """A number from 1 for each field (pixels of one class that touch, at a corner too); 0 where there is no label."""
    numbers, count = np.zeros(labels.shape, np.int32), 0
    for label, box in enumerate(ndimage.find_objects(labels + 1)):
        if box is not None:
            found, more = ndimage.label(labels[box] == label, np.ones((3,) * labels.ndim))
            numbers[box] += np.where(found > 0, found + count, 0)
            count += more
    return numbers
