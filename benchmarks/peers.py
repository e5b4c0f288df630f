"""The same batches made with other libraries, as an expert would make them. Each function gives named epochs."""

import math
import os
import random

os.environ.update(ALBUMENTATIONS_NO_TELEMETRY="1", ALBUMENTATIONS_OFFLINE="1", NO_ALBUMENTATIONS_UPDATE="1")

import albumentations as A
import cv2
import numpy as np
import torch
from harness import CORES, MEAN, STD, in_process, normalised, on_threads


def cube(image, target, size, batch_size, noisy=False):
    """Whole batches of flipped patches gathered from a padded, normalised cube in one index_select."""
    half, bands, labelled = size // 2, image.shape[-1], target != 255
    spectra = image[labelled].astype(np.float32)
    padded = np.pad((image - spectra.mean(0)) / spectra.std(0), [(half, half), (half, half), (0, 0)], mode="reflect")
    table = torch.from_numpy(np.ascontiguousarray(padded, np.float32).reshape(-1, bands))
    rows, columns = np.nonzero(labelled)
    corners, classes = torch.from_numpy(rows * padded.shape[1] + columns), torch.from_numpy(target[labelled]).long()
    grid = torch.arange(size)[:, None] * padded.shape[1] + torch.arange(size)
    flips = torch.stack([grid, grid.flip(0), grid.flip(1), grid.flip(0, 1)]).flatten(1)

    def batch(indices):
        indices, count = torch.from_numpy(indices), len(indices)
        where = corners[indices, None] + flips[torch.randint(4, (count,))]
        x = table.index_select(0, where.view(-1)).view(count, size, size, bands)
        if noisy:
            level = torch.linalg.vector_norm(x, dim=(1, 2, 3), keepdim=True) * (10**-1.5 / math.sqrt(x[0].numel()))
            generator = torch.Generator().manual_seed(random.getrandbits(63))  # the global one is locked
            x.addcmul_(torch.randn(x.shape, generator=generator), level).mul_(torch.rand(count, 1, 1, bands) > 0.1)
        return x.permute(0, 3, 1, 2), classes[indices]

    return {
        "batched torch": in_process(batch, len(classes), batch_size),
        "batched torch on threads": on_threads(batch, len(classes), batch_size),
    }


def read_rgb(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def photos(sources, batch_size, steps, read=read_rgb, finish=normalised):
    """`sources` are paths, or arrays that are already decoded."""
    augment = A.Compose(steps)

    def batch(indices):
        images = (sources[i] if isinstance(sources[i], np.ndarray) else read(sources[i]) for i in indices)
        return finish([augment(image=image)["image"] for image in images]), torch.from_numpy(indices)

    return {"AlbumentationsX on threads": on_threads(batch, len(sources), batch_size)}


def dali(paths, batch_size):
    """On the CPU, decoding only the crop."""
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=batch_size, num_threads=CORES, device_id=None)
    def graph():
        jpegs, labels = fn.readers.file(files=[str(path) for path in paths], random_shuffle=True, initial_fill=100)
        crops = fn.decoders.image_random_crop(jpegs, device="cpu", random_area=[0.08, 1])
        images = fn.resize(crops, size=[224, 224])
        mirror = fn.random.coin_flip()
        return fn.crop_mirror_normalize(
            images, mean=255 * MEAN, std=255 * STD, mirror=mirror, output_layout="HWC"
        ), labels

    pipeline = graph()

    def epoch():
        for _ in range(len(paths) // batch_size):
            x, y = (torch.from_dlpack(part.as_tensor()) for part in pipeline.run())
            yield x.permute(0, 3, 1, 2), y.long()

    return {"DALI on the CPU": epoch}


def streets(sources, batch_size):
    """Crop first, so that only the pixels that are kept get resized."""
    augment = A.Compose([A.Resize(512, 1024), A.HorizontalFlip()])

    def sample(image, mask):
        if not isinstance(image, np.ndarray):
            image, mask = read_rgb(image), cv2.imread(str(mask), cv2.IMREAD_UNCHANGED)
        height = round(512 / random.uniform(0.5, 2))
        top, left = random.randint(0, 1024 - height), random.randint(0, 2048 - 2 * height)
        box = np.s_[top : top + height, left : left + 2 * height]
        return augment(image=image[box], mask=mask[box])

    def batch(indices):
        samples = [sample(*sources[i]) for i in indices]
        masks = np.stack([item["mask"] for item in samples], dtype=np.int64)
        return normalised([item["image"] for item in samples]), torch.from_numpy(masks)

    return {"AlbumentationsX on threads, crop first": on_threads(batch, len(sources), batch_size)}


def volume(image, mask, count, batch_size):
    """Both sample the patch straight from the scan, which is normalised once beforehand."""
    from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
    from monai.transforms import RandAffined

    scan = torch.from_numpy((image - image.mean()) / image.std()).float()[None]
    labels, angle = torch.from_numpy(mask).float()[None], math.radians(17)
    spatial = SpatialTransform(
        *((96,) * 3, 48, True),
        p_rotation=1,
        rotation=(-angle, angle),
        p_scaling=1,
        scaling=(0.8, 1.2),
        p_synchronize_scaling_across_axes=1,
        bg_style_seg_sampling=False,
        mode_seg="nearest",
    )
    affine = RandAffined(
        *(["image", "segmentation"], (96,) * 3, 1.0, (angle,) * 3),
        translate_range=[max(side - 96, 0) / 2 for side in image.shape],
        scale_range=(0.2,) * 3,
        mode=("bilinear", "nearest"),
        padding_mode="zeros",
        cache_grid=True,
    )

    def batch_of(transform):
        def batch(indices):
            samples = [transform({"image": scan, "segmentation": labels}) for _ in indices]
            return torch.stack([s["image"] for s in samples]), torch.cat([s["segmentation"] for s in samples]).long()

        return batch

    return {
        "batchgeneratorsv2 on threads": on_threads(batch_of(lambda pair: spatial(**pair)), count, batch_size),
        "MONAI on threads": on_threads(batch_of(affine), count, batch_size),
    }
