"""A loop in NumPy, so that no fit waits for PyTorch to load. `ray_jobs.pytorch` has the rest."""

from ..ray_cluster import cluster as running  # isort: split

import json
import sys

import numpy as np
import ray.cloudpickle
import ray.train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

import torsh_widget as tw
from torsh_widget.integrations.ray import TorshCallback as Callback

from ..ray_jobs import fit, leaks, pytorch, report_with_checkpoint, restored
from . import EPOCHS, LEARNING_RATE, SAMPLES_A_STEP, STEPS_AN_EPOCH, Result

__all__ = ["LEFT_OUT", "SCENARIOS", "Callback", "running", "train"]

SCENARIOS = {"pytorch": pytorch, "leaks": leaks}
LEFT_OUT = {
    "evaluated": "Ray Train has no such loop",
    **dict.fromkeys(["accumulated", "extras"], "test_ray.py has this, on PyTorch"),
    **dict.fromkeys(["interrupted", "pickled", "faulty"], "it needs the loop to run in the driver's process"),
    **dict.fromkeys(["twice", "disabled"], "each of Ray's fits starts several processes"),
}

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # a worker must not import the cluster


def loop(job, report):
    batches = np.random.default_rng(0).normal(size=(STEPS_AN_EPOCH, SAMPLES_A_STEP, 4))
    first_epoch, weights = (job.resume and restored()) or (0, np.zeros(4))
    losses, validation_losses = {}, []
    for epoch in range(first_epoch, EPOCHS):
        for step, x in enumerate(batches, epoch * STEPS_AN_EPOCH):
            job.before_step(step)
            errors = x @ (weights - 1)
            weights = weights - LEARNING_RATE * errors @ x / len(x)
            losses[step] = np.mean(errors**2)
            metrics = {"loss": losses[step], "epoch": epoch, "learning_rate": LEARNING_RATE}
            metrics |= {"sizes": [1, 2], "sample": tw.Text("a")}
            if (step + 1) % STEPS_AN_EPOCH:
                report(metrics, None)
            else:
                validation_losses.append(np.mean((batches @ (weights - 1)) ** 2))
                report(metrics | {"val_loss": validation_losses[-1]}, (epoch + 1, weights))
    (job.folder / "result.json").write_text(json.dumps([losses, validation_losses, list(weights)]))


def to_ray(metrics, state):
    ray.train.report(metrics) if state is None else report_with_checkpoint(metrics, state)


def train(callbacks, job):
    job.folder.mkdir(exist_ok=True)
    config = {"lr": LEARNING_RATE, "epochs": EPOCHS}
    try:
        if callbacks:
            fit(DataParallelTrainer, lambda _: loop(job, to_ray), job.folder, callbacks, config, workers=1)
        else:  # the losses and weights to compare with need no cluster
            loop(job, lambda *_: None)
    except ray.train.TrainingFailedError as error:
        raise ValueError(str(error)) from None
    return Result(*json.loads((job.folder / "result.json").read_text()))
