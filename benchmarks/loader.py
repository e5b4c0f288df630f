"""The seven loader workloads beside their tuned peers, in one run.

PIXMILL_DATA=... python benchmarks/loader.py [WORD ...] [--chart FILE.png]
"""

import argparse
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import harness
import numpy as np
import peers
from harness import DATA, MEAN, PHOTOS, STD, ours
from peers import A
from PIL import Image

import pixmill as pm

LIBRARIES = ["torch", "albumentationsx", "opencv-python-headless", "monai", "batchgeneratorsv2", "nvidia-dali-cuda130"]


def cube(scratch, noisy=False):
    data = harness.indian_pines()
    transforms = [pm.Flip("xy"), *([pm.BandDrop(), pm.Noise(snr_db=30)] if noisy else [])]
    theirs = peers.cube(data[0].image, data[0].target, 11, 64, noisy)
    return ours(data, pm.Pixels(11), transforms, batch_size=64) | theirs


def photos(scratch, warm):
    sources = [peers.read_rgb(path) if warm else path for path in sorted(PHOTOS.iterdir())]
    options = {"batch_size": 50, "normalize": (MEAN, STD), "cache": warm and "auto"}
    theirs = peers.photos(sources, 50, [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()])
    theirs |= {} if warm else peers.dali(sources, 50)
    return ours(pm.open(PHOTOS), None, [pm.RandomResizedCrop(224), pm.Flip()], **options) | theirs


@cache
def street_files(scratch):
    """CamVid frames tiled to 2048 x 1024."""
    frames, pairs = sorted((DATA / "segmentation/camvid/train").iterdir()), []
    for i in range(32):
        pairs.append([scratch / "streets" / kind / f"{i}.png" for kind in ("images", "masks")])
        for folder, path in zip(("train", "trainannot"), pairs[-1], strict=True):
            names = [frames[(3 * i + k) % len(frames)].name for k in range(15)]
            tiles = [np.asarray(Image.open(DATA / "segmentation/camvid" / folder / name)) for name in names]
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.vstack([np.hstack(tiles[k : k + 5]) for k in (0, 5, 10)])[:1024, :2048]).save(path)
    return pairs


def streets(scratch, warm):
    sources = street_files(scratch)
    if warm:
        sources = [(peers.read_rgb(image), np.asarray(Image.open(mask))) for image, mask in sources]
    data = pm.open(scratch / "streets", ignore=[11])
    options = {"batch_size": 4, "normalize": (MEAN, STD), "cache": warm and "auto"}
    transforms = [pm.RandomScale(0.5, 2), pm.Flip()]
    return ours(data, pm.Patches((512, 1024)), transforms, **options) | peers.streets(sources, 4)


def volume(scratch):
    scan = harness.chest_ct(scratch)
    mask = pm.grow(scan, [(41, 285, 187)]).mask.astype(np.uint8)
    data = pm.Dataset.from_arrays([scan.array], [mask])  # in voxels, as the peers work
    transforms = [pm.Rotate(17), pm.RandomScale(0.8, 1.2)]
    theirs = peers.volume(scan.array[..., 0], mask, 32, 2)
    return ours(data, pm.Patches(96, per_item=32), transforms, batch_size=2) | theirs


WORKLOADS = {
    "cube": cube,
    "cube + band drop + noise": lambda scratch: cube(scratch, noisy=True),
    "photos, cold": lambda scratch: photos(scratch, warm=False),
    "photos, warm": lambda scratch: photos(scratch, warm=True),
    "streets, cold": lambda scratch: streets(scratch, warm=False),
    "streets, warm": lambda scratch: streets(scratch, warm=True),
    "volume": volume,
}


def chart(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure((7.5, 3.8), layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(ratios))
    for side, (label, colour) in enumerate((("channels last", "#1f6feb"), ("contiguous", "#9ec5fe"))):
        bars = axes.barh(rows + 0.38 * side - 0.19, [pair[side] for pair in ratios.values()], 0.36, color=colour)
        bars.set_label(label)
        axes.bar_label(bars, fmt="%.2fx", padding=3, fontsize=8, bbox={"color": "white", "pad": 0.5})
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(yticks=rows, yticklabels=list(ratios), xlabel="samples/s as a multiple of the fastest peer's")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only workloads whose name holds one of these")
    parser.add_argument("--chart", type=Path)
    arguments, rates, ratios = parser.parse_args(), {}, {}
    print(f"{harness.CORES} cores;", ", ".join(f"{name} {version(name)}" for name in LIBRARIES), "\n")
    print(harness.HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        for name, build in WORKLOADS.items():
            if not arguments.words or any(word in name for word in arguments.words):
                rates[name] = harness.race(build(Path(scratch)))
                ratios[name] = harness.report(name, rates[name])
    print("\nAll peers, in samples/s:")
    for name, found in rates.items():
        print(f"  {name}:", "; ".join(f"{peer} {rate:,.0f}" for peer, rate in found.items()))
    if arguments.chart:
        chart(ratios, arguments.chart)
