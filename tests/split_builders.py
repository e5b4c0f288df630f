"""Scenes and pictures for the tests of splitting."""

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

import pixmill as pm

HALVES = {"train": 0.5, "test": 0.5}


def field_map(seed, shape=(40, 48), fields=30, classes=4):
    """Random polygons, of which some are unlabelled (0)."""
    rng = np.random.default_rng(seed)
    nearest = KDTree(rng.random((fields, 2)) * shape).query(np.indices(shape).reshape(2, -1).T)[1]
    return rng.permutation(np.arange(fields) % (classes + 1))[nearest].reshape(shape)


def scenes(*maps, **options):
    cubes = [np.random.default_rng(i).random((*labels.shape, 5), np.float32) for i, labels in enumerate(maps)]
    return pm.Dataset.from_arrays(cubes, list(maps), **options)


def labelled(part, index=0):
    return part[index].target != part.ignore_index


def covered(pixels, patch):
    """Every source pixel that the patches of `pixels` read, one patch at a time, reflected at the border."""
    before, after = patch // 2, (patch - 1) // 2
    numbers = np.pad(np.arange(pixels.size).reshape(pixels.shape), [(before, after)] * 2, "reflect")
    return {n for y, x in np.argwhere(pixels) for n in numbers[y : y + patch, x : x + patch].ravel().tolist()}


def noise(count, seed=0, side=16):
    """Pictures that are no copies of each other."""
    return list(np.random.default_rng(seed).integers(0, 256, (count, side, side, 3), np.uint8))


def write_classes(folder, count=12):
    """Class folders of PNG files."""
    for i, picture in enumerate(noise(count)):
        path = folder / ("cat", "dög")[i % 2] / f"{i:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path)
    return folder


def write_scene(folder, labels):
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "cube.npy", np.arange(labels.size * 5, dtype=np.uint16).reshape(*labels.shape, 5))
    np.save(folder / "truth.npy", labels.astype(np.uint8))
    return pm.open(folder / "cube.npy", labels=folder / "truth.npy")
