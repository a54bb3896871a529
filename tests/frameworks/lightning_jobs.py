"""A small Lightning job."""

import torch
from torch.utils.data import DataLoader, TensorDataset

try:
    import lightning.pytorch as pl
except ImportError:  # lightning_ranks.py hides it
    import pytorch_lightning as pl

from .adapters import EPOCHS, LEARNING_RATE, SAMPLES_A_STEP, STEPS_AN_EPOCH


def dataset(samples=SAMPLES_A_STEP * STEPS_AN_EPOCH):
    x = torch.randn(samples, 4, generator=torch.Generator().manual_seed(0))
    return TensorDataset(x, x.sum(1, keepdim=True))


def loader(size=SAMPLES_A_STEP):
    return DataLoader(dataset(), size)


class Training:
    """Like many, it trains without calling its own `forward`."""

    def __init__(self, lr=LEARNING_RATE, api_key="hunter2"):
        super().__init__()
        self.save_hyperparameters()
        torch.manual_seed(0)
        self.net = torch.nn.Linear(4, 1)

    def loss(self, batch):
        return torch.nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def training_step(self, batch, index):
        loss = self.loss(batch)
        self.log("error", loss)
        return loss

    def validation_step(self, batch, index):
        self.log("val_loss", self.loss(batch))

    def test_step(self, batch, index):
        self.log("test_loss", self.loss(batch))

    def predict_step(self, batch, index):
        return self.net(batch[0])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


class Model(Training, pl.LightningModule):
    pass


class Rows(pl.loggers.Logger):
    name = version = "rows"

    def __init__(self):
        self.rows = []

    def log_hyperparams(self, *_):
        pass

    def log_metrics(self, metrics, step):
        self.rows.append((step, metrics))

    def column(self, name):
        return {step: metrics[name] for step, metrics in self.rows if name in metrics}


def trainer(callbacks, package=pl, **options):
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    defaults = quiet | {"max_epochs": EPOCHS, "accelerator": "cpu", "log_every_n_steps": 1}
    return package.Trainer(callbacks=callbacks, **defaults | options)
