"""The result of growing."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from pixmill.raster import Array

LARGEST_ORGAN = 9000  # millilitres: both lungs of a tall adult, fully inflated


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

    def __str__(self) -> str:
        volume = "" if self.millilitres is None else f", {self.millilitres:,.{3 if self.millilitres < 1 else 1}f} mL"
        low, high = (f"{bound:g}" if isinstance(bound, float) else bound for bound in self.bounds)
        return (
            f"Region: {self.voxels:,} voxels{volume}\n"
            f"Range: {low} to {high} (mean {self.mean:.6g}, deviation {math.sqrt(self.variance):.4g})\n"
            f"Voxels after each flood: {' > '.join(f'{count:,}' for count in self.counts)}"
        )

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
        turned = [np.moveaxis(self.mask, axis, 0) for axis, side in enumerate(self.mask.shape) if side > 1]
        sides = sum(bool(mask[end].any()) for mask in turned for end in (0, -1))
        if self.voxels > self.mask.size / 2:
            return f"it fills {self.voxels / self.mask.size:.0%} of the image"
        if sides >= 4:
            return f"it reaches {sides} sides of the image"
        if (self.millilitres or 0) > LARGEST_ORGAN:
            return f"its {self.millilitres:,.0f} mL are more than any organ holds"
        for iteration, (before, count) in enumerate(pairwise(self.counts), 1):
            if 1000 < count < 1.1 * before and self.voxels > 2 * count:
                return f"it settled at {count:,} voxels in iteration {iteration}, then grew to {self.voxels:,}"
        return None
