"""Small datasets whose right answers are known."""

import numpy as np
from PIL import Image

import pixmill as pm


def batches(data, sample=None, transforms=(), **options):
    options = {"normalize": None, "output": "numpy", **options}
    return list(pm.Loader(data, sample, transforms, **options))


def joined(data, sample=None, transforms=(), **options):
    """A whole epoch: images channels last, targets, item indices and windows."""
    x, y, info = zip(*batches(data, sample, transforms, info=True, **options), strict=True)
    index, window = (np.concatenate(part) for part in zip(*info, strict=True))
    return np.moveaxis(np.concatenate(x), 1, -1), np.concatenate(y), index, window


def assert_same(first, second):
    assert len(first) == len(second) > 0
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a[0], b[0])
        np.testing.assert_array_equal(a[1], b[1])


def random_image(shape, dtype=np.uint8, seed=0):
    low, high = {"int16": (-1000, 3000), "uint8": (0, 256)}.get(np.dtype(dtype).name, (0, 60000))
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def names(count):
    return [str(i) for i in range(count)]


def copies(image, mask=None, count=1):
    if mask is None:
        return pm.Dataset.from_arrays([image] * count, [0] * count)
    return pm.Dataset.from_arrays([image] * count, [mask] * count, names(int(mask.max()) + 1), ignore=[])


def coordinates(size):
    """An image whose channels hold each pixel's centre and then a 1, and a mask that numbers the pixels."""
    image = np.stack([*(np.indices(size) + 0.5), np.ones(size)], axis=-1).astype(np.float32)
    return image, np.arange(np.prod(size)).reshape(size)


def source_positions(window, size):
    """(n, *size): where a window's pixel centres lie in the source."""
    centres = np.concatenate([np.indices(size) + 0.5, np.ones((1, *size))])
    return np.tensordot(window, centres, 1)


def numbered(count, size=(6, 6)):
    """Item i is filled with i and has class i % 3."""
    return pm.Dataset.from_arrays([np.full((*size, 1), i, np.float32) for i in range(count)], np.arange(count) % 3)


def photo_folders(root, count=12, size=(40, 48), suffix="png"):
    for i in range(count):
        folder = root / "ab"[i % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random_image((*size, 3), seed=i)).save(folder / f"{i:03}.{suffix}")
    return root


def pair_folders(root, count=6, size=(40, 48)):
    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True)
    for i in range(count):
        Image.fromarray(random_image((*size, 3), seed=i)).save(root / "images" / f"{i}.png")
        Image.fromarray(random_image(size, seed=i) % 4).save(root / "masks" / f"{i}.png")
    return root


def scene(size=(30, 34), bands=20, seed=0):
    """A cube and its labels: 0 is unlabelled, and 1 to 3 are classes."""
    rng = np.random.default_rng(seed)
    return random_image((*size, bands), np.uint16, seed), rng.choice(4, size, p=[0.4, 0.45, 0.1, 0.05])
