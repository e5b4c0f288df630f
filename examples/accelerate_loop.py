"""A step-based loop under accelerate. The Loader needs no `prepare`: it shards itself and fills the device.

accelerate launch examples/accelerate_loop.py CLASS_FOLDERS
"""

import sys

import torch
from accelerate import Accelerator
from torch import nn

import pixmill as pm

data = pm.open(sys.argv[1])
model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, len(data.classes)))
optimiser = torch.optim.SGD(model.parameters(), 0.01)
accelerator = Accelerator()
loader = pm.Loader(data, transforms=[pm.RandomResizedCrop(32)], batch_size=4, shuffle=True, device=accelerator.device)
model, optimiser = accelerator.prepare(model, optimiser)
accelerator.register_for_checkpointing(loader)  # save_state and load_state then keep its position

for _ in range(10):
    x, y = loader.next_batch()
    optimiser.zero_grad()
    accelerator.backward(nn.functional.cross_entropy(model(x), y))
    optimiser.step()
accelerator.print("epoch:", loader.epoch)
accelerator.wait_for_everyone()
del model  # it holds the process group, whose threads can abort a process that exits under them
accelerator.free_memory()
accelerator.end_training()
