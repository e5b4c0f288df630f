"""Run by torchrun: trains inside a process group of the caller's own, by the clock and by epochs."""

import gc
import sys
from pathlib import Path

import torch.distributed.nn  # imported later, it would keep the group's threads alive until exit
from toy_data import MASK_CLASSES

import pixmill as pm

root = Path(sys.argv[1])
torch.distributed.init_process_group("gloo")
pm.train(root / "cube.npy", root / "scene-run", minutes=0.01, size=3, labels=root / "labels.npy")
pm.train(root / "masks", root / "mask-run", epochs=2, model="test_resnet", pretrained=False, **MASK_CLASSES)
gc.collect()
torch.distributed.destroy_process_group()
