"""A raster: pixels, channels last, with what the file says about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Raster:
    """A photo (H, W, C), a cube (H, W, bands) or a volume (D, H, W, C)."""

    stored: Array = field(repr=False)
    """Channels last, but with any strides and byte order: slicing a memory-mapped cube reads only the slice."""
    path: str | None = None
    wavelengths: Array | None = field(default=None, repr=False)
    """Nanometres, one for each band."""
    nodata: float | None = None
    good_bands: Array | None = field(default=None, repr=False)
    spacing: tuple[float, ...] | None = None
    """Millimetres, in array order."""
    origin: tuple[float, ...] | None = None
    """The first voxel's centre in ITK's frame: (x, y, z) millimetres, LPS."""
    direction: tuple[float, ...] | None = None
    """ITK's row-major direction matrix, whose columns belong to the x, y and z index axes."""
    class_names: Mapping[int, str] | None = None
    """Names by stored id, where the file is a label raster that carries them."""
    full_size: tuple[int, ...] | None = None
    """Where a JPEG was decoded at 1/2, 1/4 or 1/8: the upright size that it has in the file."""
    mapped: bool = False
    """Whether `stored` is a view of the file rather than a copy in memory."""
    palette: bytes | None = field(default=None, repr=False)
    """Where a mask was read as palette indices: red, green and blue for each."""

    @cached_property
    def array(self) -> Array:
        """The pixels in native byte order."""
        return self.stored.astype(self.stored.dtype.newbyteorder("="), copy=False)

    @property
    def size(self) -> tuple[int, ...]:
        """(H, W) or (D, H, W)."""
        return self.stored.shape[:-1]

    @property
    def channels(self) -> int:
        return int(self.stored.shape[-1])

    @property
    def is_cube(self) -> bool:
        """Whether this is a spectral image: 2D, with more bands than a photo can have."""
        return len(self.size) == 2 and self.channels > 4


def missing(pixels: Array, nodata: float | None) -> Array | None:
    """Where values are no-data, NaN or infinite; None where none is."""
    gone = ~np.isfinite(pixels) if pixels.dtype.kind == "f" else None
    if nodata is not None:
        marked = pixels == nodata
        gone = marked if gone is None else gone | marked
    return gone if gone is not None and gone.any() else None
