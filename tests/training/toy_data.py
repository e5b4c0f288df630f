"""Small datasets whose answers are known, and which a tiny network learns in a few steps."""

import numpy as np
from PIL import Image
from torch import nn

import pixmill as pm

COLOURS = {"blue": (40, 60, 200), "green": (40, 190, 60), "red": (200, 50, 40)}


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


def noisy(rng, colours):
    return (colours + rng.normal(0, 25, colours.shape)).clip(0, 255).astype(np.uint8)


def class_folders(root, names=tuple(COLOURS), count=20, seed=0, side=16):
    rng = np.random.default_rng(seed)
    for name in names:
        for i in range(count):
            save(root / name / f"{i}.png", noisy(rng, np.broadcast_to(COLOURS[name.lower()], (side, side, 3))))
    return root


def mask_folders(root, count=12, seed=0):
    """Images of several sizes in blocks of colour, whose masks hold the ids 10, 20 and 30, and 255 in one row."""
    rng = np.random.default_rng(seed)
    for i in range(count):
        ids = rng.integers(3, size=(3 + i % 2, 4 + i % 3)).repeat(8, 0).repeat(8, 1)
        save(root / "images" / f"{i}.png", noisy(rng, np.array(list(COLOURS.values()))[ids]))
        mask = (10 * ids + 10).astype(np.uint8)
        mask[0] = 255
        save(root / "masks" / f"{i}.png", mask)
    return root


MASK_CLASSES = {"classes": {10: "blue", 20: "green", 30: "red"}, "ignore": [255]}


def scene_files(root, bands=12, classes=3, seed=0):
    """A cube of 8-pixel fields with a spectrum for each class. Labels are 2, 4 and so on, and 0 on the paths."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(classes, size=(7, 8)).repeat(8, 0).repeat(8, 1)
    cube = rng.uniform(1000, 3000, (classes, bands))[ids] + rng.normal(0, 60, (*ids.shape, bands))
    labels = (2 * ids + 2).astype(np.uint8)
    labels[::8] = labels[:, ::8] = 0
    root.mkdir(exist_ok=True)
    np.save(root / "cube.npy", cube.astype(np.uint16))
    np.save(root / "labels.npy", labels)
    return pm.open(root / "cube.npy", labels=root / "labels.npy")


def per_pixel(channels, classes):
    return nn.Conv2d(channels, classes, 1)


def per_picture(channels, classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(channels, classes))
