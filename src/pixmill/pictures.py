"""Rasters and masks as pictures for people to look at. Nothing here feeds a model."""

import base64
import colorsys
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from pixmill.raster import Array, Raster, missing

_TRUE_COLOUR = (640, 550, 460)  # nanometres
_COLOURS = bytes.fromhex(
    "4e79a7 f28e2b 59a14f e15759 b07aa1 edc948 17becf 9c755f ff9da7 2f3e9e "
    "a6d854 8b1a4a a0cbe8 ffbe7d 1b6b52 e040c0 d4b9f0 8a7a12 7fe0c0 6a3d9a"
)


def display_bands(raster: Raster) -> list[int]:
    """The stored bands shown as red, green and blue: true colour where wavelengths allow it, else spread evenly."""
    if raster.channels <= 4:
        return [0, 1, 2] if raster.channels >= 3 else [0, 0, 0]
    usable = raster.good_bands is not None and raster.good_bands.any()
    good = np.flatnonzero(np.asarray(raster.good_bands)) if usable else np.arange(raster.channels)
    if raster.wavelengths is not None:
        away = np.abs(raster.wavelengths[good, None] - _TRUE_COLOUR)
        if (away.min(axis=0) < 40).all():
            return [int(band) for band in good[away.argmin(axis=0)]]
    return [int(good[int(share * len(good))]) for share in (0.6, 0.25, 0.1)]


def to_rgb(raster: Raster, bands: Sequence[int] | None = None) -> Array:
    """Any raster as uint8 (H, W, 3): a photo as it is, a cube in three bands, a volume's middle slice.

    `bands` is one stored band or three. All but 8-bit photos are stretched, and no-data is black.
    """
    plane = raster.stored[raster.size[0] // 2] if len(raster.size) == 3 else raster.stored
    chosen = plane[..., list(display_bands(raster) if bands is None else bands)]
    if chosen.dtype != np.uint8 or raster.is_cube or len(raster.size) == 3:
        chosen = np.stack([_stretch(chosen[..., band], raster.nodata) for band in range(chosen.shape[-1])], axis=-1)
    return np.ascontiguousarray(np.broadcast_to(chosen, (*chosen.shape[:2], 3)))


def _stretch(band: Array, nodata: float | None) -> Array:
    """The 1st to 99th percentile as 0 to 255."""
    gone = missing(band, nodata)
    values = band.astype(np.float64)
    known = values.ravel() if gone is None else values[~gone]
    if not known.size:
        return np.zeros(band.shape, np.uint8)
    low, high = np.percentile(known[:: 1 + known.size // 250_000], [1, 99])
    if low == high:
        low, high = known.min(), known.max()
    if gone is not None:
        values[gone] = low
    return np.asarray(((values.clip(low, high) - low) * (255 / (high - low or 1))).round(), np.uint8)


def palette(n: int) -> Array:
    """A distinct colour for each of n classes, uint8 (n, 3). A class's colour does not depend on n."""
    fixed = np.frombuffer(_COLOURS, np.uint8).reshape(-1, 3)
    more = [colorsys.hsv_to_rgb(i * 0.618034 % 1, 0.85 - i % 3 * 0.2, 245 - i % 4 * 35) for i in range(len(fixed), n)]
    return np.concatenate([fixed, np.array(more).reshape(-1, 3).astype(np.uint8)])[:n]


def colourise(mask: Array, ignore_index: int) -> Array:
    """Train ids as their classes' colours, with ignored pixels black."""
    ids = np.where(mask == ignore_index, 0, mask.astype(np.int64) + 1)
    return np.concatenate([np.zeros((1, 3), np.uint8), palette(int(ids.max(initial=0)))])[ids]


def overlay(rgb: Array, mask: Array, ignore_index: int, opacity: float = 0.5) -> Array:
    """A picture tinted by its mask; ignored pixels stay as they are. A volume's mask gives its middle slice."""
    mask = mask[len(mask) // 2] if mask.ndim == 3 else mask
    tinted = (rgb * np.float32(1 - opacity) + colourise(mask, ignore_index) * np.float32(opacity)).round()
    return np.where((mask == ignore_index)[..., None], rgb, tinted.astype(np.uint8))


def shrink(rgb: Array, side: int) -> Array:
    """A picture with its long side at most `side`."""
    image = Image.fromarray(rgb)
    image.thumbnail((side, side))
    return np.asarray(image)


def _encode(rgb: Array, kind: str) -> bytes:
    stream = io.BytesIO()
    Image.fromarray(rgb).save(stream, kind, quality=85)
    return stream.getvalue()


def png(rgb: Array) -> bytes:
    return _encode(rgb, "png")


def data_url(rgb: Array, kind: str = "png") -> str:
    """A picture to embed in a page. `kind="jpeg"` is several times smaller for photos."""
    return f"data:image/{kind};base64,{base64.b64encode(_encode(rgb, kind)).decode()}"
