"""The sampler and transforms that each kind of data is commonly fed through, for showing and for timing."""

from typing import Any, NamedTuple

from pixmill.dataset import Dataset
from pixmill.raster import Raster
from pixmill.sampling import Patches, Pixels
from pixmill.transforms import CenterCrop, Flip, RandomResizedCrop, RandomScale, Resize, Rotate

_SMALL = 64  # pictures up to this size are digits and the like, which a crop or a flip would ruin


class Steps(NamedTuple):
    sample: Pixels | Patches | None
    transforms: list[Any]


def usual(data: Dataset, image: Raster, training: bool, batch_size: int, side: int | None = None) -> Steps:
    """For data like `image`, with samples of `side` pixels if that is given."""
    volume = len(image.size) == 3
    if image.is_cube and data.catalog.ids is None:
        side = ((side or min(data.patch or 11, 11)) - 1) | 1
        return Steps(Pixels(side, unlabelled=not data.has_masks), [Flip("xy")] if training else [])
    if data.has_masks:
        size = tuple(side or min(own, 64 if volume else 256) for own in image.size)
        changes = [Rotate(15)] if volume else [RandomScale(0.75, 1.5), Flip()]
        return Steps(patches(data, size, batch_size), changes if training else [])
    if volume or max(image.size) <= _SMALL:
        resize = Resize(tuple(side or min(own, _SMALL) for own in image.size))
        return Steps(None, [resize, Rotate(10)] if training else [resize])
    side = side or 224
    return Steps(None, [RandomResizedCrop(side), Flip()] if training else [Resize(side), CenterCrop(side)])


def patches(data: Dataset, size: tuple[int, ...], batch_size: int) -> Patches:
    """Enough for each item to fill a batch."""
    return Patches(size, per_item=-(-batch_size // len(data)))
