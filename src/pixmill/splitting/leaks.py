"""Measuring how much of one part another part gives away."""

import hashlib
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pixmill.catalog import Catalog
from pixmill.columns import group_column
from pixmill.dataset import Dataset
from pixmill.duplicates import Progress
from pixmill.raster import Array
from pixmill.splitting import ground, ties


@dataclass(frozen=True)
class Leakage:
    """Shares, in 0..1, of the second part's samples: labelled pixels for scenes, and otherwise items."""

    samples: int
    fraction: float
    """Those that share pixels, a group or a duplicate with the first part."""
    pixels: float
    """Those whose patch overlaps one of the first part's, or whose item is in both parts."""
    duplicates: float
    """Those whose picture has a copy in the first part."""
    groups: float | None
    """Those whose group is in the first part too. None where the data has no group ids, so that this is unknown."""
    fields: float | None
    """For scenes, those in a field that the first part has pixels of too. They do not count towards `fraction`."""


def leakage(a: Dataset, b: Dataset, patch: int | None = None, progress: Progress = None) -> Leakage:
    """How many of `b`'s samples `a` gives away. `patch` is the side of a scene's samples: the split's own, or 11."""
    ground.check_patch(patch)
    patch = patch or b.patch or ground.PATCH
    both = _joined(a, b)
    same = _shared(both.rows, len(a))
    copied = _shared(ties.picture_ids(both, progress), len(a)) & ~same
    groups = [groups for groups in (a.groups, b.groups) if groups is not None]
    known = len(groups) == 2
    grouped = np.zeros(len(b), bool)
    if known:  # two tables may spell one patient differently
        grouped = _shared(ties.group_ids(group_column(np.concatenate(groups).tolist())), len(a))
    sizes, overlaps, in_fields = np.ones(len(b)), same, None
    if len(b) and a.has_masks and is_scene(b):
        twins = (np.flatnonzero(both.rows[: len(a)] == row) for row in both.rows[len(a) :])
        sizes, overlaps, in_fields = np.array([_overlap(a, own, b, i, patch) for i, own in enumerate(twins)]).T
        grouped &= ~same  # two regions of one scene always share its group; the gap is what parts them

    def share(counts: Array) -> float:
        return float(counts.sum() / max(sizes.sum(), 1))

    return Leakage(
        samples=int(sizes.sum()),
        fraction=share(np.where(copied | grouped, sizes, overlaps)),
        pixels=share(overlaps),
        duplicates=share(sizes[copied]),
        groups=share(sizes[grouped]) if known else None,
        fields=None if in_fields is None else share(in_fields),
    )


def is_scene(data: Dataset) -> bool:
    """Whether the data's samples are pixels."""
    return data.has_masks and (data.regions is not None or len(data.catalog) == 1 or data.raster(0).is_cube)


def _shared(ids: Array, first: int) -> Array:
    """Which of the ids after the `first` also occur among the `first`."""
    return np.isin(ids[first:], ids[:first])


def _joined(a: Dataset, b: Dataset) -> Dataset:
    """The items of `a` and then `b` in one catalog, where one image has one row even if it was opened twice."""
    if a.catalog is b.catalog:
        return Dataset(a.catalog, np.concatenate([a.rows, b.rows]))
    images: list[Any] = []
    masks: list[str] = []  # a mask settles the axes of an image that does not state them
    rows: list[int] = []
    seen: dict[object, int] = {}
    options, key = a.catalog.options, a.catalog.labels_key
    for data in (a, b):
        catalog, scene = data.catalog, len(data) and is_scene(data)
        lazy = len(data) > 1 and (catalog.options, catalog.labels_key) == (options, key)
        for row in data.rows.tolist():
            rows.append(seen.setdefault(_identity(catalog, row, bool(scene)), len(images)))
            if rows[-1] == len(images):
                images.append(catalog.images[row] if lazy and catalog.path(row) else catalog.raster(row))
                masks.append(catalog.mask_path(row) or "")
    return Dataset(Catalog(images, masks, options=options, labels_key=key), np.array(rows, np.int64))


def _identity(catalog: Catalog, row: int, scene: bool) -> object:
    """What tells that two catalogs hold the very same raster. Copies of other pictures are found as duplicates."""
    if (path := catalog.path(row)) is not None:
        return os.path.realpath(path), catalog.options.key, catalog.options.series
    if scene:
        pixels = np.ascontiguousarray(catalog.raster(row).stored)
        return pixels.shape, hashlib.sha256(pixels.data).digest()
    return catalog, row


def _overlap(a: Dataset, twins: Array, b: Dataset, index: int, patch: int) -> tuple[int, int, int]:
    """A scene's samples in `b`; those whose patch meets one of `a`'s; those in a field that `a` has pixels of."""
    theirs = ground.centres(b, index)
    tested = theirs >= 0
    if not len(twins):
        return int(tested.sum()), 0, 0
    ours = np.maximum.reduce([ground.centres(a, int(twin)) for twin in twins])
    whole = replace(b, regions=None).mask(index, b.raster(index))
    fields = ground.fields(np.where(whole == b.ignore_index, ours, whole))
    in_fields = np.isin(fields[tested], fields[ours >= 0])
    return int(tested.sum()), int((ground.near(ours >= 0, patch) & tested).sum()), int(in_fields.sum())
