"""Trains once for each name that `watch` can do without, in a child whose PyTorch lacks it while we load."""

import json
import multiprocessing
import pkgutil
import sys
import warnings
from importlib import import_module
from pathlib import Path

import lightning
import pytest
import torch
import torch._dynamo
from torch import nn

import torsh_widget as tw
from torsh_widget.integrations.lightning import TorshCallback

from ..checkout import without_git
from .lacking_names import LACKING, RENAMED, STEPS


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())

    def forward(self, x):
        return self.layers(x).exp().mean()

    def training_step(self, x):
        return self(x)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def load_without(spellings):
    with pytest.MonkeyPatch.context() as patch:
        for spelling in spellings:
            module, _, path = spelling.partition(":")
            holder, _, name = path.rpartition(".")
            patch.delattr(pkgutil.resolve_name(f"{module}:{holder}"), name, raising=False)
        import_module("torsh_widget.integrations.pytorch.watcher")


def by_hand(name, loader):
    optimizer = (model := Model()).configure_optimizers()
    with tw.Publisher(name) as pub:
        tw.watch(pub, model, optimizer)
        for x in loader:
            optimizer.zero_grad()
            (loss := model(x)).backward()
            optimizer.step()
            pub.log(loss=loss)
        model.state_dict()


def with_lightning(name, loader):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, callbacks=[TorshCallback(name)], **quiet)
    trainer.fit(Model(), loader)


@without_git()
def train(case, spellings, folder):
    load_without(spellings)
    for loop in (by_hand, with_lightning):
        name = f"{case} {loop.__name__}"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            loop(name, torch.utils.data.DataLoader(torch.randn(2 * STEPS, 4), 2))
        ours = [str(one.message) for one in caught if one.category is tw.TorshWidgetWarning]
        Path(folder, f"{name}.json").write_text(json.dumps(ours))


if __name__ == "__main__":
    for case, spellings in (RENAMED | LACKING).items():
        child = multiprocessing.get_context("fork").Process(target=train, args=(case, spellings, sys.argv[1]))
        child.start()
        child.join()
        assert child.exitcode == 0, case
