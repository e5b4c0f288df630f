"""Pictures and masks that survive JPEG and resizing as photographs do, for the tests of checking."""

import numpy as np
from PIL import Image


def picture(seed, size=(96, 72)):
    blobs = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def mask(seed, size=(96, 72), ids=(0, 1, 2, 3, 4)):
    blocks = np.random.default_rng(seed).permutation(np.resize(np.array(ids, np.uint8), 48)).reshape(6, 8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def class_folders(root):
    """train and val, each with cat and dog, each with three pictures named 0.jpg to 11.jpg."""
    for n in range(12):
        save(picture(n), root / ("train", "val")[n // 6] / ("cat", "dog")[n // 3 % 2] / f"{n}.jpg", quality=92)
    return root


def pairs(root, ids=(0, 1, 2, 3, 4), count=6):
    for n in range(count):
        save(picture(n), root / "images" / f"{n}.png")
        save(mask(n, ids=ids), root / "masks" / f"{n}.png")
    return root
