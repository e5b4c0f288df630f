"""Region growing against SimpleITK's ConfidenceConnected, in one run. Every mask is compared voxel for voxel.

PIXMILL_DATA=data python benchmarks/grow.py [--table] [--opencl]
"""

import argparse
import os
import tarfile
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import sparse

import pixmill as pm

LUNG = (41, 285, 187)


def chest():
    archive = Path(os.environ["PIXMILL_DATA"], "volumes/lidc_chest_ct/LIDC-IDRI-0001.tar.bz2")
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
        return np.array(pm.read(next(Path(folder).rglob("*.dcm")).parent).array[..., 0])


def maze(side, rng):
    """A random spanning tree of corridors, one voxel wide."""
    cells = (side // 2,) * 3
    ids = np.arange(np.prod(cells)).reshape(cells)
    ends = [np.concatenate([ids.swapaxes(0, a)[part].ravel() for a in range(3)]) for part in (np.s_[:-1], np.s_[1:])]
    tree = sparse.csgraph.minimum_spanning_tree(sparse.coo_array((1 + rng.random(len(ends[0])), ends), (ids.size,) * 2))
    a, b = (np.array(np.unravel_index(end, cells)) for end in tree.nonzero())
    volume = np.zeros((side,) * 3, np.int16)
    volume[::2, ::2, ::2] = volume[tuple(a + b)] = 100
    return volume


def serpentine(side):
    """One corridor that winds through the whole volume, so the flood's front is a single voxel."""
    volume = np.zeros((side,) * 3, np.int16)
    volume[::2, ::2] = volume[::2, 1:-1:4, -1] = volume[::2, 3:-1:4, 0] = 100
    volume[1:-1:4, -2, 0] = volume[3:-1:4, 0, 0] = 100
    return volume


def best(work, runs):
    """The quickest of some runs, or of two where they take seconds."""
    times = []
    while len(times) < runs and (len(times) < 2 or min(times) < 1):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare(name, volume, seed, devices, iterations=10, multiplier=2.5):
    image = sitk.GetImageFromArray(volume)
    peer, grown = best(partial(sitk.ConfidenceConnected, image, [seed[::-1]], iterations, multiplier, 1), 2)
    expected = sitk.GetArrayViewFromImage(grown) != 0
    line = f"{name:<34}{iterations:>3}  SimpleITK {peer * 1e3:8.1f} ms {expected.sum():>11,}"
    for device in devices:
        own, region = best(partial(pm.grow, volume, [seed], multiplier, iterations, device=device), 7)
        assert np.array_equal(region.mask, expected), f"{name}: the {device} mask differs"
        line += f" | {device} {own * 1e3:7.1f} ms {region.voxels:>11,} {peer / own:6.0f}x"
    print(line, flush=True)


def extra_memory(name, volume):
    tracemalloc.start()
    mask = pm.grow(volume, [LUNG], iterations=10).mask
    extra = tracemalloc.get_traced_memory()[1] - mask.nbytes
    tracemalloc.stop()
    print(f"{name}: peak memory besides the mask is {extra / volume.nbytes:.2f} of the volume's size")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", action="store_true", help="1, 2, 5, 7, 9, 10 and 12 iterations, on both back ends")
    parser.add_argument("--opencl", action="store_true", help="also time the OpenCL back end")
    parser.add_argument("--slices", type=int, default=344, help="of the large scan")
    parser.add_argument("--side", type=int, default=192, help="of the synthetic volumes: a multiple of 4")
    options = parser.parse_args()
    devices = ["cpu", "opencl"] if options.opencl or options.table else ["cpu"]
    if "opencl" in devices:
        from pixmill.growing.opencl import device_name

        print(f"OpenCL device: {device_name()}")

    print("Case, iterations; then time and voxels for each, and how many times faster than SimpleITK")
    scan = chest()
    large = np.pad(scan, ((0, options.slices - len(scan)), (0, 0), (0, 0)), "symmetric")
    for volume in (scan, large):
        for iterations in (1, 2, 5, 7, 9, 10, 12) if options.table else (10,):
            compare(f"chest CT, 512 x 512 x {len(volume)}", volume, LUNG, devices, iterations)
    extra_memory("large chest CT", large)

    large[100:106, 100:106, 100:106] += 20_000
    compare("216 voxels in the large scan", large, (102, 102, 102), devices)

    rng, side = np.random.default_rng(0), options.side
    compare("noise", rng.normal(0, 100, (side,) * 3).astype(np.int16), (side // 2,) * 3, devices)
    # Corridors of one value are the hardest case: SimpleITK stops after its first iteration.
    compare("maze", maze(side, rng), (0, 0, 0), devices, multiplier=0.1)
    compare("serpentine along x", serpentine(side), (0, 0, 0), devices, multiplier=0.1)
    compare("serpentine along z", serpentine(side).T.copy(), (0, 0, 0), devices, multiplier=0.1)


if __name__ == "__main__":
    main()
