"""The picture of a split scene."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pixmill import pictures
from pixmill.dataset import Dataset
from pixmill.layouts.saved import files_of
from pixmill.output import atomic
from pixmill.raster import Array
from pixmill.splitting import ground

SIDE, MARGIN, LINE, PER_ROW = 580, 16, 28, 3
# The first colours are Okabe and Ito's, which colour-blind readers can tell apart.
PARTS = [(0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167), (86, 180, 233), (213, 94, 0)]
GAP, UNLABELLED = (190, 190, 190), (245, 245, 245)

Colour = tuple[int, ...]


def draw(path: str | os.PathLike[str], splits: Sequence[Mapping[str, Dataset]], whole: Dataset, force: bool) -> None:
    """Write a PNG with, for each scene, its classes and then each split's parts."""
    if any(part.regions is None for parts in splits for part in parts.values()):
        raise ValueError("Only a scene that is split in space has a map. This data is split by item.")
    panels = []
    for index, row in enumerate(whole.rows.tolist()):
        labels = ground.centres(whole, index)
        colours = np.vstack([pictures.palette(len(whole.classes)), UNLABELLED]).astype(np.uint8)
        panels.append(_panel(labels, colours, "Classes", {}))
        for number, parts in enumerate(splits):
            panels.append(_parts_panel(labels, row, parts, f"Fold {number}" if len(splits) > 1 else "Parts"))
    across = min(len(splits) + 1, PER_ROW)
    width, height = (max(panel.size[axis] for panel in panels) + MARGIN for axis in (0, 1))
    sheet = Image.new("RGB", (across * width + MARGIN, -(-len(panels) // across) * height), "white")
    for place, panel in enumerate(panels):
        sheet.paste(panel, (MARGIN + place % across * width, place // across * height))
    with atomic(path, force, files_of(whole.catalog)) as scratch:
        sheet.save(scratch)


def _parts_panel(labels: Array, row: int, parts: Mapping[str, Dataset], title: str) -> Image.Image:
    colours = [*PARTS, *map(tuple, pictures.palette(len(parts)).tolist())][: len(parts)]
    owner = np.where(labels >= 0, len(parts), -1)
    for number, part in enumerate(parts.values()):
        if part.regions is not None and row in part.regions:
            owner[part.regions[row]] = number
    legend = dict(zip(parts, colours, strict=True)) | ({"gap": GAP} if (owner == len(parts)).any() else {})
    return _panel(owner, np.array([*colours, GAP, UNLABELLED], np.uint8), title, legend)


def _panel(ids: Array, colours: Array, title: str, legend: Mapping[str, Colour]) -> Image.Image:
    scale = SIDE // max(ids.shape) or SIDE / max(ids.shape)
    size = (max(1, round(ids.shape[1] * scale)), max(1, round(ids.shape[0] * scale)))
    font = ImageFont.load_default(16)
    starts = np.cumsum([font.getlength(text) + 40 for text in (title, *legend)]).tolist()
    panel = Image.new("RGB", (max(size[0], int(starts[-1])), size[1] + LINE), "white")
    panel.paste(Image.fromarray(colours[ids]).resize(size, Image.Resampling.NEAREST), (0, LINE))
    pen = ImageDraw.Draw(panel)
    pen.text((0, 5), title, "black", font)
    for left, (name, colour) in zip(starts, legend.items(), strict=False):
        pen.rectangle((left, 8, left + 13, 21), colour)
        pen.text((left + 19, 5), name, "black", font)
    return panel
