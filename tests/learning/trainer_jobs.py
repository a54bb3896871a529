"""Mistakes that a trainer does not prevent, planted under its callback. One launch runs them all."""

import sys
from pathlib import Path

import lightning.pytorch as pl
import torch
import transformers
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from torsh_widget.integrations import huggingface, lightning

from ..checkout import without_git
from ..frameworks import huggingface_jobs, lightning_jobs
from ..frameworks.planted import NAN_AT
from .small import Net, batch


class Lit(pl.LightningModule):
    def __init__(self, mistake):
        super().__init__()
        self.net, self.mistake = Net(), mistake
        self.net.train(mistake != "eval_mode")
        self.automatic_optimization = mistake != "stale_gradients"

    def training_step(self, pair, _):
        if self.mistake == "non_finite" and self.global_step == NAN_AT:
            self.net.blocks[1].spoil = torch.log
        loss = nn.functional.mse_loss(self.net(pair[0]), pair[1])
        if not self.automatic_optimization:
            self.manual_backward(loss)
            self.optimizers().step()
        return loss

    def validation_step(self, pair, _):
        self.log("val_loss", nn.functional.mse_loss(self.net(pair[0]), pair[1]))

    def configure_optimizers(self):
        trained = self.net.blocks if self.mistake == "untrained_parameters" else self
        return torch.optim.Adam(trained.parameters(), 1e-3)


@without_git()
def with_lightning(mistake):
    loader = DataLoader(TensorDataset(*batch(0, 320)), 8)
    parts = 1 if mistake == "stale_gradients" else 2
    callbacks = [lightning.TorshCallback(f"lightning {mistake}")]
    lightning_jobs.trainer(callbacks, accumulate_grad_batches=parts).fit(Lit(mistake), loader, loader)


class Spoiler(transformers.TrainerCallback):
    def on_step_begin(self, args, state, control, model=None, **_):
        if state.global_step + 1 == NAN_AT:
            model.model.layers[0].mlp.up_proj.register_forward_hook(lambda _, __, output: output.log())


@without_git()
def with_the_trainer(mistake, folder):
    callbacks = [huggingface.TorshCallback(f"trainer {mistake}"), *[Spoiler()] * (mistake == "non_finite")]
    options = {"max_steps": 30, "gradient_accumulation_steps": 2, "eval_strategy": "steps", "eval_steps": 10}
    trainer = huggingface_jobs.trainer(callbacks, folder, **options)
    if mistake == "untrained_parameters":
        trainer.model.model.embed_tokens.register_forward_hook(lambda _, __, output: output.detach())
    trainer.train()


if __name__ == "__main__":
    for planted in (None, "stale_gradients", "eval_mode", "untrained_parameters", "non_finite"):
        with_lightning(planted)
    for planted in (None, "untrained_parameters", "non_finite"):
        with_the_trainer(planted, Path(sys.argv[1]))
