"""From a label file's pixels to one channel of integer ids."""

import numpy as np

from pixmill.formats.limits import refuse
from pixmill.raster import Array, Raster, missing

UNLABELLED = 255
"""The stored id that no-data becomes, which every label table ignores."""


def ids(raster: Raster) -> Array:
    """Stored ids, ([D,] H, W, 1)."""
    path, pixels = str(raster.path), raster.array
    if raster.channels > 4:
        problem = f"has {raster.channels} channels, but labels are one id for each pixel. Save them as one channel."
        raise refuse(path, problem, "bad-labels")
    if raster.channels > 1:
        pixels = _without_alpha(path, pixels)
        if any((pixels[..., channel] != pixels[..., 0]).any() for channel in range(1, pixels.shape[-1])):
            problem = "is colour-coded, but a mask should hold ids. Pass a colour table (name, r, g, b) as labels=."
            raise refuse(path, problem, "colour-mask")
        pixels = pixels[..., :1]
    # No-data of 0 needs no help: it already means unlabelled in a scene, and background elsewhere.
    nodata = raster.nodata or None
    if (gone := missing(pixels, nodata)) is not None:
        pixels = np.where(gone, np.uint8(UNLABELLED), pixels)
    return _whole(path, pixels) if pixels.dtype.kind == "f" else pixels


def colours(raster: Raster) -> Array:
    """0xRRGGBB for each pixel, ([D,] H, W, 1)."""
    if raster.channels > 4 or raster.stored.dtype != np.uint8:
        problem = f"has {raster.channels} channels of {raster.array.dtype}, but a colour table needs 8-bit colours."
        raise refuse(str(raster.path), f"{problem} Leave out the table if the mask holds ids.", "bad-labels")
    if raster.channels < 3:
        return raster.stored[..., :1].astype(np.int32) * 0x010101
    packed = np.zeros((*raster.size, 4), np.uint8)
    for channel in range(3):
        packed[..., 2 - channel] = raster.stored[..., channel]
    return packed.view("<i4")


def _without_alpha(path: str, pixels: Array) -> Array:
    if pixels.shape[-1] == 3:
        return pixels
    colour, alpha = pixels[..., :-1], pixels[..., -1]
    if alpha.min() != alpha.max():  # harmless only where the ids already tell clear pixels from painted ones
        clear = alpha == alpha.min()
        if np.intersect1d(colour[clear][:, 0], colour[~clear][:, 0]).size:
            problem = "marks regions in its alpha or second channel, but labels are one id for each pixel."
            raise refuse(path, f"{problem} Save it as one channel, without transparency.", "bad-labels")
    return colour


def _whole(path: str, pixels: Array) -> Array:
    """Floats as the smallest of the usual integer types. Scaled NIfTI labels are off by rounding alone."""
    rounded = np.rint(pixels)
    low, high = float(rounded.min()), float(rounded.max())
    if (wrong := np.abs(pixels - rounded) > 1e-4).any() or max(-low, high) >= 2**31:
        raise refuse(
            path,
            f"holds the value {pixels[wrong][0] if wrong.any() else max(low, high, key=abs):g}, but labels are whole "
            "numbers (class ids). If it was resized, do that again with nearest-neighbour; if it holds "
            "probabilities, threshold them.",
            "bad-labels",
        )
    return rounded.astype(np.uint8 if low >= 0 and high <= 255 else np.int32)
