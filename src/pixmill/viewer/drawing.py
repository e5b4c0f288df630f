"""Small pictures and see-through overlays, as the page stacks them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image

from pixmill import pictures
from pixmill.labels import Labels
from pixmill.raster import Array, Raster


@cache
def colour(index: int) -> str:
    """A class's colour, for CSS."""
    return f"#{pictures.palette(index + 1)[index].tobytes().hex()}"


def legend(names: Iterable[str]) -> list[dict[str, str]]:
    return [{"name": name, "colour": colour(index)} for index, name in enumerate(names)]


def label(train_id: int, labels: Labels) -> dict[str, str]:
    """A class as a card shows it; nothing for an unlabelled sample."""
    return {"label": labels.names[train_id], "colour": colour(train_id)} if 0 <= train_id < len(labels.names) else {}


def picture(raster: Raster, side: int, bands: list[int] | None = None) -> Array:
    """A raster as RGB with its long side at most `side`. Of a huge cube, only the rows and columns needed are read."""
    if raster.is_cube and (step := max(raster.size) // side) > 1:
        raster = replace(raster, stored=raster.stored[::step, ::step])
    return pictures.shrink(pictures.to_rgb(raster, bands), side)


def tint(mask: Array, ignore_index: int, side: int, background: bool = False) -> Array:
    """A mask as RGBA in its classes' colours, clear where it is ignored and, with `background`, where it is 0."""
    small = Image.fromarray((mask[len(mask) // 2] if mask.ndim == 3 else mask).astype(np.int32))
    small.thumbnail((side, side), Image.Resampling.NEAREST, reducing_gap=None)
    ids = np.asarray(small)
    clear = (ids == ignore_index) | (background & (ids == 0))
    return np.dstack([pictures.colourise(ids, ignore_index), np.where(clear, 0, 255).astype(np.uint8)])


def paint(where: Array, rgb: tuple[int, int, int]) -> Array:
    """RGBA in one colour, clear outside `where`."""
    layer = np.full((*where.shape, 4), (*rgb, 0), np.uint8)
    layer[where, 3] = 255
    return layer
