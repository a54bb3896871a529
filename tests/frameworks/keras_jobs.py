"""Keras jobs for whichever backend KERAS_BACKEND names."""

import multiprocessing
import time
from contextlib import suppress
from itertools import pairwise

import keras
import numpy as np

from torsh_widget.integrations.keras import TorshCallback as Callback

from ..versions import jax_waits_to_donate
from .adapters import EPOCHS, LEARNING_RATE, SAMPLES_A_STEP, STEPS_AN_EPOCH, Result

X = np.random.default_rng(0).normal(size=(STEPS_AN_EPOCH * SAMPLES_A_STEP, 3)).astype("float32")
Y = X.sum(axis=1, keepdims=True)
QUIET = {"shuffle": False, "verbose": 0}


def make_model(optimizer=None, *, kind=keras.Model, layer=None, **options):
    inputs = keras.Input([3])
    outputs = keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(0.5))(inputs)
    model = kind(inputs, outputs if layer is None else layer(outputs))
    model.compile(optimizer or keras.optimizers.SGD(LEARNING_RATE), "mse", **options)
    return model


def train(callbacks, job):
    accumulation = job.accumulate if job.accumulate > 1 else None
    model = make_model(keras.optimizers.SGD(LEARNING_RATE, gradient_accumulation_steps=accumulation))
    sums = {}

    class Hook(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            self.epoch = epoch

        def on_train_batch_begin(self, batch, logs=None):
            job.before_step(self.epoch * STEPS_AN_EPOCH + batch // job.accumulate)

        def on_train_batch_end(self, batch, logs=None):
            sums.setdefault(self.epoch, [0]).append(logs["loss"] * (batch + 1))
            job.after_step(self.epoch * STEPS_AN_EPOCH + (batch + 1) // job.accumulate)

    backup = keras.callbacks.BackupAndRestore(job.folder / "backup")
    history = model.fit(
        X,
        Y,
        batch_size=SAMPLES_A_STEP // job.accumulate,
        epochs=EPOCHS,
        validation_data=(X, Y),
        callbacks=[Hook(), *callbacks, backup],
        **QUIET,
    )
    losses = {
        epoch * STEPS_AN_EPOCH + step: (after - before) / job.accumulate
        for epoch, totals in sums.items()
        for step, (before, after) in enumerate(pairwise(totals[:: job.accumulate]))
    }
    weights = np.concatenate([weight.ravel() for weight in model.get_weights()]).tolist()
    return Result(losses, history.history["val_loss"], weights)


def evaluate(callbacks, job):
    model = make_model()
    model.evaluate(X, Y, callbacks=callbacks, verbose=0)
    model.predict(X, callbacks=callbacks, verbose=0)


def fit(folder, model, *data, callbacks=(), **options):
    callbacks = [Callback(folder.name), *callbacks]
    return model.fit(*data or (X, Y), callbacks=callbacks, **QUIET | options).history


def exact(folder):
    """The weights stand still at a prediction of 0, so each batch's loss is its target's square."""
    targets = np.array([[2.0**40], [np.nan], [0.5], [3]], "float32")
    zero = keras.layers.Lambda(lambda y: keras.ops.where(keras.ops.isnan(y), 0.0, y * 0))
    return fit(folder, make_model(layer=zero, metrics=["mae"]), X[:4], targets, batch_size=1)


def several_at_once(folder):
    """Five batches an epoch, the last of them short."""
    for name, at_once in (("one_at_once", 1), (folder.name, 3)):
        fit(folder.with_name(name), make_model(steps_per_execution=at_once), batch_size=7, epochs=2)


def across_epochs(folder):
    """Four batches an epoch and three a step, with a schedule that Keras advances at each batch."""
    schedule = keras.optimizers.schedules.ExponentialDecay(0.5, 1, 0.5)
    model = make_model(keras.optimizers.SGD(schedule, gradient_accumulation_steps=3))
    fit(folder, model, batch_size=8, epochs=4)
    return int(model.optimizer.iterations)


def generated(folder):
    fit(folder, make_model(), (batch for batch in zip(np.split(X, 4), np.split(Y, 4), strict=True)))


def continued(folder):
    """A new optimizer at a later epoch, then a fit with no callback, a saved model and a scheduler."""
    model = make_model()
    saver = keras.callbacks.ModelCheckpoint(folder.with_suffix(".keras"), save_freq=3)
    halve = keras.callbacks.LearningRateScheduler(lambda epoch, _: 0.5**epoch)
    fit(folder, model, batch_size=8, initial_epoch=2, epochs=4, callbacks=[saver, halve])
    keras.saving.load_model(folder.with_suffix(".keras"))
    return list(model.fit(X, Y, batch_size=8, **QUIET).history)


def failing_step(folder):
    with suppress(Exception):
        fit(folder, make_model(), ((X[:8, :width], Y[:8]) for width in (3, 3, 3, 2)))


def running_ahead(folder):
    """No batch can finish until the last one has been launched."""
    from ..worker.held import held_zero, switch

    model, was_ready = make_model(), []
    fit(folder, model, batch_size=8)
    held = []

    class Hold(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs=None):
            if batch == 0:
                held.append(held_zero())
                bias = self.model.trainable_variables[1]
                bias.assign(bias.value + held[0])
            if batch == STEPS_AN_EPOCH - 1:
                was_ready.append(held[0].is_ready())
                time.sleep(0.2)
                switch[:] = 1

    fit(folder, model, batch_size=8, callbacks=[Hold()])
    return was_ready


def _rank(folder, rank):
    import torch.distributed as dist

    def batches():
        for step in range(30):
            time.sleep(0.06 * rank)
            yield X[rank::2] + step % 2 * 0.1, Y[rank::2]

    dist.init_process_group("gloo", f"file://{folder}", rank=rank, world_size=2)
    fit(folder, make_model(), batches())
    dist.destroy_process_group()


def two_ranks(folder):
    ranks = [multiprocessing.get_context("fork").Process(target=_rank, args=(folder, n)) for n in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    return [process.exitcode for process in ranks]


_OWN = {"jax": [] if jax_waits_to_donate() else [running_ahead], "torch": [two_ranks]}.get(
    keras.backend.backend(), []
)
SCENARIOS = {
    scenario.__name__: scenario
    for scenario in [exact, several_at_once, across_epochs, generated, continued, failing_step, *_OWN]
}
