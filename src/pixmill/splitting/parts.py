"""`split` and `folds`: what is divided, items or space, and what comes back."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real

import numpy as np

from pixmill.dataset import Dataset
from pixmill.duplicates import Progress
from pixmill.errors import log
from pixmill.layouts import saved
from pixmill.raster import Array
from pixmill.splitting import ground, ties
from pixmill.splitting.drawing import draw
from pixmill.splitting.report import FoldsReport, Report, describe, trainer
from pixmill.splitting.scenes import Canvas, SplitMap
from pixmill.splitting.stratify import stratify

METHODS = ("auto", "items", "space", "fields", "random")
FEW_SCENES = 10
"""Fewer cubes than this seldom hold every class on every side, so each is divided in space."""
MOST_PARTS = 1000


class Split(dict[str, Dataset]):
    """The parts of a split, by name."""

    def __init__(self, whole: Dataset, parts: Mapping[str, Dataset], patch: int | None = None) -> None:
        # Parts of a part stay related to its siblings, so that half of a test split still finds the training data.
        outer = {name: part for name, part in whole.siblings.items() if name != whole.name or name in parts}
        self.family = family = whole.with_splits(outer | dict(parts)).splits
        super().__init__({name: family[name] for name in parts})
        self.whole, self.patch = whole, patch

    def report(self) -> Report:
        """The shares reached, the pixels lost, the counts per class and the leakage. Print it."""
        return describe(self, self.whole, self.patch)

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write a splits.json, which `pm.open` reads. Parts of a part are saved with its siblings."""
        saved.save(path, self.family, force)
        if replaced := [name for name in self if name in self.whole.siblings and name != self.whole.name]:
            log.warning(f"In {path}, the new {' and '.join(replaced)} replaces the data's own, which is left out.")

    def draw(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write a PNG of a split scene: its classes beside its parts."""
        draw(path, [self], self.whole, force)


class Folds(list[Split]):
    """A "train" and "test" split for each fold."""

    def report(self) -> FoldsReport:
        """Each fold's report. Print it."""
        return FoldsReport(fold.report() for fold in self)

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write a splits.json, which `pm.open(path, fold=i)` reads."""
        saved.save(path, self, force)

    def draw(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write a PNG of a split scene: its classes beside each fold's parts."""
        draw(path, self, self[0].whole, force)


def split(
    data: Dataset,
    shares: Mapping[str, float] | Mapping[str, SplitMap],
    patch: int | None = None,
    seed: int = 0,
    method: str = "auto",
    progress: Progress = None,
) -> Split:
    """Divide a dataset so that no part can learn another's answers.

    Items are stratified by class, with groups and duplicates kept on one side. Scenes are divided in space, so that
    no `patch` x `patch` window (11 unless given) of one part shares a pixel with another part's.

    `shares` add up to 1 or to 100. For one scene they may instead be maps of your own (arrays or files, above 0
    inside the part), with None for the part that takes the rest. `method` is "auto", "items", "space", "fields"
    (space, with no field in two parts) or "random" (the leaky split of the literature).
    """
    if not isinstance(shares, Mapping) or not shares or not all(isinstance(name, str) and name for name in shares):
        raise ValueError(f'Name the parts and their shares, as in {{"train": 0.8, "test": 0.2}}. Got {shares!r}.')
    _check(data, len(shares), patch, seed, method)
    if not any(isinstance(share, Real) for share in shares.values()):
        return _from_maps(data, shares, patch)  # type: ignore[arg-type]
    wanted = _fractions(shares)
    train = list(shares).index(trainer(dict(zip(shares, wanted, strict=True))))
    if _in_space(data, len(shares), method, progress):
        canvas, method = Canvas(data, patch), _spatial_method(data, method)
        owner = canvas.assign(wanted, train, seed, method)
        parts = {name: canvas.part(owner == i, method == "random") for i, name in enumerate(shares)}
    else:
        owner = _assign_items(data, wanted, train, seed, method, progress)
        parts = {name: _items(data, owner == i, method) for i, name in enumerate(shares)}
    _warn_of_pooling(data)
    return Split(data, parts, patch)


def folds(
    data: Dataset, k: int = 5, patch: int | None = None, seed: int = 0, method: str = "auto", progress: Progress = None
) -> Folds:
    """K splits into "train" and "test", each as leak-free as `split` makes it. No sample is tested twice."""
    if not isinstance(k, Integral) or k < 2:
        raise ValueError(f"The number of folds is a whole number from 2. Got {k!r}.")
    _check(data, k, patch, seed, method)
    shares = np.full(k, 1 / k)
    if _in_space(data, k, method, progress):
        canvas, method = Canvas(data, patch), _spatial_method(data, method)
        owner = canvas.assign(shares, -1, seed, method)
        pairs = [canvas.fold(owner, i, method) for i in range(k)]
    else:
        owner = _assign_items(data, shares, -1, seed, method, progress)
        pairs = [
            {"train": _items(data, owner != i, method), "test": _items(data, owner == i, method)} for i in range(k)
        ]
    _warn_of_pooling(data)
    return Folds(Split(data, pair, patch) for pair in pairs)


def choose(data: Dataset, name: str) -> Dataset:
    """One of the data's own splits, by a name that a user typed."""
    if name not in data.splits:
        raise ValueError(f"The data has no split named {name}. It has {', '.join(data.splits) or 'none'}.")
    return data.splits[name]


def _check(data: Dataset, parts: int, patch: int | None, seed: int, method: str) -> None:
    if not isinstance(data, Dataset):
        raise TypeError(f"Expected a Dataset, as pm.open gives. Got {type(data).__name__}.")
    if not len(data):
        raise ValueError("The dataset has no item to split.")
    if method not in METHODS:
        raise ValueError(f"The method is one of {', '.join(METHODS)}. Got {method!r}.")
    ground.check_patch(patch)
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"The seed is a whole number from 0. Got {seed!r}.")
    if parts > MOST_PARTS:
        raise ValueError(f"A split has at most {MOST_PARTS} parts or folds. Got {parts}.")


def _fractions(shares: Mapping[str, object]) -> Array:
    values = np.array([float(share) if isinstance(share, Real) else np.nan for share in shares.values()])
    total = values.sum()
    if not (values > 0).all() or min(abs(total - 1), abs(total / 100 - 1)) > 0.011:  # thirds may be typed as 0.33
        raise ValueError(f"Shares are above 0 and add up to 1 or to 100. Got {dict(shares)}.")
    return np.asarray(values / total)


def _in_space(data: Dataset, parts: int, method: str, progress: Progress) -> bool:
    """Whether pixels are divided rather than items."""
    if method == "items":
        return False
    asked = method in ("space", "fields")
    if data.regions is not None or not data.has_masks:
        return asked or data.has_masks
    if not (asked or len(data) < parts or (len(data) < FEW_SCENES and data.raster(0).is_cube)):
        return False
    if method == "random" or ties.units(data, progress).max() + 1 == len(data):
        return True
    if asked:
        raise ValueError(
            "Some of these images are copies or share a group, so a gap within each would not keep the parts apart. "
            "Leave `method` out to keep them whole."
        )
    return False


def _spatial_method(data: Dataset, method: str) -> str:
    """The scattered pixels of a leaky part have no room for a gap, and it would not make them honest."""
    scattered = data.regions is not None and data.patch is None
    return "random" if method == "auto" and scattered else method


def _assign_items(data: Dataset, shares: Array, train: int, seed: int, method: str, progress: Progress) -> Array:
    units = np.arange(len(data)) if method == "random" else ties.units(data, progress)
    if (count := units.max() + 1) < len(shares):
        tied = f", and groups and duplicates tie them into {count}" if count < len(data) else ""
        raise ValueError(f"{len(shares)} parts need as many items, but the data has {len(data)}{tied}. Ask for fewer.")
    if data.has_masks:
        members, classes = np.nonzero(data.mask_counts)
    else:
        members = np.flatnonzero(data.ids >= 0)
        classes = data.ids[members]
    return stratify(units, members, classes, shares, train, seed)


def _items(data: Dataset, chosen: Array, method: str) -> Dataset:
    return replace(data.subset(np.flatnonzero(chosen)), leaky=data.leaky or method == "random")


def _from_maps(data: Dataset, maps: Mapping[str, SplitMap], patch: int | None) -> Split:
    if sum(source is None for source in maps.values()) > min(1, len(maps) - 1):
        raise ValueError("Give each part a share, or a map. With maps, one part may be None and take the rest.")
    canvas = Canvas(data, patch)
    parts = Split(data, canvas.mapped(maps), patch)
    report, patches = parts.report(), f"{canvas.patch} x {canvas.patch} patches"
    for name, leak in report.leakage.items():
        if leak.fraction:
            first = trainer(report.sizes)
            log.warning(f"This split is leaky: {leak.fraction:.1%} of {name}'s {patches} overlap {first}'s.")
    return parts


def _warn_of_pooling(data: Dataset) -> None:
    if held_out := [name for name in data.splits if name != "train"]:
        keep = ' To keep them, split data.splits["train"] alone (--only train).' if "train" in data.splits else ""
        log.warning(
            f"The data's own splits were pooled, so samples of {' and '.join(held_out)} may now train, and scores "
            f"cannot be compared with those on the original splits.{keep}"
        )
