"""Import, --help and the first batch, each in a new process. Run: PIXMILL_DATA=... python benchmarks/startup.py"""

import os
import subprocess
import sys
import tempfile
import time

FIRST_BATCH = """
import os, time, torch, pixmill as pm
pm.open, pm.Loader
root, start = os.environ["PIXMILL_DATA"], time.perf_counter()
next(iter(pm.Loader({}, shuffle=True)))
print(time.perf_counter() - start)
"""
PINES = 'root + "/hyperspectral/indian_pines/Indian_pines_'
PIPELINES = {
    "cube": f'pm.open({PINES}corrected.npy", {PINES}gt.npy"), pm.Pixels(11), [pm.Flip("xy"), pm.Noise(30)]',
    "photos": 'pm.open(root + "/classification/imagenet_sample"), None, [pm.RandomResizedCrop(224), pm.Flip()]',
    "CamVid": 'pm.open(root + "/segmentation/camvid"), pm.Patches(256), [pm.RandomScale(0.5, 2)], batch_size=8',
    "volumes": 'pm.open(root + "/volumes/msd_hippocampus"), pm.Patches(32), [pm.Rotate(15)], batch_size=2',
}


def python(*arguments, **variables):
    start = time.perf_counter()
    result = subprocess.run([sys.executable, *arguments], env=os.environ | variables, capture_output=True, check=True)
    return time.perf_counter() - start, result.stdout


def quickest(*arguments):
    return min(python(*arguments)[0] for _ in range(15))


numpy = quickest("-c", "import numpy")
for name, arguments in {"import pixmill": ("-c", "import pixmill"), "--help": ("-m", "pixmill", "--help")}.items():
    print(f"{name}: {quickest(*arguments) / numpy:.2f}x import numpy ({numpy * 1e3:.0f} ms)")
for name, pipeline in PIPELINES.items():
    with tempfile.TemporaryDirectory() as kernels:
        times = [float(python("-c", FIRST_BATCH.format(pipeline), NUMBA_CACHE_DIR=kernels)[1]) for _ in range(3)]
    print(f"first batch of {name}: {times[0]:.1f} s with compiling, then {min(times[1:]):.2f} s")
