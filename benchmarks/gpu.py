"""ResNet-18 training on a CUDA GPU, fed by pixmill and by DataLoader; and the loader's rate on more and more cores.

PIXMILL_DATA=... python benchmarks/gpu.py [--cores 2,4,16] [--scaling]
"""

import argparse
import os
import time
from itertools import islice, repeat

import cv2
import torch
import torchvision
from harness import MEAN, PHOTOS, STD

import pixmill as pm

BATCH, SIDE, ENDLESS = 256, 224, 10_000_000
ALL_CORES = sorted(os.sched_getaffinity(0))


class Photos(torch.utils.data.Dataset):
    """OpenCV, the crop before the resize, and bytes until the batch is on the GPU."""

    def __init__(self, warm):
        self.sources = [self.read(path) if warm else path for path in sorted(PHOTOS.iterdir())]

    @staticmethod
    def read(path):
        return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)

    def __len__(self):
        return ENDLESS

    def __getitem__(self, index):
        label = index % len(self.sources)
        image = self.read(source) if isinstance(source := self.sources[label], os.PathLike) else source
        top, left, height, width = torchvision.transforms.RandomResizedCrop.get_params(
            torch.from_numpy(image).permute(2, 0, 1), (0.08, 1), (3 / 4, 4 / 3)
        )
        image = cv2.resize(image[top : top + height, left : left + width], (SIDE, SIDE))
        return torch.from_numpy(cv2.flip(image, 1) if torch.rand(()) < 0.5 else image), label


def dataloader(warm, cores):
    mean, std = (torch.tensor(255 * values, dtype=torch.float32, device="cuda") for values in (MEAN, STD))
    for x, y in torch.utils.data.DataLoader(Photos(warm), BATCH, num_workers=cores, pin_memory=True):
        yield ((x.cuda(non_blocking=True) - mean) / std).permute(0, 3, 1, 2), y.cuda(non_blocking=True)


def pixmill(warm, cores, device="cuda"):
    options = {"normalize": (MEAN, STD), "cache": warm and "auto", "channels_last": True, "epoch_length": ENDLESS}
    transforms = [pm.RandomResizedCrop(SIDE), pm.Flip()]
    for x, y in pm.Loader(pm.open(PHOTOS), None, transforms, batch_size=BATCH, shuffle=True, device=device, **options):
        yield x, y.clamp(0, 999)


def trainer():
    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet18().to("cuda", memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), 0.01, 0.9, fused=True)

    def step(x, y):
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(x), y)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return step


def rate(batches, step, cores=1, seconds=3):
    """Images a second, after enough steps to use up what was made ahead."""
    for x, y in islice(batches, 8 + 3 * cores):
        step(x, y)
    torch.cuda.synchronize()
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < seconds or count % (cores * BATCH):  # workers finish in waves
        step(*next(batches))
        count += BATCH
    torch.cuda.synchronize()
    return count / (time.perf_counter() - start)


def confine(cores):
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), ALL_CORES[:cores])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cores", default=str(len(ALL_CORES)))
    parser.add_argument("--scaling", action="store_true", help="time the loader alone")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    step = (lambda x, y: None) if arguments.scaling else trainer()
    most = rate(repeat(next(pixmill(False, 1))), step, seconds=0.1 if arguments.scaling else 2)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    if not arguments.scaling:
        print(f"With one batch kept on the GPU: {most:,.0f} images/s. Idle is the share of that which is lost.")
    for cores in map(int, arguments.cores.split(",")):
        confine(cores)
        for warm in (False, True):
            line = f"{cores:>3} cores, {'warm' if warm else 'cold'}"
            for feed in (pixmill,) if arguments.scaling else (dataloader, pixmill):
                found = rate(feed(warm, cores), step, cores, 1 if arguments.scaling else 3)
                line += f" | {feed.__name__} {found:7,.0f} images/s"
                line += "" if arguments.scaling else f", idle {max(1 - found / most, 0):4.0%}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
