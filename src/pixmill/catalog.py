"""Every item of an opened dataset and how to read it. A dataset's splits all share one catalog."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pixmill import formats
from pixmill.errors import DataError, size_text
from pixmill.formats.options import ReadOptions
from pixmill.labels import IGNORED, Labels
from pixmill.raster import Array, Raster
from pixmill.system import parallel_map


@dataclass(frozen=True, eq=False)
class Catalog:
    """Columns, not an object for each item, so that a million rows cost little. A row is an index into them."""

    images: Sequence[str] | Sequence[Raster] | Array
    """Paths, rasters in memory, or one array of equal images, (N, [D,] H, W, C)."""
    masks: Sequence[str] | Sequence[Array] | None = None
    """Paths or arrays of stored ids, for segmentation and scenes."""
    ids: Array | None = None
    """Stored class ids, for classification. With neither masks nor ids the items are unlabelled."""
    groups: Array | None = None
    """A lesion or patient name for each row."""
    known_labels: Labels | None = None
    """The label table, where it is known without reading masks."""
    options: ReadOptions = field(default_factory=ReadOptions)
    layout: str = "arrays"
    source: str | None = None
    """The path that was opened."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The options that `open` was given with it."""
    problems: tuple[DataError, ...] = ()
    """What the layout found wrong and left out. `open` raises the first; `check` reports them all."""

    def __len__(self) -> int:
        return len(self.images)

    def path(self, row: int) -> str | None:
        """The image's file, where it has one of its own."""
        image = self.images[row]
        return image if isinstance(image, str) else getattr(image, "path", None)

    def mask_path(self, row: int) -> str | None:
        mask = None if self.masks is None else self.masks[row]
        return mask if isinstance(mask, str) else None

    def name(self, row: int) -> str:
        """What a message calls the item."""
        return self.path(row) or f"item {row}" + (f" of {self.source}" if self.source else "")

    def raster(self, row: int, reduce: Callable[[int, int], int] | None = None) -> Raster:
        """The image with all its stored bands. `reduce` is as in `formats.read_raster`."""
        image = self.images[row]
        if isinstance(image, str):
            return formats.read_raster(image, self.options, reduce=reduce)
        return image if isinstance(image, Raster) else Raster(image)

    def stored_mask(self, row: int, like: Raster | None = None) -> Array:
        """The mask's stored ids: on the grid of `like`, and checked against it, where that is given."""
        assert self.masks is not None
        mask = self.masks[row]
        if isinstance(mask, str):
            colours = self.known_labels is not None and self.known_labels.colours
            mask = formats.read_labels(mask, like=like, colours=colours).stored[..., 0]
        if like is not None and mask.shape != like.size:
            name = self.mask_path(row) or "The mask"
            raise DataError(
                f"{name} has size {size_text(mask.shape)}, but {self.name(row)} has size {size_text(like.size)}. "
                "Redraw or resave the mask at its image's size.",
                "size-mismatch",
                [name, self.name(row)],
            )
        return mask

    @cached_property
    def bands(self) -> Array | None:
        """The stored bands that every sample keeps, or None for all of them."""
        good = self.raster(0).good_bands
        return None if good is None or good.all() else np.flatnonzero(good)

    @cached_property
    def labels(self) -> Labels:
        """The label table. Where it is not known, the masks are scanned once."""
        if self.known_labels is not None:
            return self.known_labels
        if self.masks is None:
            return Labels.plain([] if self.ids is None else [str(i) for i in range(int(self.ids.max()) + 1)])
        scans = parallel_map(lambda row: np.unique(self.stored_mask(row)).tolist(), range(len(self)))
        found = sorted({value for scan in scans for value in scan} - {255})
        if self.raster(0).is_cube and len(set(found) - {0}) > 1:
            ids = [value for value in found if value]
            return Labels(tuple(map(str, ids)), {0: IGNORED, 255: IGNORED} | {v: i for i, v in enumerate(ids)})
        return Labels.plain([str(i) for i in range(max(found) + 1)], [255])
