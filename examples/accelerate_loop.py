"""A step-based loop under accelerate. The Loader needs no `prepare`: it shards itself and fills the device.

accelerate launch examples/accelerate_loop.py CLASS_FOLDERS
"""

import sys

import torch
from accelerate import Accelerator
from torch import nn

import pixmill as pm

accelerator = Accelerator()
data = pm.open(sys.argv[1])
loader = pm.Loader(data, transforms=[pm.RandomResizedCrop(32)], batch_size=4, shuffle=True, device=accelerator.device)
model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, len(data.classes)))
model, optimiser = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.01))
accelerator.register_for_checkpointing(loader)  # save_state and load_state then keep its position

for _ in range(10):
    x, y = loader.next_batch()
    optimiser.zero_grad()
    accelerator.backward(nn.functional.cross_entropy(model(x), y))
    optimiser.step()
accelerator.print("epoch:", loader.epoch)
accelerator.wait_for_everyone()
accelerator.end_training()
