"""Loader workloads other than the seven headline ones, each beside a peer set up in the same way as theirs.

PIXMILL_DATA=... python benchmarks/variety.py [WORD ...]
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import harness
import numpy as np
import peers
import torch
from harness import DATA, MEAN, PHOTOS, STD, in_process, on_threads, ours
from peers import A
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

import pixmill as pm
from pixmill import formats

RNG = np.random.default_rng(0)
CROP = [pm.RandomResizedCrop(224), pm.Flip()]
THEIR_CROP = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()]


def decoded_photos():
    return [peers.read_rgb(path) for path in sorted(PHOTOS.iterdir())]


def cube(scratch, size=11, bands=200, batch_size=64):
    sample = harness.indian_pines()[0]
    image = np.ascontiguousarray(sample.image[..., np.linspace(0, 199, bands).astype(int)])
    labels = np.where(sample.target == 255, 0, sample.target + 1)
    data, theirs = (
        pm.Dataset.from_arrays([image], [labels], ignore=[0]),
        peers.cube(image, sample.target, size, batch_size),
    )
    return ours(data, pm.Pixels(size), [pm.Flip("xy")], batch_size=batch_size) | theirs


def mnist(scratch, balance=False):
    data = pm.open(DATA / "classification/mnist")
    x, y = (
        torch.from_numpy(np.stack([s.image for s in data]) / np.float32(255)).permute(0, 3, 1, 2),
        torch.tensor(data.ids),
    )
    order = {"sampler": WeightedRandomSampler(1 / y.bincount()[y], len(y))} if balance else {"shuffle": True}
    theirs = {"DataLoader": DataLoader(TensorDataset(x, y), 128, **order).__iter__}
    return ours(data, None, [], batch_size=128, balance=balance) | theirs


def large_jpegs(scratch):
    (folder := scratch / "large").mkdir()
    for i, path in enumerate(sorted((DATA / "classification/exif_orientation").iterdir())):
        tile = np.asarray(Image.open(path).resize((1500, 1000)))
        Image.fromarray(np.tile(tile, (4, 4, 1))).save(folder / f"{i}.jpg", quality=90)
    reduced = partial(cv2.imread, flags=cv2.IMREAD_REDUCED_COLOR_4)
    steps = [A.SmallestMaxSize(256, interpolation=cv2.INTER_AREA), A.CenterCrop(224, 224)]
    theirs = peers.photos(sorted(folder.iterdir()), 4, steps, lambda path: reduced(str(path))[..., ::-1])
    transforms = [pm.Resize(256), pm.CenterCrop(224)]
    return ours(pm.open(folder), None, transforms, batch_size=4, normalize=(MEAN, STD), cache=False) | theirs


def sixteen_bits(scratch):
    def finish(images):
        return torch.from_numpy(np.stack(images, dtype=np.float32)).sub_(3e4).mul_(1e-4).permute(0, 3, 1, 2)

    images = [image * np.uint16(257) for image in decoded_photos()]
    theirs = peers.photos(images, 50, THEIR_CROP, finish=finish)
    return ours(pm.Dataset.from_arrays(images), None, CROP, batch_size=50, normalize=(3e4, 1e4)) | theirs


def photos_with(scratch, transform, step):
    theirs = peers.photos(decoded_photos(), 50, [*THEIR_CROP, *step])
    return ours(pm.open(PHOTOS), None, [*CROP, *transform], batch_size=50, normalize=(MEAN, STD)) | theirs


def erase(image, target, rng):
    top, left = rng.integers(160, size=2)
    image[top : top + 64, left : left + 64] = 0
    return image, target


def their_erase(image, **_):
    return erase(image.copy(), None, RNG)[0]


def grid(scratch):
    data = pm.open(DATA / "segmentation/camvid").splits["train"]
    boxes = [np.s_[top : top + 128, left : left + 128] for top in (0, 116, 232) for left in (0, 117, 235, 352)]
    tiles = [(sample.image[box], sample.target[box]) for sample in data for box in boxes]

    def batch(indices):
        images, masks = zip(*(tiles[i] for i in indices), strict=True)
        return harness.normalised(images), torch.from_numpy(np.stack(masks, dtype=np.int64))

    theirs = {"slices on threads": on_threads(batch, len(tiles), 32), "slices": in_process(batch, len(tiles), 32)}
    return ours(data, pm.Grid(128, 10), [], batch_size=32, normalize=(MEAN, STD)) | theirs


def small_files(scratch):
    for i, sample in zip(range(3000), pm.open(DATA / "classification/mnist"), strict=False):
        (folder := scratch / "digits" / str(sample.target)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(sample.image[..., 0]).save(folder / f"{i}.png")
    folders = ImageFolder(scratch / "digits", ToTensor(), loader=Image.open)
    theirs = DataLoader(folders, 128, True, num_workers=harness.CORES, persistent_workers=True)
    return ours(pm.open(scratch / "digits"), None, [], batch_size=128, cache=False) | {"DataLoader": theirs.__iter__}


def slow_storage(scratch):
    """Cold photos with 20 ms added to every read, beside the same loader without it."""
    read = formats.read_raster

    def delayed(epoch):
        with patch.object(formats, "read_raster", lambda *a, **k: time.sleep(0.02) or read(*a, **k)):
            yield from epoch()

    options = {"batch_size": 50, "normalize": (MEAN, STD), "cache": False, "epoch_length": 1500}
    loaders = {name: partial(delayed, epoch) for name, epoch in ours(pm.open(PHOTOS), None, CROP, **options).items()}
    return loaders | {"pixmill, no delay": ours(pm.open(PHOTOS), None, CROP, **options)["channels last"]}


WORKLOADS = {
    **{f"cube, patch {size}": partial(cube, size=size) for size in (5, 27)},
    **{f"cube, {bands} bands": partial(cube, bands=bands) for bands in (3, 30, 600)},
    **{f"cube, batch {size}": partial(cube, batch_size=size) for size in (1, 1024)},
    "MNIST": mnist,
    "MNIST, balanced": partial(mnist, balance=True),
    "MNIST as PNG files, cold": small_files,
    "24-megapixel JPEGs, cold": large_jpegs,
    "16-bit photos": sixteen_bits,
    "photos, rotation and colour jitter": partial(
        photos_with,
        transform=[pm.Rotate(15), pm.ColorJitter(0.2, 0.2, 0.2, 0.1)],
        step=[A.Rotate((-15, 15), p=1), A.ColorJitter((0.8, 1.2), (0.8, 1.2), (0.8, 1.2), (-0.1, 0.1), p=1)],
    ),
    "photos, a Python function": partial(photos_with, transform=[erase], step=[A.Lambda(image=their_erase)]),
    "CamVid, Grid": grid,
    "photos, cold, 20 ms for each read": slow_storage,
}

if __name__ == "__main__":
    print(harness.HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        for name, build in WORKLOADS.items():
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                harness.report(name, harness.race(build(Path(scratch)), seconds=0.3, rounds=3))
