"""Findings about labels: masks, the ids in them, and how classes are shared out."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pixmill.checking.findings import Finding, counted, listed
from pixmill.checking.scan import Scan
from pixmill.checking.sides import Sides
from pixmill.errors import DataError
from pixmill.labels import IGNORED, Labels
from pixmill.raster import Array

_ITEM_RATIO, _PIXEL_RATIO = 10, 100
_MASK_FAULTS = {
    "jpeg-mask": "JPEG compression has invented ids along the edges",
    "blended-mask": "Edges pass through the ids in between, as after a resize with blending,",
}


class Targets:
    """The label table, where there can be one, and the count of each class in the data and in each split."""

    def __init__(self, scan: Scan, sides: Sides) -> None:
        self.scan, self.sides, self.data = scan, sides, scan.data
        self.findings: list[Finding] = []
        self.ids = np.full(len(self.data), -1)
        """Each item's class, or -1."""
        self.labels = self._table()
        self.names = () if self.labels is None else self.labels.names
        self.total = np.zeros(len(self.names), np.int64)
        self.by_split = {name: self.total.copy() for name in self.data.splits}
        if self.labels is not None and self.data.has_masks:
            self._count_masks(self.labels)
        elif self.labels is not None:
            self._count_items()
        self.findings += [*self._flagged(), *self._absent(), *self._imbalance()]

    def _table(self) -> Labels | None:
        try:
            return self.data.labels
        except DataError as error:
            labels = self._table_of_sound_masks()
            if labels is None or error.code != "grey-levels":  # that one would blame the sound masks too
                self.findings.append(Finding.from_error(error))
            return labels

    def _table_of_sound_masks(self) -> Labels | None:
        """Where a few spoiled masks keep a table from being made, the others' table shows which those are."""
        read = {index: set(facts.ids.tolist()) for index, facts in enumerate(self.scan.masks) if facts is not None}
        plain = [index for index, ids in read.items() if ids <= {0, 255}]
        spoiled = {index for code in _MASK_FAULTS for index in self.scan.notes.flags.get(code, ())}
        sound = plain if 2 * len(plain) > len(read) else [index for index in read if index not in spoiled]
        catalog, rows = self.data.catalog, self.data.rows[sound].tolist()
        ids = {value for index in sound for value in read[index]}
        if catalog.masks is None or len(ids) < 2 or 2 * len(read) <= len(self.data):
            return None
        with suppress(DataError):
            images, masks = [catalog.images[row] for row in rows], [catalog.masks[row] for row in rows]
            return replace(catalog, images=images, masks=masks).labels
        return None

    def _count_items(self) -> None:
        try:
            self.ids = self.data.ids
        except DataError as error:
            self.findings.append(Finding.from_error(error))
            return
        for counts, ids in [
            (self.total, self.ids),
            *((self.by_split[n], self.ids[m]) for n, m in self.sides.members.items()),
        ]:
            counts += np.bincount(ids[ids >= 0], minlength=len(counts))

    def _count_masks(self, labels: Labels) -> None:
        empty = []
        for index, facts in enumerate(self.scan.masks):
            if facts is None:
                continue
            stored = facts.ids.tolist()
            if not all(value in labels.table for value in stored):
                self._unknown(labels, facts.ids, index)
            elif all(value == 0 or labels.table[value] < 0 for value in stored):
                empty.append(index)
            _add(self.total, labels, facts.ids, facts.counts)
            for name in self.sides.of(index):
                _add(self.by_split[name], labels, *(facts.parts or {}).get(name, (facts.ids, facts.counts)))
        white, odd = self._two_conventions(labels)
        if odd:
            problem = "Some masks mark objects with 1 and others with 255, which is then ignored. The rarer way is used"
            self.findings.append(self._about("mixed-mask-ids", odd, problem))
        if empty := [index for index in empty if index not in white]:
            self.findings.append(self._about("empty-mask", empty, "Nothing is marked"))

    def _two_conventions(self, labels: Labels) -> tuple[set[int], list[int]]:
        """Where 0/1 masks and 0/255 masks are mixed: the latter, and whichever are fewer."""
        if labels.table != {0: 0, 1: 1, 255: IGNORED} or self.data.catalog.rules.ignore:
            return set(), []
        ones, white = ({i for i, f in enumerate(self.scan.masks) if f and value in f.ids} for value in (1, 255))
        if not (ones and white and ones.isdisjoint(white)):
            return set(), []
        return white, sorted(white if len(white) <= len(ones) else ones)

    def _unknown(self, labels: Labels, ids: Array, index: int) -> None:
        try:
            labels.encode(ids, self.scan.mask_name(index))
        except DataError as error:
            self.findings.append(Finding.from_error(error, [index]))

    def _about(self, code: str, items: list[int], problem: str) -> Finding:
        names = [self.scan.mask_name(index) for index in items]
        return Finding.of(code, f"{problem} in {counted(len(names), 'mask')}: {listed(names)}.", names, items)

    def _flagged(self) -> Iterator[Finding]:
        for code, problem in _MASK_FAULTS.items():
            if items := self.scan.notes.flags.get(code):
                yield self._about(code, items, problem)
        if items := self.scan.notes.flags.get("exif-rotation"):
            names = [self.scan.name(index) for index in items]
            message = f"EXIF turns or flips {counted(len(names), 'image')}, but not their masks: {listed(names)}."
            yield Finding.of("exif-rotation", message, [*names, *map(self.scan.mask_name, items)], items)

    def _absent(self) -> Iterator[Finding]:
        present = self.total > 0
        if not present.any():
            return
        if strays := self._strays():
            yield strays
        elif not present.all():
            yield self._lacks("The data", ~present)
        for name, counts in self.by_split.items():
            if counts.any() and (present & (counts == 0)).any():
                yield self._lacks(f"The {name} split", present & (counts == 0))

    def _lacks(self, subject: str, classes: Array) -> Finding:
        names = [repr(self.names[i]) for i in np.flatnonzero(classes)]
        message = f"{subject} has no sample of {len(names):,} of {counted(len(classes), 'class')}: {listed(names, 8)}."
        return Finding.of("absent-class", message)

    def _strays(self) -> Finding | None:
        """Without a table, one slip of the brush (7 among 0, 1 and 2) silently makes classes of 3 to 7."""
        numbered = self.names == tuple(map(str, range(len(self.names))))
        if not (numbered and self.data.has_masks) or self.total[1:].all() or self.labels is None:
            return None
        gap, table = 1 + int(np.argmin(self.total[1:] > 0)), self.labels.table
        masks = enumerate(self.scan.masks)
        items = [i for i, facts in masks if facts and any(table.get(value, -1) > gap for value in facts.ids.tolist())]
        if not 0 < 2 * len(items) < len(self.data):
            return None
        ids = listed((gap + np.flatnonzero(self.total[gap:])).tolist(), 8)
        return self._about("stray-label", items, f"Ids stop at {gap - 1} in the other masks, but include {ids}")

    def _imbalance(self) -> Iterator[Finding]:
        counts = self.by_split.get("train", self.total)
        present = np.flatnonzero(counts)
        if not len(present):
            return
        most, least = counts.argmax(), present[counts[present].argmin()]
        # Each labelled pixel of a cube is a sample, as an item is. Among mask pixels, a large background is usual.
        samples = not self.data.has_masks or any(kind.example.is_cube for kind in self.scan.kinds)
        if counts[most] >= counts[least] * (_ITEM_RATIO if samples else _PIXEL_RATIO):
            amount = counted(counts[most], "pixel" if self.data.has_masks else "item")
            yield Finding.of(
                "imbalance",
                f"Class {self.names[most]!r} has {amount}{' in train' * ('train' in self.by_split)}, "
                f"{counts[most] / counts[least]:,.0f} times as many as {self.names[least]!r} ({counts[least]:,}).",
            )


def _add(totals: Array, labels: Labels, ids: Array, counts: Array) -> None:
    for stored, count in zip(ids.tolist(), counts.tolist(), strict=True):
        if (train := labels.table.get(stored, -1)) >= 0:
            totals[train] += count
