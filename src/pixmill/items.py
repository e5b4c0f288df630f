"""A dataset's items in the form that the render step reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pixmill import formats
from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.raster import Array, Raster
from pixmill.render import describe, renderable
from pixmill.system import parallel_map
from pixmill.windows import three

_PROBED_FILES = 4096
_CHUNK_VALUES = 1 << 22


def readable(data: Dataset, indices: range | list[int]) -> Iterator[tuple[int, Raster]]:
    """The rasters that can be read. A bad file is reported when its turn as a sample comes, or here if all are bad."""
    failure, found = None, False
    for index in indices:
        try:
            raster = data.raster(index)
        except DataError as error:
            failure = failure or error
            continue
        found = True
        yield index, raster
    if failure and not found:
        raise failure


def corner_pixel(data: Dataset, raster: Raster) -> Array:
    """One pixel, which shows the type and the channels that samples have."""
    return data.pixels(raster, (slice(1),) * len(raster.size))


def batch_channels(data: Dataset, raster: Raster, wanted: int | None) -> int:
    """How many channels a batch has. Photos become RGB if they differ, or if statistics for three are `wanted`."""
    catalog, channels = data.catalog, corner_pixel(data, raster).shape[-1]
    if channels != raster.channels or channels == 3 or channels > 4 or len(raster.size) == 3:
        return int(channels)
    if wanted == 3 and (channels == 1 or (raster.path and formats.photo_shape(raster.path))):
        return 3
    if isinstance(catalog.images, np.ndarray):
        return int(channels)

    def probe(row: int) -> int:
        image = catalog.images[row]
        return (formats.photo_shape(image) or (channels,))[-1] if isinstance(image, str) else int(image.channels)

    # The whole catalog is asked, so that all its splits agree.
    rows = np.linspace(0, len(catalog) - 1, min(len(catalog), _PROBED_FILES)).round().astype(int)
    found = parallel_map(lambda part: {probe(row) for row in part.tolist()}, np.array_split(rows, 32))
    return int(channels) if set().union(*found) == {channels} else 3


def with_channels(values: Array, channels: int, name: str) -> Array:
    """Grey as RGB, or a photo without its alpha, where the batch needs that."""
    found = values.shape[-1]
    if found == channels:
        return values
    if channels != 3:
        raise DataError(
            f"{name} has {found} channels, but the photos sampled from its dataset all have {channels}. "
            "To batch them all as RGB, pass normalize=(mean, std) with three values each.",
            "band-mismatch",
            [name],
        )
    return values[..., :3] if found == 4 else np.repeat(values[..., :1], 3, axis=-1)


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
