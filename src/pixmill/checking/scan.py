"""The one pass over the files. Each is decoded once, and a few numbers are kept of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import xxhash

from pixmill import formats
from pixmill.catalog import Catalog
from pixmill.checking import kernels
from pixmill.checking.findings import Finding
from pixmill.dataset import Dataset
from pixmill.duplicates import FINGERPRINT, Progress, blocks, record, runs
from pixmill.errors import DataError
from pixmill.formats.bands import chosen
from pixmill.formats.detect import is_photo
from pixmill.labels import count_ids
from pixmill.raster import Array, Raster
from pixmill.system import parallel_map

IMAGE = np.dtype([("kind", np.int32), ("low", np.float32), ("high", np.float32), ("size", "i4", 3), ("mm", "f4", 3)])
"""`kind` indexes `Scan.kinds`, or is -1 where the image was not read. A 2D size starts with 0; so does no spacing."""

_MOST_COLOURS = 1024
_EDGE_ROWS = 96


class MaskFacts(NamedTuple):
    ids: Array
    counts: Array
    digest: int
    parts: dict[str, tuple[Array, Array]] | None
    """For a split scene: the ids and counts within each split's region."""


@dataclass
class Kind:
    """The images that have the same axes, type and bands."""

    example: Raster
    """One of them, with a single pixel."""
    moments: Array
    used: Array
    """The bands that at least one of them keeps."""


@dataclass
class Notes:
    """What one thread gathers from a run of items."""

    findings: list[Finding] = field(default_factory=list)
    flags: dict[str, list[int]] = field(default_factory=dict)
    """The items that have each minor fault, by code."""
    bands: dict[str, set[int]] = field(default_factory=dict)
    kinds: dict[tuple[object, ...], tuple[Kind, list[int]]] = field(default_factory=dict)

    def flag(self, code: str, index: int) -> None:
        self.flags.setdefault(code, []).append(index)


class Scan:
    """Columns of facts about a dataset's items, by index."""

    def __init__(self, data: Dataset, progress: Progress = None) -> None:
        self.data, self.catalog = data, data.catalog
        self.prints = np.zeros(len(data), FINGERPRINT)
        self.images = np.zeros(len(data), IMAGE)
        self.images["kind"] = -1
        self.masks: list[MaskFacts | None] = [None] * len(data)
        self.kinds: list[Kind] = []
        self.notes = Notes()
        self._numbers: dict[tuple[object, ...], int] = {}
        self._scenes = {name: part.regions for name, part in data.splits.items() if part.regions is not None}
        work = runs(len(data))
        for run, notes in zip(work, parallel_map(self._read_run, work), strict=True):
            self._collect(notes)
            if progress:
                progress(run.stop, len(data))

    def name(self, index: int) -> str:
        return self.data.item_name(index)

    def mask_name(self, index: int) -> str:
        return self.catalog.mask_name(int(self.data.rows[index]))

    def _collect(self, notes: Notes) -> None:
        self.notes.findings += notes.findings
        for code, items in notes.flags.items():
            self.notes.flags.setdefault(code, []).extend(items)
        for code, bands in notes.bands.items():
            self.notes.bands.setdefault(code, set()).update(bands)
        for key, (kind, items) in notes.kinds.items():
            self.images["kind"][items] = number = self._numbers.setdefault(key, len(self.kinds))
            if number == len(self.kinds):
                self.kinds.append(kind)
            else:
                kernels.merge(self.kinds[number].moments, kind.moments, kind.used, 0)
                self.kinds[number].used |= kind.used

    def _read_run(self, run: range) -> Notes:
        notes = Notes()
        for index, row in zip(run, self.data.rows[run.start : run.stop].tolist(), strict=True):
            raster = None
            try:
                raster = self.catalog.read(row)
            except DataError as error:
                notes.findings.append(Finding.from_error(error, [index]))
            if raster is not None:
                self._measure_image(index, raster, notes)
            if self.data.has_masks:
                self._read_mask(index, row, raster, notes)
        return notes

    def _measure_image(self, index: int, raster: Raster, notes: Notes) -> None:
        moments, size, bands = kernels.no_moments(raster.channels), raster.size, raster.channels

        def measured() -> Iterator[Array]:
            for slab in blocks(raster):
                kernels.add_values(moments, slab)
                yield slab

        record(self.prints, index, raster, measured())
        used, pixels = _used_bands(raster), raster.stored.size // bands
        wavelengths = None if raster.wavelengths is None else raster.wavelengths.round().tobytes()
        key = (len(size), raster.stored.dtype.type, bands, is_photo(raster), wavelengths)
        if key not in notes.kinds:
            pixel = np.zeros((*[1] * len(size), bands), raster.stored.dtype)
            notes.kinds[key] = Kind(replace(raster, stored=pixel), kernels.no_moments(bands), used.copy()), []
        kind, items = notes.kinds[key]
        items.append(index)
        if raster.good_bands is not None:
            kind.used |= used
        low, high, odd = kernels.merge(kind.moments, moments, used, pixels)
        self.images[index] = (0, low, high, (0, *size)[-3:], (0, 0, 0, *(raster.spacing or ()))[-3:])
        if odd:
            self._flag_bands(index, raster, moments, used, notes)

    def _flag_bands(self, index: int, raster: Raster, moments: Array, used: Array, notes: Notes) -> None:
        counts, constant = moments[kernels.COUNT], used & (moments[kernels.LOW] == moments[kernels.HIGH])
        empty = counts == 0
        if (empty | constant)[used].all():
            return notes.flag("blank-image", index)
        if (asked := chosen(raster, self.catalog.options)) is not None:
            empty &= np.isin(np.arange(len(empty)), asked)
        for code, bands in (("constant-band", constant), ("no-data-band", empty)):
            if bands.any():
                notes.flag(code, index)
                notes.bands.setdefault(code, set()).update(np.flatnonzero(bands).tolist())
        if (counts[used & ~empty] < raster.stored.size // raster.channels).any():
            notes.flag("missing-values", index)
        return None

    def _read_mask(self, index: int, row: int, raster: Raster | None, notes: Notes) -> None:
        try:
            mask, found = self.catalog.inspect_mask(row, raster)
        except DataError as error:
            notes.findings.append(Finding.from_error(error, [index]))
            if raster is not None and error.code in ("size-mismatch", "geometry-mismatch"):
                self._read_mask(index, row, None, notes)  # it may have other faults too
            elif error.code in ("colour-mask", "bad-labels"):
                self._probe(index, row, notes)
            return
        ids, counts = found.ids, found.counts
        if self.data.regions is not None and mask.shape == self.data.regions[row].shape:
            ids, counts = count_ids(mask[self.data.regions[row]])
        if self.catalog.colours and len(ids) > _MOST_COLOURS:  # a JPEG has tens of thousands
            kept = np.sort(np.argsort(counts)[-_MOST_COLOURS:])
            ids, counts = ids[kept], counts[kept]
        regions = {name: r[row] for name, r in self._scenes.items() if row in r and r[row].shape == mask.shape}
        parts = {name: count_ids(mask[region]) for name, region in regions.items()}
        self.masks[index] = MaskFacts(ids, counts, _digest(mask, found.ids), parts or None)
        if not self._probe(index, row, notes) and len(found.ids) > 2 and _is_blended(mask):
            notes.flag("blended-mask", index)

    def _probe(self, index: int, row: int, notes: Notes) -> bool:
        """Note what the files' headers give away. Gives whether the mask is a JPEG."""
        image, mask = self.catalog.images[row], self.catalog.mask_path(row)
        if mask is None:
            return False
        try:
            probe = formats.probe(mask)
            if probe.format == "JPEG":
                notes.flag("jpeg-mask", index)
            upright = self.catalog.options.exif and isinstance(image, str) and self.images["size"][index, 1]
            if upright and formats.probe(str(image)).orientation != probe.orientation:
                notes.flag("exif-rotation", index)
        except DataError:  # the file has gone since it was read
            return False
        return probe.format == "JPEG"


def damaged_strays(catalog: Catalog) -> Iterator[Finding]:
    """Files that are in no item, for want of a partner or a label, may be damaged as well."""

    def read(path: str) -> DataError | None:
        try:
            formats.read_raster(path, catalog.options)
        except DataError as error:
            return error if error.code in ("unreadable", "truncated", "empty") else None
        return None

    unpaired = (error for error in catalog.problems if error.code in ("missing-mask", "orphan-mask", "missing-label"))
    paths = [path for error in unpaired for path in error.files if formats.is_raster(path)]
    return map(Finding.from_error, filter(None, parallel_map(read, paths)))


def _used_bands(raster: Raster) -> Array:
    """The bands that a sample's values come from: the good ones, less a photo's alpha."""
    used = np.ones(raster.channels, bool) if raster.good_bands is None else raster.good_bands.copy()
    if raster.channels in (2, 4) and is_photo(raster):
        used[-1] = False
    return used


def _digest(mask: Array, ids: Array) -> int:
    """The same for equal masks, whatever types their files have."""
    small = len(ids) and ids[0] >= 0 and ids[-1] <= 255
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(mask, np.uint8 if small else np.int64).data)


def _is_blended(mask: Array) -> bool:
    """Whether many of a mask's edges pass through the ids that lie between those on either side."""
    rows = mask.reshape(-1, mask.shape[-1])
    rows = np.ascontiguousarray(rows[:: max(len(rows) // _EDGE_ROWS, 1) | 1], np.int32)
    steps, edges, soft = kernels.edges(rows)
    return steps < 0.4 * rows.size and soft >= max(0.25 * edges, 8)
