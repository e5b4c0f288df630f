"""pm.check against decoding every file once, and how well it finds planted copies.

    PIXMILL_DATA=... python benchmarks/check.py [speed] [copies] [scale] [--quick]

The duplicate thresholds were chosen on the even-numbered pictures of each set, so `copies` uses the odd ones.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

import imagecodecs
import numpy as np
import simplejpeg
from PIL import Image, ImageOps

import pixmill as pm
from pixmill import duplicates
from pixmill.system import cores

DATA = Path(os.environ["PIXMILL_DATA"])
QUICK = "--quick" in sys.argv
SETS = {
    "dermoscopy": "dermoscopy/isic_224",
    "CamVid": "segmentation/camvid",
    "ImageNet": "classification/imagenet_sample",
    "VOC": "segmentation/voc2012",
}
CHANGES = ("exact", "re-encoded", "resized", "flipped", "all three")


def decode(path):
    """The fastest decoder of each format, with nothing around it. Palette masks stay indices."""
    data = Path(path).read_bytes()
    if data.startswith(b"\xff\xd8"):
        return simplejpeg.decode_jpeg(data).shape
    if data[25] == 3:
        return np.asarray(Image.open(path)).shape
    return imagecodecs.spng_decode(data).shape


def fastest(*jobs):
    """Each job's best time, with the jobs taking turns so that they meet the same load."""
    times = np.zeros((2 if QUICK else 8, len(jobs)))
    for turn, job in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[job]()
        times[turn, job] = time.perf_counter() - start
    return times.min(axis=0)


def speed(name, folder):
    catalog = pm.open(folder).catalog
    files = [*catalog.images, *(catalog.masks or ())]

    def decode_all():
        with ThreadPoolExecutor(cores()) as pool:
            runs = [files[start :: 16 * cores()] for start in range(16 * cores())]
            list(pool.map(lambda run: [decode(path) for path in run], runs))

    peer, ours = fastest(decode_all, lambda: pm.check(folder))
    print(
        f"{name:11} {len(files):5} files: decoding {peer:.3f} s, check {ours:.3f} s, {ours / peer:.2f}x (target 1.5x)"
    )


def plant(source, change, stem, rng):
    """Write a changed copy: JPEG quality 30-95, scale 0.3-1.5 with any of five filters, a flip on either axis."""
    picture = ImageOps.exif_transpose(Image.open(source)).convert("RGB")
    if change in ("resized", "all three"):
        scale = rng.uniform(0.3, 1.5)
        resample = Image.Resampling[rng.choice(["NEAREST", "BOX", "BILINEAR", "BICUBIC", "LANCZOS"])]
        picture = picture.resize((round(picture.width * scale), round(picture.height * scale)), resample)
    if change in ("flipped", "all three"):
        picture = (ImageOps.mirror, ImageOps.flip)[rng.integers(2)](picture)
    path = stem.with_suffix(".bmp" if change == "exact" else ".jpg")
    picture.save(path, quality=int(rng.integers(30, 96)) if change in ("re-encoded", "all three") else 90)
    return path


def copies(name, folder):
    """Half of the pictures get one copy each. Precision and recall count pairs."""
    rng = np.random.default_rng(0)
    originals = sorted(pm.open(folder).catalog.images)[1 :: 20 if QUICK else 2]
    planted, found, false = Counter(), Counter(), 0
    for _ in range(1 if QUICK else max(2, 500 // len(originals))):
        sources = rng.permutation(len(originals))[: len(originals) // 2].tolist()
        changes = {(source, len(originals) + n): CHANGES[n % len(CHANGES)] for n, source in enumerate(sources)}
        with tempfile.TemporaryDirectory() as scratch:
            made = [plant(originals[a], change, Path(scratch, str(b)), rng) for (a, b), change in changes.items()]
            clusters = duplicates.find(pm.Dataset.from_files([*originals, *made]))
        pairs = {pair for cluster in clusters for pair in combinations(cluster, 2)}
        planted.update(changes.values())
        found.update(changes[pair] for pair in pairs & changes.keys())
        false += len(pairs - changes.keys())
    print(
        f"{name:11} {len(originals):4} pictures, {planted.total():4} copies: "
        f"precision {found.total() / (found.total() + false):.1%}, recall {found.total() / planted.total():.1%} ("
        + ", ".join(f"{change} {found[change]}/{count}" for change, count in planted.items())
        + ")"
    )


def scale():
    """Search among fingerprints of look-alikes (one picture plus faint smooth noise) and blanks, with 1% copies."""
    rng, base = np.random.default_rng(0), np.add.outer(np.arange(24) * 4.0, np.arange(24) * 3.0)
    blur = np.exp(-(np.subtract.outer(np.arange(24), np.arange(24)) ** 2) / 8)
    for count in (1000, 10_000) if QUICK else (10_000, 100_000, 1_000_000):
        prints, planted = np.zeros(count, duplicates.FINGERPRINT), count // 100
        for index in range(count - planted):
            cells = base + blur @ rng.normal(0, 1.5, (24, 24)) @ blur
            versions = {index: cells * (index % 10 < 9)}
            if index < planted:
                versions = {index: cells, count - planted + index: cells[:, ::-1] + rng.normal(0, 0.6, (24, 24))}
            for place, version in versions.items():
                raster = pm.Raster((version + 40).clip(0, 255).round().astype(np.uint8)[..., None])
                duplicates.record(prints, place, raster, duplicates.blocks(raster))
        prints["sides"] = 240  # as if each cell were the mean of 10 x 10 pixels
        duplicates.clusters(prints[:100])
        start = time.perf_counter()
        clusters = duplicates.clusters(prints)
        seconds = time.perf_counter() - start
        hits = sum(cluster == [cluster[0], count - planted + cluster[0]] for cluster in clusters)
        print(f"{count:9,} items: {seconds:.2f} s, {hits}/{planted} copies found, {len(clusters) - hits - 1} false")


if __name__ == "__main__":
    chosen = [word for word in sys.argv[1:] if word != "--quick"] or ["speed", "copies"]
    for job in (speed, copies):
        for name, folder in SETS.items() if job.__name__ in chosen else ():
            job(name, DATA / folder)
    if "copies" in chosen:
        digits = pm.open(DATA / "classification/mnist")
        print(f"MNIST: {len(duplicates.find(digits))} clusters among {len(digits):,} different digits")
    if "scale" in chosen:
        scale()
