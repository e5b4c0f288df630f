"""What a saved position must agree with before it is resumed."""

import re
import zlib
from pathlib import PurePath

import numpy as np

from pixmill.dataset import Dataset
from pixmill.loader.pipeline import Settings

VERSION = 1
_NAMES, _ARRAYS = 256, 16


def _spread(count: int, most: int) -> list[int]:
    return list(np.linspace(0, count - 1, min(count, most)).astype(int).tolist())


def data_text(data: Dataset) -> str:
    """A digest of which items these are and of their labels. It survives moving the data, and reads no file."""
    catalog = data.catalog
    parts = [
        data.rows.astype(np.int64).tobytes(),
        data.ids.tobytes(),
        repr(data.classes).encode(),
        data.recipe.encode(),
    ]
    for row in data.rows[_spread(len(data), _NAMES if isinstance(catalog.images[0], str) else _ARRAYS)].tolist():
        image = catalog.images[row]
        if isinstance(image, str):
            parts.append(PurePath(image).name.encode(errors="replace"))
        else:
            pixels = catalog.raster(row).stored
            parts.append(repr(pixels.shape).encode() + pixels.flat[_spread(pixels.size, 1024)].tobytes())
    return f"{len(data)} items, {len(data.classes)} classes, digest {zlib.crc32(b''.join(parts)):08x}"


def _name(step: object) -> str:
    """A repr, less the addresses that differ from run to run."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(step))


def pipeline_text(settings: Settings, length: int) -> str:
    normalize = settings.normalize
    if isinstance(normalize, tuple):
        normalize = f"given ({zlib.crc32(np.array(normalize, np.float32).tobytes()):08x})"
    return (
        f"sample={settings.sample}, transforms=[{', '.join(map(_name, settings.transforms))}], "
        f"batch_transform={_name(settings.batch_transform)}, normalize={normalize}, shuffle={settings.shuffle}, "
        f"balance={settings.balance}, {length} samples an epoch"
    )
