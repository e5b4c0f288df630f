"""The small pictures on a report's page. What cannot be read has no picture."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from pixmill import formats, pictures
from pixmill.checking.findings import Finding
from pixmill.dataset import Dataset
from pixmill.errors import DataError, size_text
from pixmill.labels import Labels
from pixmill.raster import Array, Raster
from pixmill.system import parallel_map

T = TypeVar("T")

_SIDE = 256
_PER_FINDING = 6
_SAMPLES = 12
_ABOUT_MASKS = ("unknown-label", "stray-label", "jpeg-mask", "blended-mask", "size-mismatch", "geometry-mismatch")
_ABOUT_BOTH = ("conflicting-labels", "exif-rotation", "patch-overlap")


class Tile(NamedTuple):
    url: str
    name: str
    note: str


@dataclass(frozen=True)
class Tiles:
    data: Dataset | None
    labels: Labels | None

    def of(self, finding: Finding) -> list[Tile]:
        if self.data is None:
            return []
        view = _View(self.data, self.labels, _SIDE)
        if not finding.items:  # files that the layout left out
            draw = view.mask_file if finding.code == "orphan-mask" else view.image_file
            return _drawn(draw, filter(formats.is_raster, finding.files[:_PER_FINDING]))
        if finding.code in _ABOUT_MASKS and self.data.has_masks:
            return _drawn(view.beside_stored_ids, finding.items[: _PER_FINDING // 2])
        return _drawn(view.overlaid if finding.code in _ABOUT_BOTH else view.plain, finding.items[:_PER_FINDING])

    def samples(self) -> list[Tile]:
        """Items from all through the data, so that every part of a sorted dataset shows."""
        if self.data is None:
            return []
        count = len(self.data)
        if count > 2:
            indices = np.linspace(0, count - 1, min(count, _SAMPLES)).astype(int).tolist()
            return _drawn(_View(self.data, self.labels, _SIDE).overlaid, indices)
        return _drawn(_View(self.data, self.labels, 2 * _SIDE).beside_overlay, range(count))


def _drawn(draw: Callable[[T], Iterator[Tile]], subjects: Iterable[T]) -> list[Tile]:
    def attempt(subject: T) -> list[Tile]:
        tiles: list[Tile] = []
        with suppress(DataError):
            tiles += draw(subject)
        return tiles

    return [tile for tiles in parallel_map(attempt, subjects) for tile in tiles]


@dataclass(frozen=True)
class _View:
    """The ways to show an item or a file."""

    data: Dataset
    labels: Labels | None
    side: int

    def image_file(self, path: str) -> Iterator[Tile]:
        raster = formats.read_raster(path, self.data.catalog.options)
        yield Tile(self._url(self._picture(raster)), path, size_text(raster.size))

    def mask_file(self, path: str) -> Iterator[Tile]:
        yield self._stored_ids(formats.read_labels(path, colours=self.data.catalog.colours).array[..., 0], path)

    def plain(self, index: int) -> Iterator[Tile]:
        raster = self.data.catalog.read(int(self.data.rows[index]))
        yield self._tile(index, raster, self._picture(raster))

    def overlaid(self, index: int) -> Iterator[Tile]:
        yield from list(self.beside_overlay(index))[-1:]

    def beside_overlay(self, index: int) -> Iterator[Tile]:
        catalog, row = self.data.catalog, int(self.data.rows[index])
        rgb = self._picture(raster := catalog.read(row))
        yield self._tile(index, raster, rgb)
        if self.data.has_masks and self.labels is not None:
            with suppress(DataError):
                mask = self.labels.encode(self._plane(catalog.stored_mask(row, raster)), catalog.mask_name(row))
                if raster.is_cube:  # false colour would drown the classes' colours
                    rgb = rgb.mean(axis=-1, keepdims=True).astype(np.uint8).repeat(3, axis=-1)
                opacity = 0.7 if raster.is_cube else 0.45
                yield self._tile(index, raster, pictures.overlay(rgb, mask, self.labels.ignore_index, opacity))

    def beside_stored_ids(self, index: int) -> Iterator[Tile]:
        catalog, row = self.data.catalog, int(self.data.rows[index])
        yield from self.plain(index)
        yield self._stored_ids(catalog.stored_mask(row), catalog.mask_name(row))

    def _stored_ids(self, stored: Array, name: str) -> Tile:
        """Each id in its own colour, whether or not the label table knows it."""
        ranks = np.unique(self._plane(stored), return_inverse=True)[1] % 255
        return Tile(self._url(pictures.colourise(ranks, 255), exact=True), name, size_text(stored.shape))

    def _tile(self, index: int, raster: Raster, rgb: Array) -> Tile:
        catalog, row = self.data.catalog, int(self.data.rows[index])
        tags = [name for name, part in self.data.splits.items() if part.regions is None and row in part.rows][:1]
        if catalog.ids is not None and self.labels is not None:
            train = self.labels.table.get(int(catalog.ids[row]), -1)
            tags += [self.labels.names[train]] if train >= 0 else []
        return Tile(self._url(rgb), self.data.item_name(index), ", ".join([*tags, size_text(raster.size)]))

    def _plane(self, array: Array, channels: bool = False) -> Array:
        """The middle slice, with only as many pixels as a tile needs: the array may be larger than memory."""
        if array.ndim - channels == 3:
            array = array[len(array) // 2]
        step = max(max(array.shape[:2]) // (2 * self.side), 1)
        return array[::step, ::step]

    def _picture(self, raster: Raster) -> Array:
        plane = self._plane(raster.stored, channels=True)
        return pictures.to_rgb(replace(raster, stored=plane[None] if len(raster.size) == 3 else plane))

    def _url(self, rgb: Array, exact: bool = False) -> str:
        """Small pictures are enlarged by whole pixels, which the browser would blur. `exact` blends no colours."""
        if (times := self.side // max(rgb.shape[:2])) > 1 or exact:
            scale = times or self.side / max(rgb.shape[:2])
            size = max(round(rgb.shape[1] * scale), 1), max(round(rgb.shape[0] * scale), 1)
            rgb = np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.NEAREST))
        return pictures.data_url(pictures.shrink(rgb, self.side), "png" if exact else "jpeg")
