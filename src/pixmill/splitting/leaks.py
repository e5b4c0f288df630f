"""Measuring how much of one part another part gives away."""

import os
from dataclasses import dataclass, replace

import numpy as np

from pixmill.catalog import Catalog
from pixmill.dataset import Dataset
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


def leakage(a: Dataset, b: Dataset, patch: int | None = None, progress: ties.Progress = None) -> Leakage:
    """How many of `b`'s samples `a` gives away. `patch` is the side of a scene's samples: the split's own, or 11."""
    patch = (b.patch or ground.PATCH) if patch is None else patch
    if patch < 1:
        raise ValueError(f"The patch is a side in pixels, a whole number from 1. Got {patch!r}.")
    both = _joined(a, b)
    pictures = ties.picture_ids(both, progress)
    same = _shared(both.rows, len(a))
    copied = _shared(pictures, len(a)) & ~same
    grouped = None
    if a.groups is not None and b.groups is not None:
        grouped = _shared(ties.group_ids(np.concatenate([a.groups, b.groups])), len(a))
    if not (len(b) and a.has_masks and is_scene(b)):
        leaked = same | copied | (False if grouped is None else grouped)
        groups = None if grouped is None else _share(grouped.sum(), len(b))
        return Leakage(
            len(b), _share(leaked.sum(), len(b)), _share(same.sum(), len(b)), _share(copied.sum(), len(b)), groups, None
        )

    twins = [np.flatnonzero(both.rows[: len(a)] == row) for row in both.rows[len(a) :]]
    sizes, overlaps, in_fields = np.array([_overlap(a, own, b, i, patch) for i, own in enumerate(twins)]).T
    total = int(sizes.sum())
    # Two regions of one scene always share its group; the gap is what parts them.
    grouped = None if grouped is None else grouped & ~same
    leaked = np.where(copied | (False if grouped is None else grouped), sizes, overlaps)
    return Leakage(
        total,
        _share(leaked.sum(), total),
        _share(overlaps.sum(), total),
        _share(sizes[copied].sum(), total),
        None if grouped is None else _share(sizes[grouped].sum(), total),
        _share(in_fields.sum(), total),
    )


def is_scene(data: Dataset) -> bool:
    """Whether the data's samples are pixels."""
    return data.has_masks and (data.regions is not None or len(data.catalog) == 1 or data.raster(0).is_cube)


def _share(count: int, total: int) -> float:
    return float(count / total) if total else 0.0


def _shared(ids: Array, first: int) -> Array:
    """Which of the ids after the `first` also occur among the `first`."""
    return np.isin(ids[first:], ids[:first])


def _joined(a: Dataset, b: Dataset) -> Dataset:
    """The items of `a` and then `b` in one catalog, where one image has one row even if it was opened twice."""
    if a.catalog is b.catalog:
        return Dataset(a.catalog, np.concatenate([a.rows, b.rows]))
    images, rows, seen = [], [], {}  # type: ignore[var-annotated]
    for data in (a, b):
        pixels_matter = len(data) and is_scene(data)
        for row in data.rows.tolist():
            image, path = data.catalog.images[row], data.catalog.path(row)
            if path is not None:
                key: object = (os.path.realpath(path), data.catalog.options.key)
            else:
                key = _equal_to(images, data.catalog.raster(row).stored) if pixels_matter else len(images)
            rows.append(seen.setdefault(key, len(images)))
            if rows[-1] == len(images):
                same_reading = isinstance(image, str) and data.catalog.options == a.catalog.options
                images.append(image if same_reading else data.catalog.raster(row))
    return Dataset(Catalog(images, options=a.catalog.options), np.array(rows, np.int64))


def _equal_to(images: list[object], pixels: Array) -> int:
    """The place of the raster in memory that holds these pixels, or else the next free place."""
    stored = (getattr(image, "stored", None) for image in images)
    equal = (i for i, s in enumerate(stored) if s is not None and np.array_equal(s, pixels, equal_nan=True))
    return next(equal, len(images))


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
