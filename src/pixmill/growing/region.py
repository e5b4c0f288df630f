"""The result of growing."""

import math
from dataclasses import dataclass, field

from pixmill.raster import Array


@dataclass(frozen=True, eq=False)
class Region:
    """A grown region, and the statistics that set its bounds."""

    mask: Array = field(repr=False)
    """Boolean, with the volume's shape."""
    mean: float
    """As in ITK, `mean` and `variance` are the last ones computed: those of the region before the last flood."""
    variance: float
    bounds: tuple[float, float]
    """The lowest and highest value that the last flood accepted."""
    counts: tuple[int, ...]
    """The region's voxels after the first flood, then after each iteration."""
    spacing: tuple[float, ...] | None = None

    @property
    def voxels(self) -> int:
        return self.counts[-1]

    @property
    def millilitres(self) -> float | None:
        """None for a 2D image, or a volume without spacing."""
        if self.spacing is None or self.mask.ndim != 3:
            return None
        return self.voxels * math.prod(self.spacing) / 1000

    @property
    def leak(self) -> str | None:
        """Why the region has probably leaked out of the structure that was clicked, or None."""
        return None
