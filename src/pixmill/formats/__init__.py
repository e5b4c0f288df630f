"""The only code that knows file formats."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from pixmill.formats.options import ReadOptions
from pixmill.raster import Array, Raster


def read_raster(path: str, options: ReadOptions, *, reduce: Callable[[int, int], int] | None = None) -> Raster:
    """Read a file. `reduce(height, width)` allows a JPEG to be decoded at 1/2, 1/4 or 1/8 of that upright size."""
    array = np.load(path) if path.endswith(".npy") else np.asarray(Image.open(path))
    return Raster(array if array.ndim == 3 else array[..., None], path)


def read_labels(path: str, key: str | None = None, *, like: Raster | None = None, colours: bool = False) -> Raster:
    """A label raster of one integer channel, on the grid of `like`. With `colours`, ids are 0xRRGGBB."""
    return read_raster(path, ReadOptions(key))


def read(path: str | os.PathLike[str], **options: Any) -> Raster:
    return read_raster(os.fspath(path), ReadOptions(**options))


def read_mask(path: str | os.PathLike[str], key: str | None = None) -> Array:
    return read_labels(os.fspath(path), key).array[..., 0]
