"""A Loader in Lightning's Trainer, with a checkpoint that resumes mid-epoch.

python examples/lightning_trainer.py CLASS_FOLDERS
"""

import sys

import lightning
import torch

import pixmill as pm


class Classifier(lightning.LightningModule):
    def __init__(self, classes):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, classes))

    def training_step(self, batch):
        x, y = batch
        return torch.nn.functional.cross_entropy(self.net(x), y)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


data = pm.open(sys.argv[1])
loader = pm.Loader(data, transforms=[pm.RandomResizedCrop(32)], batch_size=4, shuffle=True)
model = Classifier(len(data.classes))

# The checkpoint holds the loader's state. Pass it to fit as ckpt_path to go on from the same sample.
trainer = lightning.Trainer(max_epochs=2, logger=False)
trainer.fit(model, loader)
print("steps:", trainer.global_step)
