"""The one step from windows to pixels: read what a window covers, resample once, normalise, write into the batch."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pixmill.raster import Array
from pixmill.render import driver
from pixmill.render.driver import ELEMENTS, SOURCE, Task
from pixmill.render.job import compiled
from pixmill.transforms import Intensity
from pixmill.windows import Windows

_addresses = np.zeros(len(driver.LOOPS) * len(ELEMENTS), np.int64)
_KINDS = {np.dtype(element): kind for kind, element in enumerate(ELEMENTS[: driver.INT])}
_pack_source = struct.Struct("10q3d").pack


def _address(array: Array) -> int:
    return int(array.ctypes.data)


def renderable(pixels: Array) -> Array:
    """The pixels as the loops read them: contiguous, in one of their types. No copy is made if they already are."""
    pixels = np.ascontiguousarray(pixels, pixels.dtype if pixels.dtype in _KINDS else np.float32)
    return pixels if pixels.flags.aligned else pixels.copy()


def describe(
    image: Array,
    mask: Array | None,
    size: Sequence[int],
    mm: Sequence[float],
    is_bytes: bool,
    reduce: int = 1,
    corner: Sequence[int] = (0, 0, 0),
) -> bytes:
    """One SOURCE record. `image` is renderable, and is the whole image or the part of it that starts at `corner`.

    The record holds addresses, so the arrays must outlive it.
    """
    *_, height, width, channels = image.shape
    strides = (height * width * channels, width * channels)
    origin = _address(image) - (corner[0] * strides[0] + corner[1] * strides[1] + corner[2] * channels) * image.itemsize
    labels = 0 if mask is None else _address(mask)
    return _pack_source(origin, labels, _KINDS[image.dtype], is_bytes, reduce, *strides, *size, *mm)


@dataclass(frozen=True)
class Plan:
    """All that is needed to render some samples."""

    sources: Array
    which: Array
    """Each sample's index into `sources`."""
    windows: Windows
    keys: Array
    jitter: Array
    held: object
    """The arrays that `sources` point into."""


class Renderer:
    def __init__(
        self, channels: int, intensity: Intensity, stats: tuple[Array, Array] | None, reflect: bool, ignore: int
    ) -> None:
        drop = intensity.drop.p if intensity.drop else 0.0
        noise = 10 ** (-intensity.noise.snr_db / 20) if intensity.noise else 0.0
        mask_kind = ELEMENTS.index(np.uint8 if ignore == 255 else np.int32)
        style = (channels, reflect, ignore, mask_kind, bool(intensity.jitter), bool(intensity.window), drop, noise)
        self._channels = channels
        self._style = np.array([style], driver.STYLE)
        rows = [_tone(channels, intensity, stats, False), _tone(channels, intensity, stats, True)]
        self._tones = np.array([*rows, _tone(channels, Intensity(), None, False)], np.float32)

    def _task(self, plan: Plan, row: int, planes: bool, byte_masks: bool = False, streams: bool = False) -> Task:
        windows = plan.windows
        writer = driver.PLANES if planes and self._channels > 1 else driver.PIXELS  # one channel is the same both ways
        output = (
            *windows.size[row].tolist(),
            writer,
            driver.LABEL_BYTES if byte_masks else driver.LABELS,
            int(streams),
        )
        geometry = windows.centre, windows.matrix, windows.bounds
        return _addresses, self._style, self._tones, plan.sources, plan.which, *geometry, plan.keys, plan.jitter, output

    def shared(self, plan: Plan, planes: bool) -> tuple[Task, tuple[int, int]]:
        """The last arguments of `Board`, for a plan of one size."""
        pixels = math.prod(plan.windows.size[0].tolist())
        return self._task(plan, 0, planes), (4 * self._channels * pixels, 8 * pixels)

    def draw(
        self, plan: Plan, first: int, last: int, images: Array, planes: bool, masks: Array | None, large: bool = False
    ) -> None:
        """Render samples of one size into the start of contiguous arrays: channels first if `planes`, else last.

        `large` says that they are part of a batch that will not stay in the processor's cache.
        """
        task = self._task(plan, first, planes, masks is not None and masks.itemsize == 1, large)
        addresses = _address(images), 0 if masks is None else _address(masks)
        while (status := driver.draw(task, first, last, *addresses)) != driver.READY:
            if status == driver.NO_MEMORY:
                raise MemoryError("There is not enough memory to render a sample.")
            loop, kind = divmod(status, len(ELEMENTS))
            _addresses[status] = compiled(driver.LOOPS[loop], ELEMENTS[kind])


def _tone(channels: int, intensity: Intensity, stats: tuple[Array, Array] | None, is_bytes: bool) -> Array:
    """Gains, biases, floor and ceiling that take raw values through the intensity window and normalisation."""
    mean, std = (np.zeros(channels), np.ones(channels)) if stats is None else stats
    zero, span = intensity.scale(1 if stats is None else getattr(stats, "unit", None) or (255 if is_bytes else 1))
    limits = (0, 255) if is_bytes else (-np.inf, np.inf)
    if intensity.window:
        limits = (intensity.window.low, intensity.window.high)
    return np.concatenate([1 / (span * std), (-zero / span - mean) / std, limits])


__all__ = ["SOURCE", "Plan", "Renderer", "describe", "renderable"]
