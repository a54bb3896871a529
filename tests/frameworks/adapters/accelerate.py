"""Accelerate has no loop, so this is the manual's: the tracker, with `watch` and `with` on its Publisher."""

from contextlib import nullcontext

import torch
from accelerate import Accelerator

import torsh_widget as tw
from torsh_widget.integrations.accelerate import TorshTracker

from ..accelerate_jobs import FIRST_SCENARIOS, losses, prepare, tracked, watched
from . import EPOCHS, LEARNING_RATE, SAMPLES_A_STEP, STEPS, STEPS_AN_EPOCH, Result

__all__ = ["FIRST_SCENARIOS", "LEFT_OUT", "SCENARIOS", "Callback", "train"]

SCENARIOS = {"tracked": tracked, "watched": watched}
LEFT_OUT = {"evaluated": "Accelerate has no such loop"}


def Callback(name=None, **options):
    return TorshTracker(name, **{"total_steps": STEPS, "total_epochs": EPOCHS} | options)


def train(callbacks, job):
    accelerator = Accelerator(cpu=True, log_with=callbacks, gradient_accumulation_steps=job.accumulate)
    model, optimizer, loader = prepare(accelerator, batch=SAMPLES_A_STEP // job.accumulate)
    accelerator.init_trackers("project", {"lr": LEARNING_RATE})
    if job.resume:
        accelerator.load_state(job.folder / "0")
    result = Result({}, [], [])
    with callbacks[0].tracker if callbacks else nullcontext() as pub:
        if callbacks:
            tw.watch(pub, model, optimizer)
        for epoch in range(job.resume, EPOCHS):
            batches = losses(accelerator, model, optimizer, loader)
            for step in range(epoch * STEPS_AN_EPOCH, (epoch + 1) * STEPS_AN_EPOCH):
                job.before_step(step)
                result.losses[step] = sum(next(batches) for _ in range(job.accumulate)) / job.accumulate
                accelerator.log({"loss": result.losses[step]}, step, {"torsh_widget": {"epoch": epoch}})
                job.after_step(step + 1)
            with torch.no_grad():
                result.validation_losses.append(sum((model(x) - y).square().sum().item() for x, y in loader))
            accelerator.log({"val_loss": result.validation_losses[-1]}, step)
            accelerator.save_state(job.folder / str(epoch))
        accelerator.end_training()
    result.weights = [value for parameter in model.parameters() for value in parameter.flatten().tolist()]
    return result
