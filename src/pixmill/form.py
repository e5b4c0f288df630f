"""The channels and bit depth that all of a dataset's samples share, where its photos differ in them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pixmill import formats
from pixmill.catalog import Catalog
from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.raster import Array, Raster
from pixmill.system import parallel_map

_PROBED_HEADERS, _PROBE_TASKS = 4096, 32
_DEPTHS = {np.dtype(np.uint8): 8, np.dtype(np.uint16): 16}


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


def _corner(data: Dataset, raster: Raster) -> Array:
    """One pixel, which shows the type and the channels that an item's samples have."""
    return data.pixels(raster, (slice(1),) * len(raster.size))


@dataclass(frozen=True)
class Form:
    channels: int
    bits: int | None
    """For photos: the depth, 8 or 16, of the catalog's first, to which the others are brought."""

    @classmethod
    def of(cls, data: Dataset, raster: Raster, wanted: int | None) -> "Form":
        """Photos become RGB if they differ, or if statistics for three channels are `wanted`."""
        catalog, channels = data.catalog, int(_corner(data, raster).shape[-1])
        if channels != raster.channels or channels > 4 or len(raster.size) == 3:
            return cls(channels, None)
        # The whole catalog is asked, so that all its splits agree.
        bits = _DEPTHS.get((catalog.first or raster).array.dtype)
        if channels == 3 or (wanted == 3 and (channels == 1 or (raster.path and formats.photo_shape(raster.path)))):
            return cls(3, bits)
        return cls(channels if _channels_in(catalog) <= {channels} else 3, bits)

    def conversion(self, data: Dataset, raster: Raster, name: str) -> tuple[Callable[[Array], Array], bool]:
        """What brings an item's `values` to this form, and whether they then run from 0 to 255."""
        pixel = _corner(data, raster)
        found, bits = pixel.shape[-1], _DEPTHS.get(pixel.dtype)
        if found != self.channels != 3:
            raise DataError(
                f"{name} has {found} channels, but the photos sampled from its dataset all have {self.channels}. "
                "To batch them all as RGB, pass normalize=(mean, std) with three values each.",
                "band-mismatch",
                [name],
            )
        rescale = bits and self.bits and bits != self.bits

        def convert(values: Array) -> Array:
            if found != self.channels:  # alpha goes, and grey is repeated
                values = values[..., :3] if found == 4 else np.repeat(values[..., :1], 3, axis=-1)
            return values * np.float32(257 if bits == 8 else 1 / 257) if rescale else values

        return convert, (self.bits if rescale else bits) == 8


def _channels_in(catalog: Catalog) -> set[int]:
    """The channel counts of a spread of the items: from photos' headers, and from reading a few other files."""
    if isinstance(catalog.images, np.ndarray):
        return set()

    def probe(rows: Array) -> set[int]:
        found = set()
        for row in rows.tolist():
            image = catalog.images[row]
            with suppress(DataError):
                if isinstance(image, str) and (shape := formats.photo_shape(image)):
                    found.add(shape[-1])
                elif not (found and isinstance(image, str)):
                    found.add(catalog.read(row).channels)
        return found

    rows = np.linspace(0, len(catalog) - 1, min(len(catalog), _PROBED_HEADERS)).round().astype(int)
    return set().union(*parallel_map(probe, np.array_split(rows, _PROBE_TASKS)))
