"""Distributed training. The Loader shards itself, so there is no DistributedSampler.

torchrun --standalone --nproc-per-node 2 examples/ddp.py CLASS_FOLDERS
"""

import sys

import torch
from torch import distributed, nn

import pixmill as pm

data = pm.open(sys.argv[1])
loader = pm.Loader(data, transforms=[pm.RandomResizedCrop(32)], batch_size=4, shuffle=True)
network = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, len(data.classes)))
optimiser = torch.optim.SGD(network.parameters(), 0.01)
distributed.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(network)

for _ in range(2):
    for x, y in loader:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()

# Ranks may get different numbers of evaluation batches, so use the bare network and sum at the end.
tally = torch.zeros(2, dtype=torch.int64)
with torch.no_grad():
    for x, y in pm.Loader(data, transforms=[pm.Resize((32, 32))], normalize=loader.stats):
        tally += torch.tensor([(network(x).argmax(1) == y).sum(), len(y)])
distributed.all_reduce(tally)
if distributed.get_rank() == 0:
    print(f"right on its own training data: {tally[0]} of {tally[1]}")
del model  # it holds the process group, whose threads can abort a process that exits under them
distributed.destroy_process_group()
