"""One call of `open`: what the user asked, what went wrong, and the step from a layout's entries to a dataset."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from pixmill.catalog import Catalog
from pixmill.columns import group_column, named_ids, split_order
from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.labels import listing
from pixmill.layouts.tree import Folder
from pixmill.legend import Legend


class Entry(NamedTuple):
    """One mention of an image. An image may be mentioned once for each split that it is in."""

    image: str
    target: str | None = None
    """A mask's path, or a class."""
    split: str | None = None
    group: str | None = None


Kind = Literal["masks", "names", "ids", "unlabelled"]


@dataclass
class Job:
    labels: str | None = None
    target: str | None = None
    group: str | None = None
    thorough: bool = False
    """Whether every entry of a long list is looked up now."""
    colour_table: str | None = None
    """The user's, which is no table of images even if its ids happen to name some."""
    channels: bool = False
    """Whether the user says that files which differ only in their last word are the channels of one image."""
    named: bool = False
    """Whether the user names the classes."""
    saved: bool = False
    """Whether a splits.json is being opened, whose labels were accepted as classes when it was written."""
    problems: list[DataError] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def report(self, files: Sequence[str], found: str, fix: str, code: str, shown: Sequence[str] = ()) -> None:
        """Note one problem for all the files that have it, if any does."""
        if files:
            self.problems.append(DataError(f"{found}: {listing(shown or files, 5)}. {fix}", code, files))

    def leave_out(self, images: Sequence[str], why: str) -> None:
        if images:
            self.notices.append(f"Left out {len(images):,} image{'s' * (len(images) > 1)} {why}: {listing(images, 2)}.")

    def dataset(
        self, layout: str, entries: Iterable[Entry], kind: Kind, legend: Legend | list[str] | None = None
    ) -> Dataset:
        """Each image once, with its splits. Entries that lack a target or contradict another are reported."""
        entries = list(entries) if kind == "unlabelled" else self._labelled(list(entries), kind)
        items = self._distinct(entries)
        row_of = {entry.image: row for row, entry in enumerate(items)}
        splits: dict[str, dict[int, None]] = {}
        for entry in entries:
            if entry.split and entry.image in row_of:
                splits.setdefault(entry.split, {})[row_of[entry.image]] = None
        for train, held in leaking_pairs(list(splits)):
            self.report(
                [items[row].image for row in splits[train] if row in splits[held]],
                f"Images are listed in both the {train} and the {held} split",
                f"A model would be scored on what it was trained on: remove them from {train}.",
                "split-overlap",
            )
        columns: dict[str, Any] = {"legend": legend}
        targets = [entry.target or "" for entry in items]
        if kind == "masks":
            columns["masks"] = targets
        elif kind == "names":
            columns["ids"], columns["legend"] = named_ids(targets, legend if isinstance(legend, list) else ())
        elif kind == "ids":
            columns["ids"] = np.array(list(map(int, targets)), np.int64)
        if any(entry.group for entry in items):
            columns["groups"] = group_column(entry.group or "" for entry in items)
        catalog = Catalog([entry.image for entry in items], layout=layout, **columns)
        return Dataset.of(catalog, {name: np.array(list(splits[name])) for name in sorted(splits, key=split_order)})

    def _labelled(self, entries: list[Entry], kind: Kind) -> list[Entry]:
        """Published data often holds back all its test labels, or offers some separately, which is no fault."""
        labelled = {entry.split for entry in entries if entry.target}
        lacking: dict[str | None, list[str]] = {}
        for entry in entries:
            if not entry.target:
                withheld = labelled and entry.split not in labelled and entry.split in ("test", "train_extra")
                lacking.setdefault(entry.split if withheld else None, []).append(entry.image)
        noun = "mask" if kind == "masks" else "label"
        fix = f"Add the missing {noun} for each, or remove the image. A split folder can also be opened by itself."
        self.report(lacking.pop(None, []), f"Images are without a {noun}", fix, f"missing-{noun}")
        for split, images in lacking.items():
            self.leave_out(images, f"of the {split} split, which has no {noun}s (open its folder to use them)")
        return [entry for entry in entries if entry.target]

    def _distinct(self, entries: list[Entry]) -> list[Entry]:
        first: dict[str, Entry] = {}
        clashes: dict[str, str] = {}
        for entry in entries:
            if (earlier := first.setdefault(entry.image, entry)) is entry:
                continue
            if earlier.target != entry.target:
                clashes[entry.image] = f"{entry.image} ({earlier.target} and {entry.target})"
            elif earlier.group and entry.group and earlier.group != entry.group:
                clashes[entry.image] = f"{entry.image} (groups {earlier.group} and {entry.group})"
            elif entry.group:
                first[entry.image] = entry
        found, fix = "Images are listed twice with different labels", "Keep one label for each image."
        self.report(list(clashes), found, fix, "conflicting-labels", list(clashes.values()))
        return [entry for entry in first.values() if entry.image not in clashes]


Layout = Callable[[Folder, Job], Dataset | None]


def leaking_pairs(splits: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs of splits that must share no image. Others, such as trainval and val, may."""
    trains = [name for name in splits if name.startswith("train")]
    return [(train, held) for train in trains for held in ("val", "test") if held in splits and held not in train]
