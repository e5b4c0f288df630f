"""Transforms. Geometric ones edit windows and touch no pixels; intensity ones are settings of the render step."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pixmill.draws import Draws
from pixmill.errors import DataError
from pixmill.raster import Array
from pixmill.windows import Size, Windows, checked_size, per_axis

Function = Callable[[Array, Any, np.random.Generator], tuple[Array, Any]]


def _need(condition: bool, owner: object, rule: str) -> None:
    if not condition:
        raise ValueError(f"{owner}: {rule}.")


def _check_axes(owner: object, axes: str) -> None:
    _need(0 < len(axes) == len(set(axes) & set("xyz")), owner, "axes are some of the letters x, y and z")


def _axis_numbers(owner: object, axes: str, ndim: int) -> list[int]:
    if "z" in axes and ndim == 2:
        raise DataError(f"{owner} names the z axis, but the images are 2D. Use x and y.")
    return ["zyx".index(letter) for letter in axes]


def _rotation(cosine: Array, sine: Array, first: int, second: int) -> Array:
    """(N, 3, 3) rotations in the plane of two axes."""
    rotation = np.tile(np.eye(3), (len(sine), 1, 1))
    rotation[:, first, first] = rotation[:, second, second] = cosine
    rotation[:, first, second], rotation[:, second, first] = sine, -sine
    return rotation


class Geometric(ABC):
    random: ClassVar[bool] = True

    @abstractmethod
    def apply(self, windows: Windows, draws: Draws) -> None: ...


@dataclass(frozen=True)
class _Sized(Geometric):
    size: Size

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", checked_size(self.size))


@dataclass(frozen=True)
class Resize(_Sized):
    """Resize to (H, W) or (D, H, W); one number sets the short side. A sampler takes its windows from the result."""

    random = False

    def apply(self, windows: Windows, draws: Draws) -> None:
        size = per_axis(self.size, windows.ndim, self)
        if isinstance(self.size, int):
            short = windows.canvas[:, -windows.ndim :].min(axis=1, keepdims=True)
            size = np.maximum(windows.canvas * size // short, 1)
        windows.resize(size)


@dataclass(frozen=True)
class CenterCrop(_Sized):
    """Keep the middle, padding an image that is too small."""

    random = False

    def apply(self, windows: Windows, draws: Draws) -> None:
        size = per_axis(self.size, windows.ndim, self)
        spare = (windows.size - size) / 2
        windows.crop(np.where(spare < 0, np.ceil(spare), np.round(spare)), size)  # torchvision's rounding


@dataclass(frozen=True)
class RandomResizedCrop(_Sized):
    """A box of random area and aspect, resized, drawn as torchvision draws it."""

    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)

    def __post_init__(self) -> None:
        super().__post_init__()
        _need(0 < self.scale[0] <= self.scale[1] and 0 < self.ratio[0] <= self.ratio[1], self, "0 < low <= high")

    def apply(self, windows: Windows, draws: Draws) -> None:
        size, u, whole = per_axis(self.size, windows.ndim, self), draws.uniform(23), windows.size
        depth, height, width = whole.T[..., None]
        share = self.scale[0] + u[:, :10] * (self.scale[1] - self.scale[0])
        aspect = self.ratio[0] * np.exp(u[:, 10:20] * math.log(self.ratio[1] / self.ratio[0]))
        deep = np.cbrt(share) if windows.ndim == 3 else np.ones_like(share)
        area = share / deep * (height * width)
        tries = np.stack([deep * depth, np.sqrt(area / aspect), np.sqrt(area * aspect)], axis=2).round()
        fits: Array = np.all((tries > 0) & (tries <= whole[:, None]), axis=2)
        box, found = tries[np.arange(len(whole)), fits.argmax(axis=1)], fits.any(axis=1)
        corner = np.floor(u[:, 20:] * (whole - box + 1))
        if not found.all():
            largest = np.minimum(whole, np.hstack([depth, width / self.ratio[0], height * self.ratio[1]]).round())
            box[~found] = largest[~found].clip(1)
            corner[~found] = (whole - box)[~found] // 2
        windows.crop(corner, box)
        if not windows.fixed:
            windows.resize(size)


@dataclass(frozen=True)
class RandomScale(Geometric):
    """Zoom about the centre by a factor uniform in low..high; above 1 enlarges. The output keeps its size."""

    low: float
    high: float

    def __post_init__(self) -> None:
        _need(0 < self.low <= self.high < math.inf, self, "0 < low <= high")

    def apply(self, windows: Windows, draws: Draws) -> None:
        steps = np.ones(windows.size.shape)
        steps[:, -windows.ndim :] = 1 / (self.low + draws.uniform(1) * (self.high - self.low))
        windows.stretch(steps)
        windows.open_up()


@dataclass(frozen=True)
class Rotate(Geometric):
    """Turn by an angle uniform in -degrees..degrees; in 3D about each of `axes`, which is all three unless given."""

    degrees: float
    axes: str | None = None

    def __post_init__(self) -> None:
        _need(0 <= self.degrees < math.inf, self, "degrees is a number from 0 up")
        _check_axes(self, self.axes or "z")

    def apply(self, windows: Windows, draws: Draws) -> None:
        axes = self.axes or ("z" if windows.ndim == 2 else "zyx")
        if windows.ndim == 2 and axes != "z":
            raise DataError(f"{self} would turn 2D images out of their plane. Leave out axes.")
        angles = (2 * draws.uniform(3) - 1) * math.radians(self.degrees)
        for axis in _axis_numbers(self, axes, 3):
            angle = np.ascontiguousarray(angles[:, axis])
            windows.turn(_rotation(np.cos(angle), np.sin(angle), (axis + 1) % 3, (axis + 2) % 3))
        windows.open_up()


@dataclass(frozen=True)
class Rot90(Geometric):
    """Turn by 0, 1, 2 or 3 quarters in the plane of two axes."""

    axes: str = "xy"

    def __post_init__(self) -> None:
        _check_axes(self, self.axes)
        _need(len(self.axes) == 2, self, "axes names a plane, such as 'xy'")

    def apply(self, windows: Windows, draws: Draws) -> None:
        first, second = _axis_numbers(self, self.axes, windows.ndim)
        quarters = (draws.uniform(1)[:, 0] * 4).astype(np.int64)
        rotation = _rotation(np.array([1, 0, -1, 0])[quarters], np.array([0, 1, 0, -1])[quarters], first, second)
        if windows.fixed:
            windows.turn(rotation)
            return
        windows.matrix = windows.matrix @ rotation
        order = abs(rotation).argmax(axis=1)
        windows.size, windows.mm = (np.take_along_axis(values, order, 1) for values in (windows.size, windows.mm))


@dataclass(frozen=True)
class Flip(Geometric):
    """Mirror each named axis with probability 1/2; x is left to right."""

    axes: str = "x"

    def __post_init__(self) -> None:
        _check_axes(self, self.axes)

    def apply(self, windows: Windows, draws: Draws) -> None:
        axes = _axis_numbers(self, self.axes, windows.ndim)
        for axis, chances in zip(axes, draws.uniform(len(axes)).T, strict=True):
            windows.mirror(axis, np.copysign(1, chances - 0.5))


@dataclass(frozen=True)
class Spacing(Geometric):
    """Resample so that a pixel measures `mm`: one number, or one for each axis in array order."""

    mm: float | tuple[float, ...]
    random = False

    def __post_init__(self) -> None:
        sides = np.atleast_1d(np.asarray(self.mm, float))
        _need(sides.ndim == 1 and bool(((sides > 0) & np.isfinite(sides)).all()), self, "sizes are above 0")
        object.__setattr__(self, "mm", tuple(sides.tolist()) if len(sides) > 1 else sides.item())

    def apply(self, windows: Windows, draws: Draws) -> None:
        steps = per_axis(self.mm, windows.ndim, self) / windows.mm
        steps[abs(steps - 1) < 1e-6] = 1  # headers hold spacing as float32
        if not windows.fixed:
            windows.size = np.maximum(windows.size / steps, 1).round().astype(np.int64)
        windows.stretch(steps)
        windows.mm = windows.mm * steps


@dataclass(frozen=True)
class ColorJitter:
    """Scale brightness, contrast and saturation by factors uniform in 1 +/- each, and shift hue by +/- `hue` turns."""

    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = 0.0
    hue: float = 0.0

    def __post_init__(self) -> None:
        amounts = (self.brightness, self.contrast, self.saturation)
        _need(min(amounts) >= 0 and 0 <= self.hue <= 0.5, self, "amounts are from 0 up, and hue is at most 0.5")

    def factors(self, draws: Draws) -> Array:
        """(N, 4), in the order of the fields."""
        amounts = np.array([self.brightness, self.contrast, self.saturation, self.hue])
        low, high = np.maximum((1, 1, 1, 0) - amounts, (0, 0, 0, -1)), np.add((1, 1, 1, 0), amounts)
        return np.ascontiguousarray(low + draws.uniform(4) * (high - low))


@dataclass(frozen=True)
class IntensityWindow:
    """Clip raw values to low..high, which become 0..1."""

    low: float
    high: float

    def __post_init__(self) -> None:
        _need(-math.inf < self.low < self.high < math.inf, self, "low < high")


@dataclass(frozen=True)
class BandDrop:
    """Set each band of a sample to 0 with probability `p`, but never all of them."""

    p: float = 0.1

    def __post_init__(self) -> None:
        _need(0 <= self.p < 1, self, "0 <= p < 1")


@dataclass(frozen=True)
class Noise:
    """Add independent Gaussian noise, `snr_db` below the mean square of the normalised sample."""

    snr_db: float = 30.0

    def __post_init__(self) -> None:
        _need(math.isfinite(self.snr_db), self, "snr_db is a number")


@dataclass(frozen=True)
class Intensity:
    """The intensity transforms of a pipeline, in the order in which they act."""

    window: IntensityWindow | None = None
    jitter: ColorJitter | None = None
    drop: BandDrop | None = None
    noise: Noise | None = None

    def scale(self, unit: float) -> tuple[float, float]:
        """The (zero, span) of raw values that normalisation sees as 0 and 1."""
        if self.window:
            return self.window.low, self.window.high - self.window.low
        return 0.0, unit


Transform = Geometric | IntensityWindow | ColorJitter | BandDrop | Noise | Function
_FIELDS: dict[type, str] = {IntensityWindow: "window", ColorJitter: "jitter", BandDrop: "drop", Noise: "noise"}


def sort_out(transforms: Iterable[Transform]) -> tuple[list[Geometric], Intensity, list[Function]]:
    """A user's list by kind, each kind in its given order."""
    geometric: list[Geometric] = []
    functions: list[Function] = []
    intensity: dict[str, Any] = {}
    for transform in transforms:
        if isinstance(transform, Geometric):
            geometric.append(transform)
        elif field := _FIELDS.get(type(transform)):
            _need(field not in intensity, transform, "a pipeline takes one transform of this kind")
            intensity[field] = transform
        elif callable(transform) and not isinstance(transform, type):
            functions.append(transform)
        else:
            raise TypeError(f"{transform!r} is no transform. Give one like pm.Flip(), or f(image, target, rng).")
    return geometric, Intensity(**intensity), functions
