"""The same samples through a stock DataLoader, for tools such as Fabric that accept nothing else.

python examples/stock_dataloader.py CLASS_FOLDERS
"""

import sys

from torch.utils.data import DataLoader

import pixmill as pm

if __name__ == "__main__":
    samples = pm.Loader(pm.open(sys.argv[1]), transforms=[pm.RandomResizedCrop(32)], shuffle=True).as_dataset()
    loader = DataLoader(samples, batch_size=4, num_workers=2, persistent_workers=True)
    for epoch in range(2):
        samples.set_epoch(epoch)
        print("samples:", sum(len(y) for _, y in loader))
