"""What a user can say about how to read a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class ReadOptions:
    key: str | None = None
    """The variable in a .mat or .npz file."""
    axes: str | None = None
    """The stored order, such as "CHW"."""
    series: str | int | None = None
    """A DICOM SeriesInstanceUID or SeriesNumber."""
    bands: Sequence[int] | None = None
    """Bands to keep, by stored index."""
    wavelength_range: tuple[float, float] | None = None
    """Bands to keep, by wavelength in nanometres; both ends count."""
    wavelengths: Sequence[float] | None = None
    """Nanometres for each stored band, where the file has none."""
    exif: bool = True
    """Whether a photo is turned upright."""


class Request(NamedTuple):
    """What a format's reader is asked for."""

    options: ReadOptions
    labels: bool = False
    """Whether the file is read as a label raster."""
    colours: bool = False
    """Whether a palette mask gives its colours rather than its indices."""
    grid: tuple[int, ...] | None = None
    """The size of the other raster of a pair, which can settle axes and variables."""
