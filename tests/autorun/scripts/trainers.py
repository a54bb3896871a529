"""Lightning, the Trainer and Keras, each with a logger of its own where it has one, and Accelerate."""

import os
import sys
import time

import torch
from common import data, error_of, keep, network, seed, state
from torch.utils.data import DataLoader, default_collate


def slow_on_rank_1(samples):
    time.sleep(0.05 if "slow" in sys.argv and os.environ.get("LOCAL_RANK") == "1" else 0)
    return default_collate(samples)


def lightning():
    """It starts its second rank by itself."""
    import lightning as L

    class Model(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.network, self.losses = network(), []

        def training_step(self, batch):
            loss = error_of(self.network, batch)
            self.losses.append(loss.item())
            self.log("doubled", 2 * loss)
            self.logger.experiment.add_scalar("direct", 3 * loss, self.global_step)
            return loss

        def test_step(self, batch):
            self.log("test_score", 0.5)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    model, batches = Model(), DataLoader(data(240), 4, collate_fn=slow_on_rank_1)
    logger = L.pytorch.loggers.TensorBoardLogger("board")
    trainer = L.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, logger=logger, log_every_n_steps=5
    )
    trainer.fit(model, batches)
    trainer.test(model, DataLoader(data(8), 4))
    keep(f"rank{trainer.global_rank}", loss=model.losses, state=state(model))


def trainer():
    import transformers

    losses = []

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network()

        def forward(self, x, labels):
            loss = error_of(self.network, (x, labels))
            losses.append(loss.item())
            return {"loss": loss}

    model, samples = Model(), [{"x": x, "labels": y} for x, y in data(240)]
    settings = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=4,
        num_train_epochs=2,
        logging_steps=5,
        report_to="tensorboard",
        save_strategy="no",
    )
    transformers.Trainer(model, settings, train_dataset=samples, data_collator=slow_on_rank_1).train()
    keep(f"rank{settings.process_index}", loss=losses, state=state(model))


def accelerate():
    from accelerate import Accelerator

    accelerator, model, losses = Accelerator(), network(), []
    model, optimizer, batches = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), lr=0.01), DataLoader(data(24), 4)
    )
    for _ in range(2):
        for batch in batches:
            optimizer.zero_grad()
            loss = error_of(model, batch)
            accelerator.backward(loss)
            optimizer.step()
            losses.append(loss.item())
    keep(f"rank{accelerator.process_index}", loss=losses)
    accelerator.end_training()


def keras():
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    x, y = (one.numpy() for one in data(24).tensors)
    history = model.fit(x, y, batch_size=4, epochs=2, verbose=0)
    model.evaluate(x, y, verbose=0)
    keep("rank0", epochs=history.history["loss"], state=state(model))


if __name__ == "__main__":
    seed()
    globals()[sys.argv[1]]()
