"""A slow line in a loader's worker, under each trainer's callback. One launch runs them all."""

import sys
import time
from pathlib import Path

import lightning.pytorch as pl
import torch
import transformers
from torch.utils.data import DataLoader

from torsh_widget.integrations import huggingface, lightning

from ..frameworks import lightning_jobs
from .planted import Items, Net

STEPS = 45


class Lit(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = Net()

    def training_step(self, pair, _):
        return self.net(pair[0]).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


class Model(Net):
    def forward(self, x):
        return {"loss": super().forward(x).square().mean()}


def collate(pairs):
    time.sleep(0.06)
    return {"x": torch.stack([x for x, _ in pairs])}


if __name__ == "__main__":
    loader = DataLoader(Items(STEPS, decoding=0.06), num_workers=1)
    lightning_jobs.trainer([lightning.TorshCallback("lightning")], max_epochs=1).fit(Lit(), loader)
    arguments = transformers.TrainingArguments(
        Path(sys.argv[1], "out"),
        num_train_epochs=1,
        per_device_train_batch_size=1,
        dataloader_num_workers=1,
        remove_unused_columns=False,
        save_strategy="no",
        report_to=[],
        use_cpu=True,
    )
    callbacks = [huggingface.TorshCallback("trainer")]
    transformers.Trainer(Model(), arguments, collate, Items(STEPS), callbacks=callbacks).train()
