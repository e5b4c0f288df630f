"""A dataset: some rows of a catalog, and how they relate to the other splits."""

import hashlib
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pixmill import columns, features
from pixmill.catalog import Catalog
from pixmill.labels import Labels, count_ids
from pixmill.legend import Rules
from pixmill.projection import Projection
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
    """Images with their targets. Make one with `pm.open`, `Dataset.from_arrays` or `Dataset.from_files`."""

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
        cls,
        images: Sequence[Array | Raster] | Array,
        targets: Any = None,
        classes: Sequence[str] | Mapping[Any, Any] | None = None,
        *,
        ignore: Sequence[Any] | None = None,
        groups: Sequence[Any] | None = None,
        splits: Sequence[str | None] | None = None,
    ) -> "Dataset":
        """A dataset in memory. Images are (H, W), (H, W, C) or (D, H, W, C); targets are masks, class ids or names.

        `classes` and `ignore` are as in `pm.open`. `groups` and `splits` give each item's patient and split by name.
        """
        return cls._assemble(columns.from_arrays(images, targets), Rules(classes, ignore), groups, splits)

    @classmethod
    def from_files(
        cls,
        images: Iterable[str | os.PathLike[str]],
        targets: Iterable[Any] | None = None,
        classes: Sequence[str] | Mapping[Any, Any] | None = None,
        *,
        ignore: Sequence[Any] | None = None,
        groups: Sequence[Any] | None = None,
        splits: Sequence[str | None] | None = None,
    ) -> "Dataset":
        """As `from_arrays`, for paths of images and of masks. No file is read until it is needed."""
        found = columns.from_files(images, targets) | {"layout": "files"}
        return cls._assemble(found, Rules(classes, ignore), groups, splits)

    @classmethod
    def _assemble(cls, found: dict[str, Any], rules: Rules, groups: Any, splits: Any) -> "Dataset":
        columns.same_length(len(found["images"]), groups=groups, splits=splits)
        groups = None if groups is None else columns.group_column(groups)
        return cls.of(Catalog(**found, groups=groups, rules=rules), columns.split_rows(splits)).without_ignored()

    @classmethod
    def of(cls, catalog: Catalog, splits: Mapping[str, Array]) -> "Dataset":
        """A whole catalog with the rows of its splits."""
        return cls(catalog, np.arange(len(catalog))).with_splits({n: cls(catalog, rows) for n, rows in splits.items()})

    def without_ignored(self) -> "Dataset":
        """This dataset and its splits, less the items whose class is ignored."""
        if self.catalog.ids is None or (self.catalog.rules == Rules() and self.catalog.known_labels is None):
            return self
        parts = {name: part.without_ignored() for name, part in self.splits.items()}
        kept = replace(self, rows=self.rows[self.ids >= 0])
        return kept.with_splits({name: part for name, part in parts.items() if len(part)})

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
        ids = self.labels.encode(self.catalog.ids[self.rows], self.catalog.source or "targets").astype(np.int64)
        return np.where(ids == self.ignore_index, -1, ids)

    @property
    def groups(self) -> Array | None:
        """Each item's lesion or patient, where the data says."""
        return None if self.catalog.groups is None else self.catalog.groups[self.rows]

    @property
    def training(self) -> "Dataset | None":
        """The split that statistics may come from: "train", or else one named like "Training set"."""
        from pixmill.layouts.names import split_in

        family = {**self.siblings, **self.splits}
        return family.get("train", next((part for name, part in family.items() if split_in(name) == "train"), None))

    def item_name(self, index: int) -> str:
        """What a message calls an item: its file, or else its number."""
        return self.catalog.name(int(self.rows[index]))

    def raster(self, index: int) -> Raster:
        """An item's image with its metadata and all its stored bands."""
        return self.catalog.raster(int(self.rows[index]))

    @cached_property
    def recipe(self) -> str:
        """A digest of everything, other than the source files, that decides what `values` and `mask` give."""
        catalog, projection = self.catalog, self.catalog.projection
        labels = (sorted(self.labels.table.items()), self.labels.colours, self.ignore_index) if self.has_masks else None
        parts = [*vars(catalog.options).values(), catalog.labels_key, catalog.bands]
        parts += [] if projection is None else [projection.mean, projection.components]
        digest = hashlib.blake2b(repr([labels, *(np.asarray(part).tolist() for part in parts)]).encode(), digest_size=8)
        for row in sorted(self.regions or ()):
            digest.update(f"{row}:".encode() + np.packbits((self.regions or {})[row]).tobytes())
        return digest.hexdigest()

    def _kept(self, raster: Raster, box: Any) -> Array:
        pixels = raster.stored[box]
        if (bands := self.catalog.bands) is not None:
            pixels = pixels[..., bands]
        return np.asarray(pixels, pixels.dtype.newbyteorder("="))

    def pixels(self, raster: Raster, box: Any = ()) -> Array:
        """`raster.stored[box]` as a sample shows it: native byte order, kept bands only. `box` indexes space only."""
        return self._kept(raster, box) if self.catalog.projection is None else self.values(raster, box)

    def values(self, raster: Raster, box: Any = ()) -> Array:
        """`pixels`, but as float32 with NaN in place of no-data where there is any."""
        values = self._kept(raster, box)
        gone = missing(values, raster.nodata)
        if (good := raster.good_bands) is not None:  # bands that are bad here, but are kept for other scenes
            good = good if self.catalog.bands is None else good[self.catalog.bands]
            if not good.all():
                gone = ~good if gone is None else gone | ~good
        if gone is not None:
            values = np.where(gone, np.float32(np.nan), values.astype(np.float32, copy=False))
        return values if self.catalog.projection is None else self.catalog.projection.apply(values)

    def mask(self, index: int, raster: Raster | None = None) -> Array:
        """An item's mask in train ids. Given the item's raster, it is checked against it."""
        row = int(self.rows[index])
        stored = self.catalog.stored_mask(row, raster)
        if raster is None and stored.ndim == 3 and self.catalog.mask_path(row):  # its axes may be flipped or exchanged
            stored = self.catalog.stored_mask(row, self.raster(index))
        mask = self.labels.encode(stored, self.catalog.mask_name(row))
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
        table = np.zeros((len(self), len(self.classes)), np.int64)

        def count(index: int) -> tuple[Array, Array]:
            if self.regions is not None:
                return count_ids(self.mask(index))
            scan = self.catalog.scan(row := int(self.rows[index]))
            return self.labels.encode(scan.ids, self.catalog.mask_name(row)), scan.counts

        for line, (ids, counts) in zip(table, parallel_map(count, range(len(self))), strict=True):
            np.add.at(line, ids[ids != self.ignore_index], counts[ids != self.ignore_index])
        return table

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

    def with_catalog(self, catalog: Catalog) -> "Dataset":
        """The same rows, splits and siblings, read through another catalog of the same items."""
        family = self.splits or self.siblings
        whole = replace(self, catalog=catalog).with_splits({n: replace(p, catalog=catalog) for n, p in family.items()})
        return whole if self.splits else replace(whole, splits={}, siblings=whole.splits)

    def to_arrays(self) -> tuple[Array, Array]:
        """`(X, y)` for scikit-learn: a row for each labelled pixel where targets are masks, else for each image."""
        return features.arrays(self)

    def pca(self, components: int | Projection) -> "Dataset":
        """This dataset and its splits with principal components for bands, fitted on the training split alone.

        For other data, pass the `catalog.projection` of the dataset that a model was trained on.
        """
        if not isinstance(components, Projection):
            if self.training is None:
                raise ValueError("PCA is fitted on the training split, but this data has none. Use pm.split first.")
            bands = self.training.with_catalog(self.catalog.projected(None))
            components = Projection.fit(features.sampled_spectra(bands), operator.index(components))
        return self.with_catalog(self.catalog.projected(components))
