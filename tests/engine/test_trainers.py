"""The loader inside real trainers and real processes."""

import os
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from engine_data import assert_same, joined, numbered, photo_folders
from hypothesis import given
from hypothesis import strategies as st
from processes import run, torchrun
from torch.utils.data import DataLoader

import pixmill as pm
from pixmill.loader.schedule import Schedule

EXAMPLES = Path(__file__).parents[2] / "examples"
AUGMENT = [pm.RandomResizedCrop(8), pm.Noise(20)]


@given(st.integers(1, 60), st.integers(1, 7), st.integers(1, 9), st.booleans(), st.data())
def test_ranks_share_every_position_once_and_training_ranks_stay_in_step(length, size, ranks, training, data):
    start = data.draw(st.integers(0, length - 1))
    plans = [Schedule(start, length, size, rank, ranks, training, False) for rank in range(ranks)]
    spans = [plan.positions(0, len(plan)) for plan in plans]
    spans = [span for positions, edges in spans for span in np.split(positions, edges)[1:-1]]
    taken = sorted(position for span in spans for position in span)
    assert all(0 < len(span) <= size for span in spans)
    assert taken == list(range(start, start + len(taken)))
    if training:
        assert len({len(plan) for plan in plans}) == 1 and length <= taken[-1] + 1 < length + ranks
    else:
        assert taken[-1] == length - 1


RANK = """
import sys, torch, pixmill as pm
from torch import distributed
sound, damaged, out = sys.argv[1:]
options = dict(transforms=[pm.RandomResizedCrop(8), pm.Noise(20)], normalize=None, info=True, cache="disk")
train = pm.Loader(pm.open(sound), batch_size=2, shuffle=True, **options)
distributed.init_process_group("gloo")
found = {"length": len(train), "first": [train.next_batch() for _ in range(2)], "state": train.state_dict()}
found["epoch"] = list(train)
found["few"] = list(pm.Loader(pm.open(sound).subset([0, 1]), **options))
found["all"] = list(pm.Loader(pm.open(sound), batch_size=4, **options))
found["steps"] = 0
for x, y, _ in pm.Loader(pm.open(damaged), batch_size=1, shuffle=True, on_error="skip", **options):
    distributed.all_reduce(x.sum())
    found["steps"] += 1
torch.save(found, f"{out}/{distributed.get_rank()}.pt")
distributed.destroy_process_group()
"""


def test_three_gloo_ranks_shard_resume_on_one_and_skip_in_step(tmp_path):
    sound, damaged = photo_folders(tmp_path / "sound", 21), photo_folders(tmp_path / "damaged", 10)
    for path in sorted(damaged.rglob("*.png"))[1::2]:
        path.write_bytes(b"")
    (tmp_path / "rank.py").write_text(RANK)
    torchrun(3, tmp_path / "rank.py", sound, damaged, tmp_path)
    ranks = [torch.load(tmp_path / f"{rank}.pt", weights_only=False) for rank in range(3)]

    def in_step_order(name):
        steps = zip(*(rank[name] for rank in ranks), strict=True)
        return torch.cat([x for step in steps for x, *_ in step]).permute(0, 2, 3, 1)

    alone = joined(pm.open(sound), None, AUGMENT, shuffle=True)[0]
    assert [rank["length"] for rank in ranks] == [4, 4, 4]
    np.testing.assert_array_equal(in_step_order("epoch"), alone)
    resumed = pm.Loader(pm.open(sound), None, AUGMENT, batch_size=5, shuffle=True, normalize=None)
    resumed.load_state_dict(ranks[1]["state"])
    rest = torch.cat([x for x, _ in resumed]).permute(0, 2, 3, 1)
    np.testing.assert_array_equal(torch.cat([in_step_order("first"), rest]), alone)
    for name, count in (("few", 2), ("all", 21)):
        assert sorted(i for rank in ranks for *_, info in rank[name] for i in info.index.tolist()) == list(range(count))
    assert [rank["steps"] for rank in ranks] == [4, 4, 4]


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen, self.validated = torch.nn.Parameter(torch.zeros(())), [], []

    def training_step(self, batch):
        self.seen.append(batch)
        return self.weight * batch[0].mean()

    def validation_step(self, batch):
        self.validated += batch[0][:, 0, 0, 0].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.parametrize("step", [2, 5, 7])
def test_lightning_trains_validates_and_resumes_from_a_checkpoint(tmp_path, step):
    def loader():
        return pm.Loader(numbered(19), None, AUGMENT, batch_size=4, shuffle=True)

    def fit(**options):
        every = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=3, callbacks=every, **quiet)
        trainer.fit(model := Recorder(), loader(), pm.Loader(numbered(7), batch_size=2, normalize=None), **options)
        return model

    whole, plain = fit(), loader()
    assert_same(whole.seen, [*plain, *plain, *plain])
    assert whole.validated == [0, 1, 2, 3] + list(range(7)) * 3
    assert_same(fit(ckpt_path=tmp_path / f"step={step}.ckpt").seen, whole.seen[step:])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_stock_dataloader_gets_the_same_samples(tmp_path, start):
    loader = pm.Loader(pm.open(photo_folders(tmp_path)), None, AUGMENT, batch_size=5, shuffle=True)
    expected, view = [list(loader), list(loader)], loader.as_dataset()
    stock = DataLoader(view, batch_size=5, num_workers=2, multiprocessing_context=start, persistent_workers=True)
    for epoch in range(2):
        view.set_epoch(epoch)
        assert_same(list(stock), expected[epoch])


@pytest.mark.parametrize(
    ("name", "says"),
    [("lightning_trainer", "steps: 6"), ("keras_jax", "epochs: 2"), ("stock_dataloader", "samples: 12")],
)
def test_single_process_examples(tmp_path, name, says):
    env = os.environ | {"KERAS_BACKEND": "jax", "KERAS_HOME": str(tmp_path)}
    assert says in run(EXAMPLES / f"{name}.py", photo_folders(tmp_path / "photos"), cwd=tmp_path, env=env)


@pytest.mark.parametrize(("name", "says"), [("ddp", "of 12"), ("accelerate_loop", "epoch: 5")])
def test_two_rank_examples(tmp_path, monkeypatch, name, says):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "1")
    assert says in torchrun(2, EXAMPLES / f"{name}.py", photo_folders(tmp_path / "photos"), cwd=tmp_path)
