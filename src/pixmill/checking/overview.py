"""What the data holds, as opposed to what is wrong with it."""

from dataclasses import dataclass, field

import numpy as np

from pixmill.checking import kernels
from pixmill.checking.images import commonest
from pixmill.checking.scan import Scan
from pixmill.checking.targets import Targets


@dataclass(frozen=True)
class Band:
    """A stored band over all images of the commonest kind, without no-data. A band with no values has None."""

    index: int
    wavelength: float | None
    used: bool
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None


@dataclass(frozen=True)
class ClassCount:
    name: str
    total: int
    splits: dict[str, int]


@dataclass(frozen=True)
class Overview:
    layout: str | None = None
    items: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    """The items in each split."""
    has_groups: bool = False
    """Whether items have lesion or patient ids. Without them, group leakage is unknown."""
    unit: str = "items"
    """What classes are counted in: items or pixels."""
    classes: list[ClassCount] = field(default_factory=list)
    smallest: list[int] = field(default_factory=list)
    largest: list[int] = field(default_factory=list)
    dtype: str | None = None
    bands: list[Band] = field(default_factory=list)
    measured: int = 0
    """How many images `bands` describes."""

    @classmethod
    def of(cls, scan: Scan, targets: Targets) -> "Overview":
        data = scan.data
        splits = {name: len(part) for name, part in data.splits.items()}
        classes = [
            ClassCount(name, int(targets.total[i]), {split: int(own[i]) for split, own in targets.by_split.items()})
            for i, name in enumerate(targets.names)
        ]
        unit = "pixels" if data.has_masks else "items"
        known = (data.catalog.layout, len(data), splits, data.catalog.groups is not None, unit, classes)
        if not scan.kinds:
            return cls(*known)
        sizes, number = scan.images["size"][scan.images["kind"] >= 0], commonest(scan)
        areas = sizes.clip(min=1).prod(axis=1, dtype=np.int64)
        smallest, largest = ([side for side in sizes[i].tolist() if side] for i in (areas.argmin(), areas.argmax()))
        dtype, measured = scan.kinds[number].example.stored.dtype.name, int((scan.images["kind"] == number).sum())
        return cls(*known, smallest, largest, dtype, _bands(scan, number), measured)


def _bands(scan: Scan, number: int) -> list[Band]:
    kind, bands = scan.kinds[number], []
    for index, column in enumerate(kind.moments.T.tolist()):
        wavelength = None if kind.example.wavelengths is None else float(kind.example.wavelengths[index])
        values: tuple[float, ...] = ()
        if count := column[kernels.COUNT]:
            mean = column[kernels.SUM] / count
            deviation = max(column[kernels.SQUARES] / count - mean**2, 0) ** 0.5
            values = (column[kernels.LOW], column[kernels.HIGH], mean, deviation)
        bands.append(Band(index, wavelength, bool(kind.used[index]), *values))
    return bands
