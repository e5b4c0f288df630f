"""What a split reached, and what it cost."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pixmill.dataset import Dataset
from pixmill.labels import listing
from pixmill.layouts.names import split_in
from pixmill.raster import Array
from pixmill.splitting import ground
from pixmill.splitting.anneal import FEW
from pixmill.splitting.leaks import Leakage, leakage

LISTED = 40
"""The most classes that the printed report lists. `to_dict` has them all."""


@dataclass(frozen=True)
class Report:
    unit: str
    """What a sample is: "pixels" or "items"."""
    patch: int | None
    """For scenes, the patch at which leakage was measured."""
    leaky: bool
    sizes: dict[str, int]
    shares: dict[str, float]
    """Of the samples kept."""
    lost: int
    """Labelled pixels that no part has, because they lie in the gap."""
    lost_share: float
    classes: list[str]
    counts: dict[str, list[int]]
    """For each part, by train id: its pixels of the class, or its items that hold the class."""
    absent: dict[str, list[str]]
    """For each part, the classes of the data that it lacks."""
    thin: dict[str, list[str]]
    """For each part of a scene, the classes of which it has some pixels, but under five."""
    leakage: dict[str, Leakage]
    """From the training part into each of the others."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return "\n".join([*self._table(), "", *self.notes()])

    def _table(self) -> list[str]:
        rows = [["", *self.sizes]]
        by_class = zip(self.classes, *self.counts.values(), strict=True)
        held = [[name, *(f"{count:,}" for count in counts)] for name, *counts in by_class if any(counts)]
        rows += held[:LISTED] + [[f"({len(held) - LISTED} more)"] + [""] * len(self.sizes)] * (len(held) > LISTED)
        rows.append([self.unit, *(f"{size:,}" for size in self.sizes.values())])
        rows.append(["share", *(f"{share:.1%}" for share in self.shares.values())])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows]

    def notes(self) -> list[str]:
        """The report's sentences, without its table."""
        notes = []
        if self.lost:
            notes.append(f"Left out: {self.lost:,} labelled {self.unit} ({self.lost_share:.1%}).")
        notes += [f"Classes not in {name}: {listing(names, LISTED)}." for name, names in self.absent.items() if names]
        notes += [
            f"Classes with under five pixels in {n}: {listing(names, LISTED)}."
            for n, names in self.thin.items()
            if names
        ]
        for name, leak in self.leakage.items():
            shared = f"a pixel of their {self.patch} x {self.patch} patch" if self.patch else "a picture or a group"
            notes.append(f"Leakage: {leak.fraction:.1%} of {name} {self.unit} share {shared} with training.")
            if self.patch and leak.fields is not None:
                notes.append(f"Fields: {leak.fields:.1%} of {name} pixels lie in a field that also trains.")
        if self.unit == "items" and any(leak.groups is None for leak in self.leakage.values()):
            notes.append("Group leakage is unknown: the data has no lesion or patient ids. A table can give them.")
        if self.leaky:
            notes.append("This split is leaky: scores on it will flatter.")
        return notes


class FoldsReport(list[Report]):
    def to_dict(self) -> dict[str, Any]:
        return {"folds": [report.to_dict() for report in self]}

    def __str__(self) -> str:
        return "\n\n".join(f"Fold {number}\n{report}" for number, report in enumerate(self))


def trainer(sizes: Mapping[str, float]) -> str:
    """The part that trains: the one whose name says so, as "train" and "Training set" do, or else the largest."""
    return max(sizes, key=lambda name: (name == "train", (split_in(name) or "").startswith("train"), sizes[name]))


def describe(parts: Mapping[str, Dataset], whole: Dataset | None = None, patch: int | None = None) -> Report:
    """Report on any parts of one dataset. `whole` is what they were split from, where that is not all of its items."""
    first = next(iter(parts.values()))
    if whole is None:
        whole = Dataset(first.catalog, np.unique(np.concatenate([part.rows for part in parts.values()])))
    spatial = first.regions is not None
    counts = {name: _counts(part, spatial) for name, part in parts.items()}
    sizes = {name: int(counts[name].sum()) if spatial else len(part) for name, part in parts.items()}
    totals = _counts(whole, spatial)
    kept, total = sum(sizes.values()), int(totals.sum()) if spatial else len(whole)
    train = trainer(sizes)
    patch = (patch or first.patch or ground.PATCH) if spatial else None
    leaks = {name: leakage(parts[train], part, patch) for name, part in parts.items() if name != train}
    names = np.array(whole.classes, object)
    return Report(
        unit="pixels" if spatial else "items",
        patch=patch,
        leaky=any(part.leaky for part in parts.values()) or any(leak.fraction for leak in leaks.values()),
        sizes=sizes,
        shares={name: size / max(kept, 1) for name, size in sizes.items()},
        lost=max(total - kept, 0),
        lost_share=max(total - kept, 0) / max(total, 1),
        classes=whole.classes,
        counts={name: held.tolist() for name, held in counts.items()},
        absent={name: names[(held == 0) & (totals > 0)].tolist() for name, held in counts.items()},
        thin={name: names[(held > 0) & (held < FEW) & spatial].tolist() for name, held in counts.items()},
        leakage=leaks,
    )


def _counts(data: Dataset, spatial: bool) -> Array:
    if not spatial:
        return np.asarray((data.mask_counts > 0).sum(axis=0)) if data.has_masks else data.class_counts()
    counts = np.zeros(len(data.classes), np.int64)
    for index in range(len(data)):
        counts += np.bincount(ground.centres(data, index).ravel() + 1, minlength=len(counts) + 1)[1:]
    return counts
