"""A dataset's items in the form that the render step reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pixmill.raster import Array
from pixmill.render import describe, renderable
from pixmill.windows import three

_CHUNK_VALUES = 1 << 22


def blanked(values: Array, keep: Array | None) -> Array:
    return values if keep is None else np.where(keep[..., None], values.astype(np.float32), np.float32(np.nan))


@dataclass(eq=False)
class Item:
    """A decoded image with its mask. A mapped one has `cut` instead of `image`, and is read a box at a time."""

    size: tuple[int, ...]
    mm: tuple[float, ...] | None
    is_bytes: bool
    reduce: int
    image: Array | None
    mask: Array | None
    cut: Callable[[tuple[slice | Array, ...]], Array] | None = None
    holes: bool = False
    """Whether some of it may be no-data."""
    files: list[str] = field(default_factory=list)
    stamp: tuple[int, ...] = ()

    @cached_property
    def record(self) -> bytes:
        """For the render step. That of a mapped item has its geometry, but no pixels."""
        return self._describe(np.empty((0, 0, 0), np.uint8) if self.image is None else self.image)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.image, self.mask) if array is not None)

    def _describe(self, image: Array, corner: tuple[int, ...] = (0, 0, 0)) -> bytes:
        return describe(image, self.mask, three(self.size), three(self.mm), self.is_bytes, self.reduce, corner)

    def part(self, low: list[int], high: list[int]) -> tuple[bytes, Array]:
        """The record of a box of a mapped item, with the pixels that it points to."""
        assert self.cut is not None
        pixels = renderable(self.cut(tuple(map(slice, low, high))[3 - len(self.size) :]))
        return self._describe(pixels, tuple(low)), pixels

    def has_data(self, flat: Array) -> Array:
        """Which of some pixels, given by flat index, hold a value in any band."""
        found = np.ones(len(flat), bool)
        step = _CHUNK_VALUES // 256
        for at in range(0, len(flat) if self.holes else 0, step):
            where = np.unravel_index(flat[at : at + step], self.size)
            values = self.cut(where) if self.cut else np.asarray(self.image)[where]
            found[at : at + step] = ~np.isnan(values).all(axis=-1)
        return found

    @cached_property
    def _tally(self) -> tuple[int, Array, Array]:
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
