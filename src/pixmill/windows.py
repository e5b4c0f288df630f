"""Windows on rasters, many at a time. A window is an output size and an affine map into its source.

Everything has three axes (z, y, x); a 2D image is one slice deep. Pixel centres sit at i + 0.5.
"""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from pixmill.errors import DataError
from pixmill.raster import Array

Size = int | tuple[int, ...]
_IDENTITY = np.eye(3)[None]


def checked_size(size: Any) -> Size:
    """A user's size as an int or a tuple of ints."""
    sides = tuple(size) if isinstance(size, tuple | list | np.ndarray) else (size,)
    if not 1 <= len(sides) <= 3 or not all(isinstance(side, Integral) and int(side) > 0 for side in sides):
        raise ValueError(f"A size is a positive whole number, (height, width) or (depth, height, width), not {size!r}.")
    return int(sides[0]) if len(sides) == 1 else tuple(map(int, sides))


def three(values: tuple[Any, ...] | None) -> tuple[Any, ...]:
    """A size or a spacing with three axes; NaN for no spacing."""
    return (np.nan,) * 3 if values is None else (1,) * (3 - len(values)) + tuple(values)


def per_axis(value: float | tuple[float, ...], ndim: int, owner: object, flat: float = 1) -> Array:
    """One value or one for each axis, as three; `flat` goes to the z of a 2D image."""
    values = value if isinstance(value, tuple) else (value,) * ndim
    if len(values) != ndim:
        raise DataError(f"{owner} has values for {len(values)} axes, but the images have {ndim}. Give 1 or {ndim}.")
    return np.array((flat,) * (3 - ndim) + values)


@dataclass
class Windows:
    """Source position = centre + matrix @ (output position - size / 2). Transforms edit these arrays in place."""

    ndim: int
    image: Array
    """(N, 3): the size of each source."""
    size: Array
    centre: Array
    matrix: Array
    bounds: Array
    """(N, 2, 3): the source box that counts as image. Beyond it lies padding."""
    mm: Array
    """(N, 3): an output pixel's size in millimetres, before any zoom; NaN where the source has no spacing."""
    fixed: bool
    """Whether a sampler has set `size`, which transforms then keep."""

    @classmethod
    def over(cls, image: Array, mm: Array, ndim: int, size: Array | None = None) -> "Windows":
        """Windows at the middle of their sources: of `size` pixels, or the whole source."""
        count = len(image)
        matrix, bounds = _IDENTITY.repeat(count, axis=0), np.zeros((count, 2, 3))
        for axis in range(3):  # NumPy is slow where its inner loop is over three values
            bounds[:, 1, axis] = image[:, axis]
        sizes = image.copy() if size is None else np.broadcast_to(size, (count, 3))
        return cls(ndim, image, sizes, image / 2, matrix, bounds, mm, size is not None)

    def stretch(self, steps: Array) -> None:
        """Make an output pixel `steps` (N, 3) times as long in the source; a negative step flips."""
        self.matrix *= steps[:, None, :]

    def mirror(self, axis: int, signs: Array) -> None:
        """`stretch` along one axis by 1 or -1."""
        for source in range(3):
            self.matrix[:, source, axis] *= signs

    def turn(self, rotation: Array) -> None:
        """Rotate about the centre, in millimetres where pixels have a size."""
        mm = np.where(np.isnan(self.mm), 1.0, self.mm)
        self.matrix = self.matrix @ (rotation * mm[:, None, :] / mm[:, :, None])

    def crop(self, corner: Array, size: Array) -> None:
        """Keep a box of the output. Under a sampler, zoom so that it fills the output."""
        if self.fixed:
            self.stretch(size / self.size)
            return
        self.centre += np.einsum("nsa,na->ns", self.matrix, corner + (size - self.size) / 2)
        self.size = np.broadcast_to(size, self.size.shape).astype(np.int64)

    def resize(self, size: Array) -> None:
        """Resample the whole output, or under a sampler the whole source, to `size`."""
        steps = self.canvas / size
        if not self.fixed:
            # As in Pillow and PyTorch, the filter stops at the edge of what is being resized.
            reach = np.einsum("nsa,na->ns", abs(self.matrix), self.size / 2)
            self.bounds[:, 0] = np.maximum(self.bounds[:, 0], self.centre - reach)
            self.bounds[:, 1] = np.minimum(self.bounds[:, 1], self.centre + reach)
            self.size = np.broadcast_to(size, self.size.shape).astype(np.int64)
        self.stretch(steps)
        self.mm = self.mm * steps

    def open_up(self) -> None:
        """Let a window that turns or zooms out see past an earlier crop."""
        self.bounds[:, 0], self.bounds[:, 1] = 0, self.image

    @property
    def canvas(self) -> Array:
        """What `resize` takes to be the picture."""
        return self.image if self.fixed else self.size

    @property
    def shrink(self) -> Array:
        """(N, 3): source pixels for each output pixel, along each source axis."""
        return np.sqrt(np.einsum("nsa,nsa->ns", self.matrix, self.matrix))  # type: ignore[no-any-return]

    @property
    def reach(self) -> Array:
        """(N, 3): rendering reads no source pixel whose centre is this far from the window's, or further."""
        shrink = np.maximum(self.shrink, 1)
        turned = (np.count_nonzero(abs(self.matrix) > 1e-12, axis=2) > 1).any(axis=1, keepdims=True)
        prefiltered = turned & (shrink > 2 + 1e-9).any(axis=1, keepdims=True)
        support = np.where(prefiltered, 2 * shrink, np.where(turned, 1, shrink))
        return np.einsum("nsa,na->ns", abs(self.matrix), (self.size - 1) / 2) + support  # type: ignore[no-any-return]

    def size_changes(self, first: int, last: int) -> list[int]:
        """The rows in a range whose size differs from that of the row before."""
        if self.one_size:
            return []
        changed = np.diff(self.size[first:last], axis=0).any(axis=1)
        return [first + 1 + int(row) for row in np.flatnonzero(changed)]

    @cached_property
    def one_size(self) -> bool:
        return self.fixed or bool((self.size == self.size[0]).all())

    def affine(self, rows: slice) -> Array:
        """(N, ndim, ndim + 1): source position = affine @ (output position, 1)."""
        offset = self.centre[rows] - np.einsum("nsa,na->ns", self.matrix[rows], self.size[rows] / 2)
        return np.concatenate([self.matrix[rows], offset[..., None]], axis=2)[:, 3 - self.ndim :, 3 - self.ndim :]
