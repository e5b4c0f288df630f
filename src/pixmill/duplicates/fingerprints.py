"""What is kept of each item so that its copies can be found without reading it again."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import xxhash

from pixmill.jit import kernel
from pixmill.raster import Array, Raster, missing

SIDE = 24
"""A thumbnail's side, in cells."""

FINGERPRINT = np.dtype(
    [
        ("digest", np.uint64),  # of the shape and every value; 0 for an item that was not read
        ("cells", np.uint8, SIDE * SIDE),  # a cell's mean brightness is low + step * cell
        ("low", np.float32),
        ("step", np.float32),  # 0 where there is no thumbnail, or a blank one
        ("level", np.float32),  # the unit of noise: one grey level, in an 8-bit picture
        ("detail", np.float32),  # root mean square step between neighbouring cells
        ("tint", np.float32, 2),  # mean red and blue, less mean brightness
        ("sides", np.int32, 2),  # short, long
    ],
    align=True,
)
_BLOCK = 1 << 21  # values
_NO_DATA = np.float32(-9999)  # this, lower values and NaN would drown a thumbnail, even where no header names them
_SMALLEST = 8  # pixels; narrower pictures resemble each other by chance


def is_picture(raster: Raster) -> bool:
    """Whether this is a photo or a grey image, rather than a cube or a volume."""
    return raster.stored.ndim == 3 and not raster.is_cube


def blocks(raster: Raster) -> Iterator[Array]:
    """The raster in contiguous slabs, so that one larger than memory can be read through.

    8-bit pictures stay uint8. The rest become float32 with NaN for no-data, whatever type their files have.
    """
    stored = raster.stored
    plain = stored.dtype == np.uint8 and raster.nodata is None and is_picture(raster)
    rows = max(1, _BLOCK * len(stored) // max(stored.size, 1))
    for start in range(0, len(stored), rows):
        block = stored[start : start + rows]
        if plain:
            yield np.ascontiguousarray(block)
            continue
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(block, np.float32)
            gone = missing(values if block.dtype.kind == "f" else block, raster.nodata)
        yield values if gone is None else np.where(gone, np.float32(np.nan), values)


def record(prints: Array, index: int, raster: Raster, slabs: Iterable[Array]) -> None:
    """Fill `prints[index]` from the raster's `blocks`."""
    digest = xxhash.xxh3_64(repr(raster.stored.shape).encode())
    means = np.zeros((3, SIDE, SIDE), np.float32) if is_picture(raster) and min(raster.size) >= _SMALLEST else None
    top = 0
    for slab in slabs:
        digest.update(slab.data)
        if means is not None:
            _shrink(slab, top, raster.size[0], means)
            top += len(slab)
    prints["digest"][index] = digest.intdigest() or 1
    if means is not None:
        _store(prints, index, means, raster.size[0], raster.size[1], raster.stored.dtype == np.uint8)


@kernel
def _shrink(slab: Array, top: int, height: int, means: Array) -> None:
    """Add a slab to each cell's mean red, green and blue. Cells share the pixels that straddle them, by area."""
    rows, width, channels = slab.shape
    lines = slab.reshape(rows, width * channels)
    columns = np.empty(width * channels, np.float32)
    for i in range(top * SIDE // height, math.ceil((top + rows) * SIDE / height)):
        columns[:] = 0
        for y in range(max(i * height // SIDE, top), min(math.ceil((i + 1) * height / SIDE), top + rows)):
            weight = np.float32((min((y + 1) * SIDE, (i + 1) * height) - max(y * SIDE, i * height)) / height)
            line = lines[y - top]
            for k in range(len(columns)):
                value = np.float32(line[k])
                columns[k] += weight * value if value > _NO_DATA else np.float32(0)
        _add_row(columns, width, channels, means[:, i])


@kernel
def _add_row(columns: Array, width: int, channels: int, means: Array) -> None:
    """Share a line of pixels out among one row of cells."""
    step, stride = np.uint64(channels >= 3), np.uint64(channels)
    for j in range(SIDE):
        red = green = blue = np.float32(0)
        for x in range(j * width // SIDE, ((j + 1) * width + SIDE - 1) // SIDE):
            weight = np.float32(min((x + 1) * SIDE, (j + 1) * width) - max(x * SIDE, j * width))
            at = np.uint64(x) * stride
            red += weight * columns[at]
            green += weight * columns[at + step]
            blue += weight * columns[at + step + step]
        means[0, j] += red / width
        means[1, j] += green / width
        means[2, j] += blue / width


@kernel
def _store(prints: Array, index: int, means: Array, height: int, width: int, eight_bit: bool) -> None:
    # JPEG's own weights: the noise that it adds to colour then cancels.
    red, green, blue = means[0].ravel(), means[1].ravel(), means[2].ravel()
    brightness = np.empty(SIDE * SIDE)
    low, high, redness, blueness = np.inf, -np.inf, 0.0, 0.0
    for k in range(SIDE * SIDE):
        brightness[k] = value = 0.299 * red[k] + 0.587 * green[k] + 0.114 * blue[k]
        low, high = min(low, value), max(high, value)
        redness += red[k] - value
        blueness += blue[k] - value
    if not 1e-4 * abs(high) < high - low < np.inf:
        return
    item = prints[index]
    item["low"], item["step"] = low, (high - low) / 255
    item["level"] = 1.0 if eight_bit else (high - low) / 1000  # other types are saved without loss
    item["tint"][0], item["tint"][1] = redness / SIDE**2, blueness / SIDE**2
    item["sides"][0], item["sides"][1] = min(height, width), max(height, width)
    item["detail"] = _detail(brightness.reshape(SIDE, SIDE))
    for k in range(SIDE * SIDE):
        item["cells"][k] = np.uint8((brightness[k] - low) * (255 / (high - low)) + 0.5)


@kernel
def _detail(cells: Array) -> float:
    total = 0.0
    for i in range(SIDE):
        for j in range(SIDE - 1):
            total += (cells[i, j + 1] - cells[i, j]) ** 2 + (cells[j + 1, i] - cells[j, i]) ** 2
    return math.sqrt(total / (2 * SIDE * (SIDE - 1)))
