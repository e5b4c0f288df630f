"""Presenting other data to a trained model as its own data was: the same bands, and the same ids for the same names."""

from dataclasses import replace

import numpy as np

from pixmill.dataset import Dataset
from pixmill.errors import DataError
from pixmill.formats.detect import PHOTO_SUFFIXES
from pixmill.labels import IGNORED, Labels
from pixmill.loader import Stats
from pixmill.projection import Projection
from pixmill.raster import Raster
from pixmill.system import parallel_map
from pixmill.training.run import Spec

_NEAR = 0.5
"""A band may be off by this share of the usual step between bands, as it is between calibrations of one sensor."""
_UNITS: dict[tuple[float | None, str], float] = {(255, "uint16"): 255 * 257, (1, "uint8"): 1 / 257}
"""By a model's own unit and the type of input of the other depth: that input's unit."""


def matched(data: Dataset, spec: Spec, labelled: bool = True) -> Dataset:
    """`data` with the model's bands and train ids. Without `labelled`, its labels are left out, unchecked."""
    if not len(data):
        raise DataError(f"{data.catalog.source or 'The dataset'} has no item to predict.", "empty")
    check_image(data.raster(0), data.item_name(0), spec)
    stored = spec.projection
    _check_scales(data, spec)
    projection = Projection(**{name: np.array(stored[name], np.float32) for name in stored}) if stored else None
    if labelled and (data.has_masks or data.catalog.ids is not None):
        _check_targets(data, spec)
        catalog = replace(data.catalog, known_labels=_by_name(data, spec), projection=projection)
    else:
        catalog = replace(data.catalog, masks=None, ids=None, known_labels=spec.labels, projection=projection)
        vars(catalog)["read"] = data.catalog.read  # the labels' size may be what settles an image's axes or variable
        data = replace(data, regions=None, patch=None)
    vars(catalog)["bands"] = None if spec.bands is None else np.array(spec.bands)  # in place of the file's own list
    return replace(data, catalog=catalog, splits={}, siblings={})


def statistics(data: Dataset, spec: Spec) -> Stats:
    """The model's statistics, for the values that the Loader gives of `data`.

    The Loader brings 8-bit and 16-bit photos to the depth of their dataset's first, which in training may have been
    the other one.
    """
    first, unit = data.catalog.first, spec.unit
    of_photos = len(spec.size) == 2 and spec.stored_bands <= 4 and spec.bands is None and spec.projection is None
    if of_photos and set(spec.dtypes) == {"uint8", "uint16"} and first is not None:
        unit = _UNITS.get((unit, first.stored.dtype.name), unit)
    return Stats.of(spec.mean, spec.std, unit)


def _check_scales(data: Dataset, spec: Spec) -> None:
    """The Loader brings 16-bit photos to the depth of 8-bit ones, but cannot know the range of other types."""

    def check(index: int) -> None:
        if (raster := data.raster(index)).stored.dtype.name not in ("uint8", "uint16"):
            check_image(raster, data.item_name(index), spec)

    if len(spec.size) == 2 and spec.dtypes == ["uint8"] and not isinstance(data.catalog.images, np.ndarray):
        others = (i for i in range(1, len(data)) if not data.item_name(i).lower().endswith(PHOTO_SUFFIXES))
        list(parallel_map(check, others))


def check_items(data: Dataset, spec: Spec) -> None:
    """`check_image` for every item, which reads them all."""
    for index in range(len(data)):
        check_image(data.raster(index), data.item_name(index), spec)


def check_image(raster: Raster, name: str, spec: Spec) -> None:
    """Refuse an image that is not of the kind that the model was trained on."""
    if problem := _other_shape(raster, spec) or _other_bands(raster, spec) or _other_scale(raster, spec):
        fix = "Give the model images like those it was trained on, or train one on these."
        raise DataError(f"{name} {problem}. {fix}", "other-bands", [name])


def _other_shape(raster: Raster, spec: Spec) -> str | None:
    if len(raster.size) != len(spec.size):
        return f"is {len(raster.size)}D, but the model takes {len(spec.size)}D images"
    as_rgb = len(spec.mean) == 3 and spec.bands is None and raster.channels <= 4 and raster.wavelengths is None
    if raster.channels != spec.stored_bands and not as_rgb:
        count = f"{raster.channels} band" + "s" * (raster.channels != 1)
        return f"has {count}, but the model was trained on images with {spec.stored_bands}"
    return None


def _other_bands(raster: Raster, spec: Spec) -> str | None:
    if raster.channels != spec.stored_bands:
        return None
    used = np.arange(raster.channels) if spec.bands is None else np.array(spec.bands)
    if raster.wavelengths is not None and spec.wavelengths is not None:
        ours, theirs = np.array(spec.wavelengths), raster.wavelengths
        step = np.median(np.abs(np.diff(ours))) if len(ours) > 1 else 10
        if len(far := used[np.abs(theirs - ours)[used] > _NEAR * step]):
            return f"has band {far[0]} at {theirs[far[0]]:g} nm, but the model's is at {ours[far[0]]:g} nm"
    if raster.good_bands is not None and len(bad := used[~raster.good_bands[used]]):
        return f"has {len(bad)} bad or empty bands that the model reads, from band {bad[0]} on"
    return None


def _other_scale(raster: Raster, spec: Spec) -> str | None:
    """Eight-bit values are read as 0..1 and others as they are, so the model's statistics fit only one of the two."""
    dtype = raster.stored.dtype.name
    if len(spec.size) == 2 and all((dtype == "uint8") != (seen == "uint8") for seen in spec.dtypes):
        return f"holds {dtype} values, but the model was trained on {' and '.join(spec.dtypes)}"
    return None


def _check_targets(data: Dataset, spec: Spec) -> None:
    if data.has_masks == (spec.task == "classification"):
        has, gives = ("masks", "one class for an image") if data.has_masks else ("a class for each image", "masks")
        name = data.catalog.source or "The dataset"
        raise DataError(f"{name} has {has}, but the model gives {gives}. Use data of its kind.", "other-task", [name])


def _by_name(data: Dataset, spec: Spec) -> Labels:
    loose = {name.strip().casefold(): i for i, name in enumerate(spec.classes)}
    exact = {name: i for i, name in enumerate(spec.classes)}
    ids = [exact.get(name, loose.get(name.strip().casefold(), IGNORED)) for name in data.classes]
    if IGNORED in ids:
        counts = data.class_counts()
        if unknown := [
            name for name, i, count in zip(data.classes, ids, counts, strict=True) if i == IGNORED and count
        ]:
            source = data.catalog.source or "The dataset"
            raise DataError(
                f"{source} has classes that the model does not know: {', '.join(unknown[:8])}. The model's are "
                f"{', '.join(spec.classes[:20])}{', ...' * (len(spec.classes) > 20)}. Classes are matched by name: "
                "give these the model's names with classes=, or leave them out with ignore=.",
                "unknown-label",
                [source],
            )
    table = {stored: IGNORED if own == IGNORED else ids[own] for stored, own in data.labels.table.items()}
    return Labels(tuple(spec.classes), table, data.labels.colours)
