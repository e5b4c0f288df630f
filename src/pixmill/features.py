"""A dataset's pixels as the rows of a matrix."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pixmill.errors import DataError, log, size_text
from pixmill.raster import Array, Raster
from pixmill.system import parallel_map

if TYPE_CHECKING:
    from pixmill.dataset import Dataset

_BLOCK_VALUES = 2**22
_FITTED_ITEMS = 256
_FITTED_PIXELS = 2**20


def _spectra(data: "Dataset", raster: Raster, wanted: Array) -> Iterator[Array]:
    """The wanted pixels in row order, a block at a time, so that a mapped cube is never read whole."""
    step = max(1, _BLOCK_VALUES // raster.stored[0].size)
    for top in range(0, len(wanted), step):
        if (block := wanted[top : top + step]).any():
            yield data.values(raster, slice(top, top + step))[block].astype(np.float32, copy=False)


def _rgb(values: Array, channels: int) -> Array:
    """Where grey and colour photos mix, each with the channels of the widest."""
    if values.shape[-1] == channels:
        return values
    return values[..., :3] if values.shape[-1] > 2 else np.repeat(values[..., :1], channels, axis=-1)


def _alike(blocks: list[Array]) -> list[Array]:
    widths = {block.shape[-1] for block in blocks}
    return blocks if len(widths) < 2 else [_rgb(block, 3) for block in blocks]


def _labelled_pixels(data: "Dataset") -> tuple[Array, Array]:
    def read(index: int) -> tuple[list[Array], Array]:
        mask = data.mask(index, raster := data.raster(index))
        labelled = mask != data.ignore_index
        return list(_spectra(data, raster, labelled)), mask[labelled]

    items = list(parallel_map(read, range(len(data))))
    blocks = _alike([block for blocks, _ in items for block in blocks])
    if not blocks:
        raise DataError(f"{data.catalog.source or 'The dataset'} has no labelled pixel here.", "no-labels")
    x, y = np.concatenate(blocks), np.concatenate([labels for _, labels in items]).astype(np.int64)
    if (holed := np.isnan(x).any(axis=1)).any():
        log.warning(f"Left out {holed.sum():,} of {len(x):,} labelled pixels, which have no data in some band.")
        return x[~holed], y[~holed]
    return x, y


def _whole_images(data: "Dataset") -> tuple[Array, Array]:
    if isinstance(stack := data.catalog.images, np.ndarray):
        x = data.values(Raster(stack[data.rows])).astype(np.float32, copy=False)
    else:
        images = _alike(list(parallel_map(lambda index: data.values(data.raster(index)), range(len(data)))))
        for index, image in enumerate(images):
            if image.shape != images[0].shape:
                name, first = data.item_name(index), data.item_name(0)
                raise DataError(
                    f"{name} is {size_text(image.shape)}, but {first} is {size_text(images[0].shape)}, and the rows "
                    "of X must be equally long. Collect batches from a Loader with pm.Resize instead.",
                    "size-mismatch",
                    [name],
                )
        x = np.stack(images, dtype=np.float32)
    return np.nan_to_num(x.reshape(len(x), -1), copy=False), data.ids.copy()


def arrays(data: "Dataset") -> tuple[Array, Array]:
    """Float32 features and int64 train ids."""
    if not len(data):
        raise ValueError("The dataset has no items.")
    return _labelled_pixels(data) if data.has_masks else _whole_images(data)


def sampled_spectra(data: "Dataset") -> Iterator[Array]:
    """Blocks of pixels with data in every band (the labelled ones, under masks): all, or a seeded sample of many."""
    rng = np.random.default_rng(0)
    indices = np.sort(rng.permutation(len(data))[:_FITTED_ITEMS]).tolist()
    for index in indices:
        raster = data.raster(index)
        wanted = data.mask(index, raster) != data.ignore_index if data.has_masks else np.ones(raster.size, bool)
        if (count := int(wanted.sum())) > (share := _FITTED_PIXELS // len(indices)):
            wanted[wanted] = rng.random(count, np.float32) < share / count
        for block in _spectra(data, raster, wanted):
            yield block[~np.isnan(block).any(axis=1)]
