"""Small datasets on disk."""

import numpy as np
from PIL import Image


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array) if path.suffix == ".npy" else Image.fromarray(np.asarray(array, np.uint8)).save(path)
    return path


def photos(root, *names):
    for name in names:
        save(root / name, np.zeros((4, 6, 3)))
    return root


def mask(*ids):
    """A mask for one of `photos`, whose first pixels are these ids."""
    return np.resize(ids, (4, 6))


def pairs(root, *masks):
    for number, ids in enumerate(masks):
        photos(root, f"images/{number}.png")
        save(root / f"masks/{number}.png", mask(*ids))
    return root


def named(data, root):
    """Each image's class, by its path below the root."""
    return {s.path.relative_to(root).as_posix(): data.classes[s.target] for s in data}


def sizes(data):
    return {name: len(part) for name, part in data.splits.items()}


def paired(data, root):
    """Each image's mask, by their paths below the root."""
    columns = (data.catalog.images, data.catalog.masks)
    return dict(zip(*([path[len(str(root)) + 1 :] for path in column] for column in columns), strict=True))
