"""What suits each kind of data: the task, the network, the samples, the augmentation and the rates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pixmill import transforms as t
from pixmill.dataset import Dataset
from pixmill.sampling import Patches, Pixels
from pixmill.training import models
from pixmill.training.run import Task

PHOTO_MODEL = "vit_small_patch14_dinov2.lvd142m"
SEGMENTATION_MODEL = "convnext_pico.d1_in1k"
_FROM_SCRATCH = "resnet18"
"""Without their pretraining, those two learn far more slowly than this."""
_SMALL, _PHOTO_SIDE = 64, 140
_SURVEYED = 16


@dataclass(frozen=True)
class Options:
    """What a user can ask of `train`. None leaves the choice to the recipe."""

    minutes: float | None = None
    epochs: float | None = None
    model: models.Model | None = None
    pretrained: bool = True
    freeze: bool = False
    augment: bool | Sequence[Any] = True
    flips: str | None = None
    size: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.minutes is not None and self.epochs is not None:
            raise ValueError("Give the budget in minutes or in epochs, not both.")
        for name in ("minutes", "epochs", "size", "batch_size", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise ValueError(f"The {name.replace('_', ' ')} must be above 0. Got {value}.")
        if not set((self.flips or "").lower()) <= set("xyz"):
            raise ValueError(f"The flips are axes out of x, y and z, such as 'xy', or '' for none. Got {self.flips!r}.")


@dataclass(frozen=True)
class Survey:
    """What a spread of the training images is like."""

    size: list[int]
    """The median."""
    stored_bands: int
    wavelengths: list[float] | None
    dtypes: list[str]
    spacing: tuple[float, ...] | None
    """The median, for volumes."""
    is_cube: bool

    @classmethod
    def of(cls, data: Dataset) -> "Survey":
        rasters = map(data.raster, np.unique(np.linspace(0, len(data) - 1, _SURVEYED).astype(int)).tolist())
        facts = [(r.size, r.channels, r.stored.dtype.name, r.spacing, r.wavelengths, r.is_cube) for r in rasters]
        sizes, bands, dtypes, spacings, wavelengths, cubes = zip(*facts, strict=True)
        spaced = len(sizes[0]) == 3 and None not in spacings
        return cls(
            np.median(sizes, axis=0).astype(int).tolist(),
            Counter(bands).most_common(1)[0][0],
            None if wavelengths[0] is None else wavelengths[0].tolist(),
            sorted(set(dtypes)),
            tuple(np.median(spacings, axis=0).tolist()) if spaced else None,
            cubes[0],
        )

    @property
    def is_photo(self) -> bool:
        return len(self.size) == 2 and self.stored_bands <= 4 and self.dtypes == ["uint8"]


@dataclass(frozen=True)
class Recipe:
    task: Task
    model: models.Model
    size: list[int]
    minutes: float = 4
    batch_size: int = 64
    rate: float = 4e-3
    """The peak learning rate of new weights."""
    flips: str = ""
    augmentation: list[Any] = field(default_factory=list)
    preparation: list[Any] = field(default_factory=list)
    """What takes the place of the augmentation outside training."""
    sample: Pixels | Patches | None = None
    window: list[int] | None = None
    """The largest window that masks are predicted in."""
    smoothing: float = 0.0
    rarity: float = 0.0
    """A class's weight in the loss is its share to the power of minus this."""


def choose(data: Dataset, survey: Survey, options: Options) -> Recipe:
    """The recipe for a training set, with the user's choices in place."""
    if data.has_masks and survey.is_cube:
        recipe = _scene(data, options)
    elif data.has_masks:
        recipe = (_image_masks if len(survey.size) == 2 else _volume_masks)(data, survey, options)
    else:
        small = max(survey.size) <= _SMALL and not models.is_timm(options.model or models.SMALL)
        plain = small or len(survey.size) == 3 or options.model == models.SMALL
        recipe = _small_images(survey, options) if plain else _photos(options)
    flips = recipe.flips if options.flips is None else options.flips.lower()
    if "z" in flips and len(recipe.size) == 2:
        raise ValueError("2D images have no z axis to flip. Name x, y or both.")
    augmentation = [*recipe.augmentation, t.Flip(flips)] if flips else recipe.augmentation
    if options.augment is not True:
        augmentation, flips = [*recipe.preparation, *(options.augment or [])], ""
    usual = recipe.model if options.pretrained or not models.is_timm(recipe.model) else _FROM_SCRATCH
    return replace(
        recipe,
        model=usual if options.model is None else options.model,
        minutes=options.minutes or recipe.minutes,
        batch_size=options.batch_size or recipe.batch_size,
        flips=flips,
        augmentation=augmentation,
    )


def _small_images(survey: Survey, options: Options) -> Recipe:
    """No flips: a mirrored digit or letter is another one, or none."""
    longest = max(survey.size)
    size = tuple(max(round(side * (options.size or min(longest, _SMALL)) / longest), 1) for side in survey.size)
    resize, flat = t.Resize(size), len(size) == 2
    zoom: list[Any] = [t.RandomScale(0.9, 1.1)]
    if flat:  # with a margin, so that the crop can shift and shrink the picture as well as enlarge it
        margin, aspect = tuple(round(1.15 * side) for side in size), size[1] / size[0]
        zoom = [t.CenterCrop(margin), t.RandomResizedCrop(size, (0.6, 0.95), (0.8 * aspect, 1.25 * aspect))]
    return Recipe(
        "classification",
        models.SMALL,
        list(size),
        minutes=1,
        batch_size=64 if flat else 8,
        augmentation=[resize, t.Rotate(12), *zoom],
        preparation=[resize],
        smoothing=0.1,
    )


def _photos(options: Options) -> Recipe:
    side = options.size or (_PHOTO_SIDE if options.model in (None, PHOTO_MODEL) else 224)
    return Recipe(
        "classification",
        PHOTO_MODEL,
        [side, side],
        batch_size=16,
        rate=1e-3,
        flips="x",
        augmentation=[t.RandomResizedCrop(side, (0.6, 1.0))],
        preparation=[t.Resize(side), t.CenterCrop(side)],
        smoothing=0.05,
    )


def _scene(data: Dataset, options: Options) -> Recipe:
    """No flips: the network gives the same answer for a mirrored patch. It disturbs the spectra itself."""
    side = options.size or (min(data.patch or 11, 11) - 1) | 1
    return Recipe("scene", models.SPECTRAL, [side, side], minutes=1, sample=Pixels(side), smoothing=0.1, rarity=0.5)


def _patches(data: Dataset, survey: Survey, side: int, multiple: int) -> tuple[list[int], Patches]:
    """Patches no larger than the images need, and enough of them to cover an image in an epoch."""
    size = [min(side, -(-own // multiple) * multiple) for own in survey.size]
    counts = data.class_counts()
    foreground = 0.33 if counts[0] > 0.8 * counts.sum() else 0.0
    return size, Patches(tuple(size), int(np.ceil(np.prod(survey.size) / np.prod(size))), foreground)


def _image_masks(data: Dataset, survey: Survey, options: Options) -> Recipe:
    size, sample = _patches(data, survey, options.size or 224, 32)
    return Recipe(
        "segmentation",
        SEGMENTATION_MODEL,
        size,
        batch_size=4,
        flips="x",
        augmentation=[t.RandomScale(0.75, 1.4), *([t.ColorJitter(0.3, 0.2, 0.2)] if survey.is_photo else [])],
        sample=sample,
        window=[512, 512],
        rarity=0.3,
    )


def _volume_masks(data: Dataset, survey: Survey, options: Options) -> Recipe:
    """No flips: they would exchange the labels of a left and a right organ."""
    size, sample = _patches(data, survey, options.size or 64, 8)
    preparation = [] if survey.spacing is None else [t.Spacing(survey.spacing)]
    return Recipe(
        "segmentation",
        models.VOLUME,
        size,
        batch_size=2,
        augmentation=[*preparation, t.Rotate(10), t.RandomScale(0.9, 1.1)],
        preparation=preparation,
        sample=sample,
        window=size,
        rarity=0.2,
    )
