"""Samplers: where to look. Each lays out an epoch's slots, one for each sample, and places their windows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pixmill import formats
from pixmill.draws import Draws
from pixmill.errors import DataError, log
from pixmill.raster import Array
from pixmill.windows import Size, Windows, checked_size, per_axis, three

if TYPE_CHECKING:
    from pixmill.items import Item
    from pixmill.store import Store

Steps = Callable[[Array, Array], Array]
"""From items' sizes and spacings, (N, 3), to the source pixels that an output pixel spans before any random change."""

_ATTEMPTS = 2000


@dataclass(frozen=True)
class Sampler(ABC):
    size: Size

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", checked_size(self.size))

    @abstractmethod
    def slots(self, store: "Store", ndim: int, steps: Steps, balance: bool) -> "Slots": ...


@dataclass(frozen=True)
class Pixels(Sampler):
    """One sample for each labelled pixel: the patch around it, reflected at the border, with that pixel's class.

    With `unlabelled`, every pixel that holds data is a sample, as a map of the whole scene needs.
    """

    unlabelled: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (np.array(self.size) % 2 == 0).any():
            raise ValueError(f"Pixels({self.size}) has an even side, so no pixel is its centre. Give an odd size.")

    def slots(self, store: "Store", ndim: int, steps: Steps, balance: bool) -> "Slots":
        return _PixelSlots(store, self.unlabelled)


@dataclass(frozen=True)
class Patches(Sampler):
    """`per_item` windows at random places in each item.

    A share `foreground` of them is centred on a pixel that is neither background (stored id 0) nor ignored.
    With `rare`, each such class in the item is as likely to be that centre, however few pixels it has.
    """

    per_item: int = 1
    foreground: float = 0.0
    rare: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.per_item < 1 or not 0 <= self.foreground <= 1:
            raise ValueError(f"{self}: per_item is at least 1, and foreground is a share from 0 to 1.")
        if self.rare and not self.foreground:
            raise ValueError(f"{self}: rare chooses among foreground patches. Give their share, as in foreground=0.5.")

    def slots(self, store: "Store", ndim: int, steps: Steps, balance: bool) -> "Slots":
        return _PatchSlots(store, self, balance)


@dataclass(frozen=True)
class Grid(Sampler):
    """Tiles that cover each item and overlap by `overlap` pixels.

    With no overlap each pixel is in one tile, so the last of a row is padded. Otherwise it ends at the item's edge.
    """

    overlap: int | tuple[int, ...] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        overlap = np.asarray(self.overlap)
        if overlap.dtype.kind not in "iu" or (overlap < 0).any() or (overlap >= self.size).any():
            raise ValueError(f"{self}: overlap is a whole number of pixels, from 0 to one less than the size.")
        object.__setattr__(self, "overlap", tuple(overlap.tolist()) if overlap.ndim else int(overlap))

    def slots(self, store: "Store", ndim: int, steps: Steps, balance: bool) -> "Slots":
        if balance:
            raise ValueError("Grid visits every tile once, so it cannot be balanced. Use Patches.")
        return _GridSlots(store, per_axis(self.size, ndim, self), per_axis(self.overlap, ndim, self, 0), steps)


class Slots:
    """Whole items, `repeats` times each. Subclasses look at parts of them."""

    def __init__(self, store: "Store", repeats: int = 1) -> None:
        self.data, self._repeats = store.data, repeats
        self.count = len(self.data) * repeats
        self.masks = self.data.has_masks
        """Whether targets are masks."""

    def items(self, slots: Array) -> Array:
        return slots // self._repeats

    def classes(self, slots: Array) -> Array:
        """The targets, where they are not masks."""
        return self.data.ids[self.items(slots)]

    def place(self, windows: Windows, slots: Array, draws: Draws, items: Sequence["Item"], which: Array) -> None:
        """Centre windows whose matrices are final. Window i lies on `items[which[i]]`."""

    @cached_property
    def running_weights(self) -> Array:
        """Cumulative weights that make each class equally likely, and then each slot that holds it."""
        if self.masks:
            holds = self.data.mask_counts > 0
            weights = np.repeat(holds @ (1 / holds.sum(axis=0).clip(1)), self._repeats)
        else:
            classes = self.classes(np.arange(self.count))
            known = (classes >= 0) & (classes != self.data.ignore_index)
            weights = np.zeros(self.count)
            weights[known] = 1 / np.bincount(classes[known])[classes[known]]
        if not weights.any():
            raise DataError("balance=True needs labels, but this data has none. Pass labels= to pm.open.")
        return np.asarray(np.cumsum(weights) / weights.sum())


class _UnevenSlots(Slots):
    """A different number of slots for each item."""

    def _lay_out(self, counts: Sequence[int] | Array) -> None:
        self._starts = np.concatenate([[0], np.cumsum(counts)])
        self.count = int(self._starts[-1])

    def items(self, slots: Array) -> Array:
        return np.searchsorted(self._starts, slots, side="right") - 1


def _unravel(flat: Array, sizes: Array) -> Array:
    """(N, 3) indices from flat ones, each within its own size."""
    rest, x = np.divmod(flat, sizes[:, 2])
    return np.stack([*np.divmod(rest, sizes[:, 1]), x], axis=1)


class _PixelSlots(_UnevenSlots):
    def __init__(self, store: "Store", unlabelled: bool) -> None:
        super().__init__(store)
        if not (self.masks or unlabelled):
            raise DataError(
                "Pixels needs a label raster, but this data has none. Pass labels= to pm.open, "
                "or take every pixel with Pixels(size, unlabelled=True)."
            )
        self.masks, self._unlabelled = False, unlabelled
        nothing = (np.empty(0, np.uint32), np.empty(0, np.uint8))
        found = [pair or nothing for pair in store.survey(lambda index: self._centres(index, store.get(index)))]
        self._flat, self._classes = (_joined(column) for column in zip(*found, strict=True))
        self._lay_out([len(flat) for flat, _ in found])

    def _centres(self, index: int, item: "Item") -> tuple[Array, Array]:
        """The flat indices of an item's samples and their classes, in small types: a scene can have millions."""
        total, step = math.prod(item.size), 1 << 22
        labels = np.broadcast_to(np.int8(-1), total) if item.mask is None else item.mask.reshape(-1)
        parts: list[Array] = []
        lost = 0
        for at in range(0, total, step):
            flat = at + np.flatnonzero(self._unlabelled | (labels[at : at + step] != self.data.ignore_index))
            parts.append(flat[item.has_data(flat)].astype(np.uint32 if total <= 1 << 32 else np.int64))
            lost += len(flat) - len(parts[-1])
        if lost and not self._unlabelled:
            name = self.data.item_name(index)
            log.warning(f"{name}: {lost} labelled pixels hold no data, and are not samples.")
        classes = _joined([labels[part] for part in parts])
        return _joined(parts), classes

    def classes(self, slots: Array) -> Array:
        return self._classes[slots].astype(np.int64)

    def place(self, windows: Windows, slots: Array, draws: Draws, items: Sequence["Item"], which: Array) -> None:
        windows.centre = _unravel(self._flat[slots].astype(np.int64), windows.image) + 0.5


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class _PatchSlots(Slots):
    def __init__(self, store: "Store", patches: Patches, balance: bool) -> None:
        super().__init__(store, patches.per_item)
        if patches.foreground and not self.masks:
            raise DataError(f"{patches} needs masks to find the foreground, but this data has none.")
        self._patches, self._balance = patches, balance and self.masks
        self._background = self.data.labels.table.get(0) if patches.foreground else None

    def place(self, windows: Windows, slots: Array, draws: Draws, items: Sequence["Item"], which: Array) -> None:
        extent = np.sqrt(np.einsum("nsa,na->ns", windows.matrix**2, windows.size**2))
        spare = np.trunc((windows.image - extent).round(6))  # below 0, the image lies somewhere in the window
        low, high = np.minimum(spare, 0), np.maximum(spare, 0)
        turned = np.count_nonzero(abs(windows.matrix) > 1e-12, axis=(1, 2)) > 3
        rows = np.arange(len(slots))
        holes = np.array([item.holes for item in items])[which]
        for attempt in range(_ATTEMPTS):
            u = draws[rows].stream(attempt).uniform(6)
            windows.centre[rows] = np.floor(low[rows] + u[:, :3] * (high - low + 1)[rows]) + extent[rows] / 2
            anchored = self._patches.foreground or self._balance or self.data.regions is not None
            for row, numbers in zip(rows.tolist(), u[:, 3:].tolist(), strict=True) if anchored else ():
                item = items[which[row]]
                if (flat := self._anchor(item, *numbers)) is not None:
                    corner = np.ceil(np.array(np.unravel_index(flat, windows.image[row])) - extent[row] / 2)
                    # Moving the window inside the image could take a turned or a blanked one off its anchor.
                    if not (turned[row] or (attempt and holes[row])):
                        corner = corner.clip(low[row], high[row])
                    windows.centre[row] = corner + extent[row] / 2
            rows = np.array([row for row in rows[holes[rows]] if not _on_data(items[which[row]], windows, row)], int)
            if not len(rows):
                return

    def _anchor(self, item: "Item", chance: float, of_class: float, of_pixel: float) -> int | None:
        """The labelled pixel to centre on, or None for anywhere."""
        favoured = chance < self._patches.foreground
        if not (favoured or self._balance or self.data.regions is not None):
            return None
        labels, counts = item.label_counts
        weights = np.where(labels != self.data.ignore_index, counts, 0)
        if favoured and (foreground := np.where(labels != self._background, weights, 0)).any():
            weights = foreground
        elif not self._balance and self.data.regions is None:
            return None
        if not weights.any():
            return None
        running = np.cumsum(weights > 0 if self._balance or (favoured and self._patches.rare) else weights)
        which = int(np.searchsorted(running, of_class * running[-1], side="right"))
        return item.find(which, int(of_pixel * counts[which]))


def _on_data(item: "Item", windows: Windows, row: int) -> bool:
    centre = windows.centre[row, :, None].astype(np.int64)
    return bool(item.has_data(np.ravel_multi_index(tuple(centre), tuple(windows.image[row]), mode="clip"))[0])


class _GridSlots(_UnevenSlots):
    def __init__(self, store: "Store", size: Array, overlap: Array, steps: Steps) -> None:
        super().__init__(store)

        def geometry(index: int) -> tuple[float, ...]:
            image = self.data.catalog.images[int(self.data.rows[index])]
            if isinstance(image, str) and (shape := formats.photo_shape(image, self.data.catalog.options.exif)):
                return three(shape[:2]) + three(None)
            item = store.get(index)
            return three(item.size) + three(item.mm)

        found = list(store.survey(geometry))
        table = np.array([entry or (1,) * 6 for entry in found], float)
        self._size, self._stride = size, size - overlap
        self._steps = steps(table[:, :3].astype(np.int64), table[:, 3:])
        self._last = (np.round(table[:, :3] / self._steps) - size).clip(0)
        self._tiles = np.ceil(self._last / self._stride).astype(np.int64) + 1
        self._last = np.where(overlap, self._last, np.inf)
        self._lay_out(self._tiles.prod(axis=1) * [entry is not None for entry in found])

    def place(self, windows: Windows, slots: Array, draws: Draws, items: Sequence["Item"], which: Array) -> None:
        index = self.items(slots)
        tile = _unravel(slots - self._starts[index], self._tiles[index])
        windows.centre = (np.minimum(tile * self._stride, self._last[index]) + self._size / 2) * self._steps[index]
