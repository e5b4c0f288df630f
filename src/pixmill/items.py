"""A dataset's items in the form that the render step reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pixmill.dataset import Dataset
from pixmill.raster import Array, Raster, missing
from pixmill.render import describe, renderable
from pixmill.windows import three

_CHUNK_PIXELS = 1 << 14


def blanked(values: Array, keep: Array | None) -> Array:
    return values if keep is None else np.where(keep[..., None], values.astype(np.float32), np.float32(np.nan))


@dataclass(frozen=True, eq=False)
class Mapped:
    """An image that stays in its file, and is read a part at a time."""

    data: Dataset
    raster: Raster
    convert: Callable[[Array], Array]
    footprint: Array | None

    def __getitem__(self, box: Any) -> Array:
        values = self.convert(self.data.values(self.raster, box))
        return blanked(values, None if self.footprint is None else self.footprint[box])

    def doubtful(self, where: tuple[Array, ...]) -> Array:
        """Which pixels may have no data. One band clears nearly all of them, and spares reading the others."""
        bands = self.data.catalog.bands
        gone = missing(self.raster.stored[(*where, 0 if bands is None else bands[0])], self.raster.nodata)
        doubtful = np.zeros(len(where[0]), bool) if gone is None else gone
        return doubtful if self.footprint is None else doubtful | ~self.footprint[where]


@dataclass(eq=False)
class Item:
    """A decoded image with its mask. A large uncompressed one has `mapped` in place of `image`."""

    size: tuple[int, ...]
    mm: tuple[float, ...] | None
    is_bytes: bool
    reduce: int
    image: Array | None
    mask: Array | None
    mapped: Mapped | None = None
    holes: bool = False
    """Whether some of it may be no-data."""
    files: list[str] = field(default_factory=list)
    stamp: tuple[int, ...] = ()
    record: bytes = field(init=False)
    """For the render step. That of a mapped item has its geometry, but no pixels."""
    _counted: tuple[int, Array, Array] | None = None  # before Python 3.12, cached_property would lock all items as one

    def __post_init__(self) -> None:
        self.record = self._describe(np.empty((0, 0, 0), np.uint8) if self.image is None else self.image)

    @property
    def nbytes(self) -> int:
        return (0 if self.image is None else self.image.nbytes) + (0 if self.mask is None else self.mask.nbytes)

    def _describe(self, image: Array, corner: tuple[int, ...] = (0, 0, 0)) -> bytes:
        return describe(image, self.mask, three(self.size), three(self.mm), self.is_bytes, self.reduce, corner)

    def part(self, low: list[int], high: list[int]) -> tuple[bytes, Array]:
        """The record of a box of a mapped item, with the pixels that it points to."""
        assert self.mapped is not None
        pixels = renderable(self.mapped[tuple(map(slice, low, high))[3 - len(self.size) :]])
        return self._describe(pixels, tuple(low)), pixels

    def has_data(self, flat: Array) -> Array:
        """Which of some pixels, given by flat index, hold a value in any band."""
        found, image = np.ones(len(flat), bool), self.mapped or np.asarray(self.image)
        for at in range(0, len(flat) if self.holes else 0, _CHUNK_PIXELS):
            where = np.unravel_index(flat[at : at + _CHUNK_PIXELS], self.size)
            rows = np.flatnonzero(image.doubtful(where) if isinstance(image, Mapped) else np.isnan(image[(*where, 0)]))
            if len(rows):
                found[at + rows] = ~np.isnan(image[tuple(along[rows] for along in where)]).all(axis=-1)
        return found

    @property
    def _tally(self) -> tuple[int, Array, Array]:
        self._counted = self._counted or self._count()
        return self._counted

    def _count(self) -> tuple[int, Array, Array]:
        """The mask's labels, and running counts of each through chunks of it: small, and quick to search."""
        assert self.mask is not None
        flat = self.mask.reshape(-1)
        step = max(1 << 14, len(flat) // 1024)
        low = min(int(flat.min()), 0)
        span = int(flat.max()) - low + 1
        chunks = (flat[at : at + step] - low for at in range(0, len(flat), step))
        counts = np.array([np.bincount(chunk, minlength=span) for chunk in chunks])
        present = np.flatnonzero(counts.any(axis=0))
        return step, present + low, counts[:, present].cumsum(axis=0)

    @property
    def label_counts(self) -> tuple[Array, Array]:
        """The labels in the mask, the ignore label among them, and the pixels of each."""
        return self._tally[1], self._tally[2][-1]

    def find(self, which: int, nth: int) -> int:
        """The flat index of the nth pixel of the `which`th label in `label_counts`."""
        assert self.mask is not None
        step, labels, running = self._tally
        chunk = int(np.searchsorted(running[:, which], nth, side="right"))
        hits = np.flatnonzero(self.mask.reshape(-1)[chunk * step : (chunk + 1) * step] == int(labels[which]))
        return chunk * step + int(hits[nth - running[chunk, which]])
