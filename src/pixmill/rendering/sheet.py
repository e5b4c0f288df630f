"""One picture of a scan: a volume rendering beside three slices, with a mask over them."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from pixmill.raster import Array, Raster
from pixmill.rendering.planes import Plane, planes
from pixmill.rendering.presets import MASK_COLOUR, Preset

PANEL = (800, 640)
MARGIN = 36
_TEXT, _RULE = (225, 228, 235), (60, 64, 72)
_FONT_SIZE = 18


def sheet(scan: Raster, mask: Array | None, preset: Preset, rendered: Array, at: tuple[int, ...] | None) -> Array:
    """`rendered` (of size PANEL) and the slices through the voxel `at`, as uint8 RGB.

    By default each slice is the one that shows most of the mask, or the middle one. All three have the same scale.
    """
    views = planes(scan).values()
    extents = np.array([np.multiply(plane.shape[1:], plane.spacing)[::-1] for plane in views])
    scale = float((np.subtract(PANEL, 2 * MARGIN) / extents).min())
    panels = [rendered]
    for plane in views:
        index = plane.pixel(at)[0] if at else _fullest(plane, mask)
        panel = Image.new("RGB", PANEL)
        picture = _slice(plane, scan.array[..., 0], mask, preset, index, scale)
        panel.paste(picture, ((PANEL[0] - picture.width) // 2, (PANEL[1] - picture.height) // 2))
        _annotate(panel, plane, preset, index, scale if scan.spacing else None)
        panels.append(np.asarray(panel))
    whole = np.vstack([np.hstack(panels[:2]), np.hstack(panels[2:])])
    whole[PANEL[1]] = whole[:, PANEL[0]] = _RULE
    return whole


def _fullest(plane: Plane, mask: Array | None) -> int:
    if mask is None or not mask.any():
        return plane.shape[0] // 2
    areas = np.count_nonzero(mask, axis=plane.axes[1:])
    ties = np.flatnonzero(areas == areas.max())
    return int(ties[len(ties) // 2])


def _slice(plane: Plane, voxels: Array, mask: Array | None, preset: Preset, index: int, scale: float) -> Image.Image:
    """At `scale` pixels a millimetre. The mask is a faint tint inside an outline, so the anatomy stays readable."""
    height, width = (
        max(1, round(side * step * scale)) for side, step in zip(plane.shape[1:], plane.spacing, strict=True)
    )
    grey = Image.fromarray(preset.grey(plane.take(voxels, index))).resize((width, height), Image.Resampling.BILINEAR)
    if mask is None:
        return grey
    inside = np.asarray(Image.fromarray(plane.take(mask, index) != 0).resize(grey.size, Image.Resampling.NEAREST))
    outline = inside & ~ndimage.binary_erosion(ndimage.binary_fill_holes(inside))  # a ring round each vessel hides it
    opacity = Image.fromarray(np.where(outline, 255, 70 * inside).astype(np.uint8))
    return Image.composite(Image.new("RGB", grey.size, MASK_COLOUR), grey.convert("RGB"), opacity)


def _annotate(panel: Image.Image, plane: Plane, preset: Preset, index: int, scale: float | None) -> None:
    draw, font, (width, height), edge = ImageDraw.Draw(panel), ImageFont.load_default(_FONT_SIZE), PANEL, MARGIN // 2
    (low, high), axis = preset.window, "zyx"[plane.axes[0]]
    title = f"{plane.name.capitalize()}   " if plane.letters else ""
    draw.text((12, edge), f"{title}{axis} = {index}", _TEXT, font, "lm")
    draw.text((12, height - edge), f"W {high - low:.4g}   L {(high + low) / 2:.4g}", _TEXT, font, "lm")
    places = [(edge, height // 2), (width - edge, height // 2), (width // 2, edge), (width // 2, height - edge)]
    for letter, place in zip(plane.letters, places, strict=False):
        draw.text(place, letter, _TEXT, font, "mm", stroke_width=0.4)
    if scale is not None:
        length = 10 ** np.floor(np.log10(width / 4 / scale))
        left, right, y = width - 12 - round(length * scale), width - 12, height - edge
        draw.line([(left, y - 5), (left, y), (right, y), (right, y - 5)], _TEXT, 2)
        draw.text((left - 8, y), f"{length:g} mm", _TEXT, font, "rm")
