"""Distributed training. The Loader shards itself, so there is no DistributedSampler.

torchrun --standalone --nproc-per-node 2 examples/ddp.py CLASS_FOLDERS
"""

import sys

import torch
from torch import distributed, nn

import pixmill as pm

distributed.init_process_group("gloo")
data = pm.open(sys.argv[1])
loader = pm.Loader(data, transforms=[pm.RandomResizedCrop(32)], batch_size=4, shuffle=True)
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, len(data.classes))))
optimiser = torch.optim.SGD(model.parameters(), 0.01)

for _ in range(2):
    for x, y in loader:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()

# Ranks may get different numbers of evaluation batches, so use the bare module and sum at the end.
tally = torch.zeros(2, dtype=torch.int64)
with torch.no_grad():
    for x, y in pm.Loader(data, transforms=[pm.Resize((32, 32))], normalize=loader.stats):
        tally += torch.tensor([(model.module(x).argmax(1) == y).sum(), len(y)])
distributed.all_reduce(tally)
if distributed.get_rank() == 0:
    print(f"right on its own training data: {tally[0]} of {tally[1]}")
distributed.destroy_process_group()
