"""Fits whose validation and checkpoints take a known time. One launch runs them all."""

import sys
import time
from pathlib import Path

import lightning.pytorch as pl
import transformers
from torch.utils.data import DataLoader, TensorDataset

from torsh_widget.integrations import huggingface, lightning

from ..learning.small import batch
from ..learning.trainer_jobs import Lit
from . import huggingface_jobs, lightning_jobs
from .planted import CHECKPOINT, TIMES, VALIDATION


class SlowLit(Lit):
    def on_validation_epoch_end(self):
        time.sleep(VALIDATION)

    def on_save_checkpoint(self, checkpoint):
        time.sleep(CHECKPOINT)


class SlowTrainer(transformers.Trainer):
    def evaluation_loop(self, *args, **kwargs):
        time.sleep(VALIDATION)
        return super().evaluation_loop(*args, **kwargs)

    def save_model(self, *args, **kwargs):
        time.sleep(CHECKPOINT)
        super().save_model(*args, **kwargs)


def with_lightning(folder):
    loader = DataLoader(TensorDataset(*batch(0, 32)), 8)
    callbacks = [lightning.TorshCallback("lightning"), pl.callbacks.ModelCheckpoint(folder / "lightning")]
    trainer = lightning_jobs.trainer(callbacks, max_epochs=TIMES, enable_checkpointing=True)
    trainer.fit(SlowLit(None), loader, loader)


def with_the_trainer(folder):
    options = {"eval_strategy": "steps", "eval_steps": 3, "save_strategy": "steps", "save_steps": 3}
    callbacks = [huggingface.TorshCallback("trainer")]
    huggingface_jobs.trainer(callbacks, folder, SlowTrainer, max_steps=3 * TIMES, **options).train()


def with_keras():
    import keras

    from .keras_jobs import QUIET, Callback, X, Y, make_model

    slow = keras.callbacks.LambdaCallback(on_test_batch_begin=lambda *_, **__: time.sleep(VALIDATION))
    make_model().fit(X, Y, epochs=TIMES, validation_data=(X, Y), callbacks=[Callback("keras"), slow], **QUIET)


if __name__ == "__main__":
    with_lightning(Path(sys.argv[1]))
    with_the_trainer(Path(sys.argv[1]))
    with_keras()
