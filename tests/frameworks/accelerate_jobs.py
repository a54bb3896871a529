"""Accelerate's loops: on two ranks from `notebook_launcher`, and with the tracker alone."""

import socket
from contextlib import suppress

import torch
import torch._dynamo  # once here, and not in each forked rank
from accelerate import Accelerator, notebook_launcher
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.utils.data import DataLoader, TensorDataset

import torsh_widget as tw
from torsh_widget.integrations.accelerate import TorshTracker

from . import slow_rank
from .scenarios import SETTINGS


def prepare(accelerator, samples=32, batch=8, wrap=lambda items: items):
    torch.manual_seed(0)
    x, model = torch.randn(samples, 4), torch.nn.Linear(4, 1)
    loader = DataLoader(wrap(TensorDataset(x, x.sum(1, keepdim=True))), batch)
    return accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.05), loader)


def losses(accelerator, model, optimizer, loader):
    for x, y in loader:
        with accelerator.accumulate(model):
            loss = torch.nn.functional.mse_loss(model(x), y)
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        yield loss.item()


def launch(function):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    notebook_launcher(function, num_processes=2, use_port=str(port))


def prepare_slow(accelerator):
    return prepare(accelerator, slow_rank.SAMPLES, slow_rank.BATCH, slow_rank.SlowOnOneRank)


def watched_ranks():
    def train():
        accelerator = Accelerator(cpu=True)
        model, optimizer, loader = prepare_slow(accelerator)
        with tw.Publisher("watched_ranks") as pub:
            tw.watch(pub, model, optimizer)
            for loss in losses(accelerator, model, optimizer, pub.batches(loader)):
                pub.log(loss=loss)

    launch(train)


def tracked_ranks(name, *, watch=False, crash=False):
    tracker, models = TorshTracker(name), []

    def train():
        accelerator = Accelerator(cpu=True, log_with=tracker)
        model, optimizer, loader = (prepare_slow if watch else prepare)(accelerator)
        # PyTorch can deadlock on the GIL when it frees a DDP model just after the gloo group has ended.
        models.append(model)
        accelerator.init_trackers("project", SETTINGS)
        if watch:
            tw.watch(tracker.tracker, model, optimizer)
        for step, loss in enumerate(losses(accelerator, model, optimizer, loader)):
            accelerator.log({"loss": loss}, step)
        if crash and accelerator.is_main_process:
            raise ValueError("a bad batch")
        accelerator.end_training()

    with suppress(*[ChildFailedError] * crash):
        launch(train)


def watched(_):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    model, optimizer, loader = prepare(accelerator, batch=4)
    with tw.Publisher("watched", total_epochs=2) as pub:
        tw.watch(pub, model, optimizer)
        for _ in range(2):
            for loss in losses(accelerator, model, optimizer, pub.batches(loader)):
                pub.log(loss=loss)


def tracked(_):
    tracker = TorshTracker("tracked", total_steps=4)
    for attempt in range(2):
        accelerator = Accelerator(cpu=True, log_with=tracker)
        accelerator.init_trackers("project", SETTINGS | {"attempt": attempt})
        logged = list(losses(accelerator, *prepare(accelerator)))
        for step, loss in enumerate(logged, 1):
            accelerator.log({"train_loss": loss}, step, {"torsh_widget": {"samples": 8}})
        assert isinstance(accelerator.get_tracker("torsh_widget", unwrap=True), tw.Publisher)
        accelerator.end_training()
    return logged


# These fork, so they come before this process has made an Accelerator.
FIRST_SCENARIOS = {
    "watched_ranks": lambda _: watched_ranks(),
    "tracked_ranks": lambda _: tracked_ranks("tracked_ranks"),
    "tracked_and_watched": lambda _: tracked_ranks("tracked_and_watched", watch=True),
    "tracked_crash": lambda _: tracked_ranks("tracked_crash", crash=True),
}
