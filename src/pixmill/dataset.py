"""A dataset: some rows of a catalog, and how they relate to the other splits."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pixmill.catalog import Catalog
from pixmill.labels import Labels
from pixmill.raster import Array, Raster, missing
from pixmill.system import parallel_map


@dataclass(frozen=True, eq=False)
class Sample:
    path: Path | None
    image: Array
    """As read, less bad bands; channels last."""
    target: Array | int
    """A mask or a class, in train ids; -1 where there is no label."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images with their targets. Make one with `pm.open` or `Dataset.from_arrays`."""

    catalog: Catalog
    rows: Array
    """The catalog's rows that are this dataset's items, in order."""
    splits: Mapping[str, "Dataset"] = field(default_factory=dict)
    name: str | None = None
    """This split's name among its siblings."""
    siblings: Mapping[str, "Dataset"] = field(default_factory=dict)
    """The splits that this one was made with, itself among them."""
    regions: Mapping[int, Array] | None = None
    """For a part of a split scene: by row, the pixels whose labels are this part's (bool)."""
    patch: int | None = None
    """For a part of a split scene: the largest patch that its gap keeps clear of the other parts' patches."""
    leaky: bool = False
    """Whether the split that made this part lets information through, so that scores on it flatter."""

    @classmethod
    def from_arrays(
        cls, images: Sequence[Array | Raster] | Array, targets: Any = None, classes: Sequence[str] | None = None
    ) -> "Dataset":
        """A dataset in memory. Images are (H, W), (H, W, C) or (D, H, W, C); targets are masks or class ids."""
        masks = (
            [np.asarray(t) for t in targets] if targets is not None and len(targets) and np.ndim(targets[0]) else None
        )
        ids = np.asarray(targets) if targets is not None and masks is None else None
        rasters = []
        for i, image in enumerate(images):
            if not isinstance(image, Raster):
                grey = image.ndim == (2 if masks is None else masks[i].ndim)
                image = Raster(image[..., None] if grey else image)
            rasters.append(image)
        labels = None if classes is None else Labels.plain(classes, [255])
        return cls(Catalog(rasters, masks, ids, known_labels=labels), np.arange(len(rasters)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Sample:
        index = operator.index(index)
        raster = self.raster(index)
        path = self.catalog.path(int(self.rows[index]))
        target = self.mask(index, raster) if self.has_masks else int(self.ids[index])
        return Sample(None if path is None else Path(path), self.pixels(raster), target)

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        splits = "".join(f", {name} {len(part)}" for name, part in self.splits.items())
        return f"<Dataset {self.name or self.catalog.layout}: {len(self)} items{splits}>"

    @property
    def labels(self) -> Labels:
        return self.catalog.labels

    @property
    def classes(self) -> list[str]:
        """Names by train id."""
        return list(self.labels.names)

    @property
    def ignore_index(self) -> int:
        return self.labels.ignore_index

    @property
    def has_masks(self) -> bool:
        return self.catalog.masks is not None

    @cached_property
    def ids(self) -> Array:
        """Each item's class as a train id; -1 where items have no class."""
        if self.catalog.ids is None:
            return np.full(len(self), -1, np.int64)
        return self.labels.encode(self.catalog.ids[self.rows], self.catalog.source or "targets").astype(np.int64)

    @property
    def groups(self) -> Array | None:
        """Each item's lesion or patient, where the data says."""
        return None if self.catalog.groups is None else self.catalog.groups[self.rows]

    @property
    def training(self) -> "Dataset | None":
        """The split that statistics may come from."""
        return self.splits.get("train", self.siblings.get("train"))

    def raster(self, index: int) -> Raster:
        """An item's image with its metadata and all its stored bands."""
        return self.catalog.raster(int(self.rows[index]))

    def pixels(self, raster: Raster, box: Any = ()) -> Array:
        """`raster.stored[box]` as a sample shows it: native byte order, kept bands only. `box` indexes space only."""
        pixels = raster.stored[box]
        if (bands := self.catalog.bands) is not None:
            pixels = pixels[..., bands]
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)

    def values(self, raster: Raster, box: Any = ()) -> Array:
        """`pixels`, but as float32 with NaN in place of no-data where there is any."""
        pixels = self.pixels(raster, box)
        gone = missing(pixels, raster.nodata)
        return pixels if gone is None else np.where(gone, np.float32(np.nan), pixels.astype(np.float32))

    def mask(self, index: int, raster: Raster | None = None) -> Array:
        """An item's mask in train ids. Given the item's raster, it is put on that grid and checked against it."""
        row = int(self.rows[index])
        name = self.catalog.mask_path(row) or f"The mask of {self.catalog.name(row)}"
        mask = self.labels.encode(self.catalog.stored_mask(row, raster), name)
        if self.regions is not None:
            mask[~self.regions[row]] = self.ignore_index
        return mask

    def footprint(self, index: int) -> Array | None:
        """For a part of a scene split with a gap: the pixels that its patches cover. Otherwise None."""
        if self.regions is None or self.patch is None:
            return None
        from scipy.ndimage import maximum_filter

        return np.asarray(maximum_filter(self.regions[int(self.rows[index])], self.patch, mode="constant"))

    @cached_property
    def mask_counts(self) -> Array:
        """Pixels of each class in each item's mask: (items, classes). This reads every mask once."""
        classes, ignore = len(self.classes), self.ignore_index

        def count(index: int) -> Array:
            mask = self.mask(index)
            return np.bincount(mask[mask != ignore], minlength=classes)

        return np.array(list(parallel_map(count, range(len(self))))).reshape(len(self), classes)

    def class_counts(self) -> Array:
        """Items of each class, or pixels of each class where targets are masks."""
        if self.has_masks:
            return np.asarray(self.mask_counts.sum(axis=0))
        return np.bincount(self.ids[self.ids >= 0], minlength=len(self.classes))

    def subset(self, indices: Sequence[int] | Array) -> "Dataset":
        """Some of the items. The result belongs to no family of splits, so it borrows no statistics."""
        return replace(self, rows=self.rows[indices], splits={}, name=None, siblings={})

    def with_splits(self, parts: Mapping[str, "Dataset"]) -> "Dataset":
        """This dataset with `parts` as its splits, each of which then knows the others."""
        family: dict[str, Dataset] = {}
        family.update({name: replace(part, name=name, splits={}, siblings=family) for name, part in parts.items()})
        return replace(self, splits=family)
