"""Every item of an opened dataset and how to read it. A dataset's splits all share one catalog."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pixmill import formats
from pixmill.errors import DataError, log, size_text
from pixmill.formats.bands import chosen
from pixmill.formats.detect import is_photo
from pixmill.formats.options import ReadOptions
from pixmill.inference import Masks, infer
from pixmill.labels import Labels, count_ids, listing
from pixmill.legend import Legend, Rules
from pixmill.projection import Projection
from pixmill.raster import Array, Raster
from pixmill.system import parallel_map

_AXES_UNSTATED = (".mat", ".npy", ".npz", ".tif", ".tiff")
_SAMPLED_ITEMS = 16
_MOST_REMEMBERED_IDS = 1024


class Scan(NamedTuple):
    """What one reading of a mask leaves behind."""

    ids: Array
    counts: Array
    size: tuple[int, ...]
    names: Mapping[int, str] | None
    palette: bytes | None = None


@dataclass(frozen=True, eq=False)
class Catalog:
    """Columns, not an object for each item, so that a million rows cost little. A row is an index into them."""

    images: Sequence[str] | Sequence[Raster] | Array
    """Paths, rasters in memory, or one array of equal images, (N, [D,] H, W, C)."""
    masks: Sequence[str] | Sequence[Array] | Array | None = None
    """Paths or arrays of stored ids, for segmentation and scenes."""
    ids: Array | None = None
    """Stored class ids, for classification. With neither masks nor ids the items are unlabelled."""
    groups: Array | None = None
    """A lesion or patient name for each row."""
    known_labels: Labels | None = None
    """A finished label table, such as a trained model's. It overrules `legend` and `rules`."""
    options: ReadOptions = field(default_factory=ReadOptions)
    layout: str = "arrays"
    source: str | None = None
    """The path that was opened."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The options that `open` was given with it."""
    problems: tuple[DataError, ...] = ()
    """What the layout found wrong and left out. `open` raises the first; `check` reports them all."""
    legend: Legend | list[str] | None = None
    """What the layout says that stored ids mean, or just the masks' class names. Without it, the ids decide."""
    rules: Rules = field(default_factory=Rules)
    labels_key: str | None = None
    """The masks' variable in a .mat or .npz file."""
    projection: Projection | None = None
    """Principal components that take the place of the bands."""

    def __len__(self) -> int:
        return len(self.images)

    def path(self, row: int) -> str | None:
        """The image's file, where it has one of its own."""
        image = self.images[row]
        return image if isinstance(image, str) else getattr(image, "path", None)

    def mask_path(self, row: int) -> str | None:
        mask = None if self.masks is None else self.masks[row]
        return mask if isinstance(mask, str) else None

    def name(self, row: int) -> str:
        """What a message calls the item."""
        return self.path(row) or f"item {row}" + (f" of {self.source}" if self.source else "")

    def mask_name(self, row: int) -> str:
        return self.mask_path(row) or f"The mask of {self.name(row)}"

    @property
    def colours(self) -> bool:
        """Whether masks are colour-coded."""
        if self.known_labels is not None:
            return self.known_labels.colours
        return self.rules.colours or (isinstance(self.legend, Legend) and self.legend.colours)

    def raster(self, row: int, reduce: Callable[[int, int], int] | None = None) -> Raster:
        """The image with all its stored bands. `reduce` is as in `formats.read_raster`."""
        raster = self.read(row, reduce)
        if len(self) > 1 and (first := self.first) is not None and (apart := difference(raster, first)):
            names = [self.name(row), first.path or "the first item"]
            raise DataError(
                f"{names[0]} has {apart[0]}, but {names[1]} has {apart[1]}. The items of a dataset must "
                "have the same bands: open them separately, or resample them to the same ones.",
                "band-mismatch",
                names[:1],
            )
        return raster

    def read(self, row: int, reduce: Callable[[int, int], int] | None = None) -> Raster:
        """`raster`, without comparing its bands with the other items'."""
        image = self.images[row]
        if not isinstance(image, str):
            return image if isinstance(image, Raster) else Raster(image)
        grid = None
        if self.mask_path(row) and image.lower().endswith(_AXES_UNSTATED):
            with suppress(DataError):  # a bad mask is reported when it is the mask that is asked for
                grid = self.scan(row).size
        return formats.read_raster(image, self.options, reduce=reduce, grid=grid)

    def _readable(self, rows: Sequence[int]) -> Iterator[Raster]:
        for row in rows:
            try:
                yield self.read(row)
            except DataError:  # it is reported when that item is read
                continue

    @cached_property
    def first(self) -> Raster | None:
        """The first readable image, with one made-up pixel in place of its own."""
        for raster in self._readable(range(min(len(self), _SAMPLED_ITEMS))):
            return replace(raster, stored=np.zeros((*[1] * len(raster.size), raster.channels), raster.stored.dtype))
        return None

    @cached_property
    def bands(self) -> Array | None:
        """The stored bands that every sample keeps, or None for all of them. A band goes if no scene has it."""
        if (first := self.first) is None or first.good_bands is None:
            return None
        asked = chosen(first, self.options)
        asked = np.arange(first.channels) if asked is None else asked
        good = first.good_bands.copy()
        others = self._readable(np.unique(np.linspace(0, len(self) - 1, _SAMPLED_ITEMS).astype(int))[1:].tolist())
        while not good[asked].all() and (other := next(others, None)) is not None:
            if other.channels == first.channels:
                good |= True if other.good_bands is None else other.good_bands
        if dropped := asked[~good[asked]].tolist():
            name = self.source or self.name(0)
            log.warning(
                f"{name}: dropped {len(dropped)} bands that are marked bad or hold no data ({listing(dropped)})."
            )
        kept = asked[good[asked]]
        return None if np.array_equal(kept, np.arange(first.channels)) else kept

    def _read_mask(self, row: int, like: Raster | None) -> Raster:
        assert self.masks is not None
        mask = self.masks[row]
        if not isinstance(mask, str):
            return Raster(mask[..., None])
        return formats.read_labels(mask, self.labels_key, like=like, colours=self.colours, options=self.options)

    def stored_mask(self, row: int, like: Raster | None = None) -> Array:
        """The mask's stored ids: on the grid of `like`, and checked against it, where that is given."""
        mask = self._read_mask(row, like)
        if mask.palette and (first := self._first_scan) and first.palette not in (None, mask.palette):
            indices: dict[bytes, tuple[int, int]] = {}  # where `classes=` spared the scan of all masks
            self._check_palette(0, first, indices)
            self._check_palette(row, self._scans.get(row) or self._remember(row, mask), indices)
        return self._checked(row, mask, like)

    @cached_property
    def _first_scan(self) -> Scan | None:
        with suppress(DataError):
            return self.scan(0)
        return None

    def inspect_mask(self, row: int, like: Raster | None = None) -> tuple[Array, Scan]:
        """`stored_mask` and `scan` from one reading."""
        mask = self._read_mask(row, like)
        return self._checked(row, mask, like), self._scans.get(row) or self._remember(row, mask)

    def _checked(self, row: int, labels: Raster, like: Raster | None) -> Array:
        mask = labels.array[..., 0]
        if like is not None and mask.shape != (size := like.full_size or like.size):
            fix = "Redraw or resave the mask at its image's size."
            if mask.shape == size[::-1] and len(size) == 2:
                fix += " If it was drawn on a photo before its EXIF rotation, pass exif=False."
            raise DataError(
                f"{self.mask_name(row)} has size {size_text(mask.shape)}, "
                f"but {self.name(row)} has size {size_text(size)}. {fix}",
                "size-mismatch",
                [self.mask_name(row), self.name(row)],
            )
        return mask

    @cached_property
    def _scans(self) -> dict[int, Scan]:
        return {}

    def scan(self, row: int) -> Scan:
        """A mask's ids and their counts. The mask is read for this once, and its image is not."""
        return self._scans.get(row) or self._remember(row, self._read_mask(row, None))

    def _remember(self, row: int, mask: Raster) -> Scan:
        scan = Scan(*count_ids(mask.array), mask.size, mask.class_names, mask.palette)
        if len(scan.ids) <= _MOST_REMEMBERED_IDS:  # a smoothed colour mask has thousands
            self._scans[row] = scan
        return scan

    def _ids_of_masks(self) -> Iterator[list[int]]:
        def scan(row: int) -> Scan | DataError:
            try:
                return self.scan(row)
            except DataError as error:
                return error

        failures = []
        indices: dict[bytes, tuple[int, int]] = {}
        for row, found in enumerate(parallel_map(scan, range(len(self)))):
            if isinstance(found, Scan):
                self._check_palette(row, found, indices)
                yield found.ids.tolist()
            elif found.code == "colour-mask" and self.rules.classes is None:
                raise found  # the other masks' palette indices would pass for classes
            else:
                failures.append(found)  # reported when that item is read, so that one bad file does not stop the rest
        if failures and len(failures) == len(self) and self.rules.classes is None:
            raise failures[0]

    def _check_palette(self, row: int, scan: Scan, indices: dict[bytes, tuple[int, int]]) -> None:
        """Editors and optimisers number each file's colours afresh. `indices` has each colour's first index and row."""
        palette = scan.palette or b""
        for index in scan.ids.tolist() if palette else ():
            first, other = indices.setdefault(colour := palette[3 * index : 3 * index + 3], (index, row))
            if colour and palette[3 * first : 3 * first + 3] != colour:
                raise DataError(
                    f"{self.mask_name(row)} has the colour #{colour.hex().upper()} at palette index {index}, but "
                    f"{self.mask_name(other)} has it at {first}, so the indices are not class ids. "
                    "Pass a colour table (name, r, g, b) as labels=.",
                    "colour-mask",
                    [self.mask_name(row), self.mask_name(other)],
                )

    def _names_in_masks(self) -> dict[int, str]:
        names: dict[int, str] = {}
        for row, scan in sorted(self._scans.items()):
            for stored, name in (scan.names or {}).items():
                if stored and names.setdefault(stored, name) != name and self.rules.classes is None:
                    raise DataError(
                        f"{self.mask_name(row)} calls id {stored} {name!r}, but an earlier label file calls it "
                        f"{names[stored]!r}. Number the classes alike in every file, or name them with classes=.",
                        "bad-labels",
                        [self.mask_name(row)],
                    )
                names.setdefault(stored, name)
        return names

    @cached_property
    def labels(self) -> Labels:
        """The label table. Where neither the layout nor the user gives it, the masks are scanned once."""
        if self.known_labels is not None:
            return self.known_labels

        rules = replace(self.rules, source=self.source or "The dataset")
        if isinstance(self.legend, Legend):
            return rules.labels(self.legend)
        if self.masks is not None:
            masks = Masks(self._ids_of_masks, self._are_cubes, self._names_in_masks)
            first = rules if self.legend is None else Rules(self.legend, source=rules.source)
            legend = infer(masks, first)
            return rules.labels(legend if first is rules else first.renamed(legend))
        if self.ids is None:
            return Labels.plain(rules.classes if isinstance(rules.classes, list) else [])
        return rules.labels(Legend.numbered(int(self.ids.max(initial=-1)) + 1))

    def projected(self, projection: Projection | None) -> "Catalog":
        """This catalog with other components. Unlike `replace`, it keeps what has been learnt from the files."""
        twin = copy.copy(self)
        object.__setattr__(twin, "projection", projection)
        return twin

    def _are_cubes(self) -> bool:
        return self.first is not None and self.first.is_cube


def difference(raster: Raster, first: Raster) -> tuple[str, str] | None:
    """How two rasters' bands differ, in words for each; None where they can share a batch."""
    if len(raster.size) != len(first.size):
        return f"{len(raster.size)} dimensions", f"{len(first.size)}"
    if raster.channels != first.channels:
        return None if is_photo(raster) and is_photo(first) else (f"{raster.channels} bands", f"{first.channels}")
    if raster.wavelengths is None or first.wavelengths is None or np.array_equal(raster.wavelengths, first.wavelengths):
        return None
    # A sensor's calibration drifts between flights, but by much less than the distance between its bands.
    slack = max(1.0, float(np.median(np.abs(np.diff(first.wavelengths)))) / 4) if first.channels > 4 else 1.0
    if (apart := np.flatnonzero(np.abs(raster.wavelengths - first.wavelengths) > min(slack, 5.0))).size:
        band = apart[0]
        return f"the wavelength {raster.wavelengths[band]:g} nm in band {band}", f"{first.wavelengths[band]:g} nm"
    return None
