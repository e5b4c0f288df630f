"""Parts of scenes: the same items, each with its own region of the labels."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from pixmill import formats
from pixmill.dataset import Dataset
from pixmill.errors import DataError, size_text
from pixmill.raster import Array
from pixmill.splitting import ground
from pixmill.splitting.anneal import NOBODY
from pixmill.splitting.space import divide
from pixmill.splitting.stratify import stratify

SplitMap = Array | str | os.PathLike[str] | None


class Canvas:
    """The label maps of a dataset's scenes, one above another and a gap apart, so that one search serves them all."""

    def __init__(self, data: Dataset, patch: int | None) -> None:
        if not data.has_masks:
            raise ValueError("Only images with label rasters can be split in space. Leave `method` out.")
        if patch is not None and data.patch is not None and patch > data.patch:
            raise ValueError(
                f"This part is clear of its siblings only for patches up to {data.patch}, not {patch}. "
                f"Split the whole scene again with patch={patch}."
            )
        self.data = data
        self.patch = int(patch or data.patch or ground.PATCH)
        self.gap = self.patch | 1  # reflected at the border, an even patch reaches as far as the next odd one
        maps = [ground.centres(data, index) for index in range(len(data))]
        if any(labels.ndim != 2 for labels in maps):
            raise ValueError(
                f"Volumes are split whole, never in space, and this data has {len(data)}. "
                "Open at least as many volumes as there are parts, and leave `method` out."
            )
        tops = np.cumsum([0] + [len(labels) + self.gap for labels in maps])
        self.boxes = [np.s_[top : top + len(m), : m.shape[1]] for top, m in zip(tops, maps, strict=False)]
        self.labels = np.full((tops[-1] - self.gap, max(m.shape[1] for m in maps)), -1, np.int32)
        for box, labels in zip(self.boxes, maps, strict=True):
            self.labels[box] = labels
        if self.labels.max() < 0:
            name = data.catalog.mask_path(int(data.rows[0])) or data.item_name(0)
            raise DataError(f"{name} has no labelled pixel to split. Check labels= and ignore=.", "empty-mask", [name])

    def part(self, region: Array, leaky: bool = False) -> Dataset:
        """The part whose samples are `region`. A leaky part keeps only the gap that its dataset had already."""
        pieces = zip(self.data.rows.tolist(), self.boxes, strict=True)
        regions = {row: region[box].copy() for row, box in pieces if region[box].any()}
        return replace(
            self.data,
            rows=np.array(list(regions), np.int64),
            regions=regions,
            patch=self.data.patch if leaky else self.patch,
            leaky=leaky or self.data.leaky,
        )

    def assign(self, shares: Array, train: int, seed: int, method: str) -> Array:
        """Each pixel's part, or NOBODY."""
        if method == "random":
            owner = np.full(self.labels.shape, NOBODY)
            classes = self.labels[self.labels >= 0]
            pixels = np.arange(len(classes))
            owner[self.labels >= 0] = stratify(pixels, pixels, classes, shares, train, seed)
        else:
            owner = divide(self.labels, shares, train, self.gap, seed, method == "fields")
        if len(np.unique(owner[owner != NOBODY])) < len(shares):
            other = "space" if method == "fields" else "items" if len(self.data) > 1 else None
            raise ValueError(
                f"The labelled pixels of {self.data.item_name(0)} leave no room for "
                f"{len(shares)} parts with patch={self.patch}{' and whole fields' * (method == 'fields')}. "
                "Ask for fewer parts or a smaller patch" + (f', or for method="{other}".' if other else ".")
            )
        return owner

    def fold(self, owner: Array, index: int, method: str) -> dict[str, Dataset]:
        """One part as the test, and all that is clear of it as training."""
        test = owner == index
        if method == "random":
            return {"train": self.part((self.labels >= 0) & ~test, True), "test": self.part(test, True)}
        # A class that no other fold holds could not be learnt, so it is not tested.
        learnable = test & np.isin(self.labels, self.labels[~test & (owner != NOBODY)])
        test = learnable if learnable.any() else test
        train = (self.labels >= 0) & ~ground.near(test, self.gap)
        if method == "fields":
            fields = ground.fields(self.labels)
            train &= ~np.isin(fields, fields[test])
        return {"train": self.part(train), "test": self.part(test)}

    def mapped(self, maps: Mapping[str, SplitMap]) -> dict[str, Dataset]:
        """The parts that a user's maps mark. They are leaky unless they happen to keep the gap."""
        if len(self.data) != 1:
            raise ValueError(f"A split map divides one scene, but this data has {len(self.data)} items.")
        regions = {name: self._marked(source) for name, source in maps.items() if source is not None}
        rest = (self.labels >= 0) & ~np.logical_or.reduce(list(regions.values()))
        regions = {name: regions.get(name, rest) for name in maps}
        for (first, a), (second, b) in combinations(regions.items(), 2):
            if shared := np.count_nonzero(a & b):
                raise ValueError(f"The maps put {shared} labelled pixels in both {first} and {second}. Mark each once.")
        for name, region in regions.items():
            if not region.any():
                raise ValueError(f"The maps leave {name} no labelled pixel. A map marks its part with values above 0.")
        leaky = any((ground.near(a, self.gap) & b).any() for a, b in combinations(regions.values(), 2))
        return {name: self.part(region, leaky) for name, region in regions.items()}

    def _marked(self, source: Array | str | os.PathLike[str]) -> Array:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        marks = np.asarray(source) if name is None else formats.read_mask(name)
        if marks.shape != self.labels.shape:
            raise DataError(
                f"{name or 'The split map'} has size {size_text(marks.shape)}, but the scene has size "
                f"{size_text(self.labels.shape)}. Save the map at the scene's size.",
                "size-mismatch",
                [name] if name else [],
            )
        return np.asarray((marks > 0) & (self.labels >= 0))
