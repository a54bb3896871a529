"""What the scripts share. None of them has a line of torsh_widget, unless that is its point."""

import gc
import hashlib
import json
import os
import random
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def seed():
    torch.manual_seed(0)
    random.seed(0)


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 1))


def data(samples):
    return TensorDataset(torch.randn(samples, 4), torch.randn(samples, 1))


def loader(samples=22, **options):
    return DataLoader(data(samples), batch_size=4, shuffle=True, **options)


def error_of(model, batch=None):
    x, y = batch or (torch.randn(4, 4), torch.randn(4, 1))
    return nn.functional.mse_loss(model(x), y)


def state(*models):
    """The weights, and where the random generators stand."""
    weights = [one.detach().tolist() for model in models for one in model.parameters()]
    return hashlib.sha256(repr((weights, random.random(), torch.rand(1).item())).encode()).hexdigest()


def keep(name, **facts):
    Path(f"{name}.json").write_text(json.dumps(facts))


def each_in_a_process(scenarios):
    """Forks save the time of importing PyTorch. Each has its own folder of runs and of error output."""
    torch.optim.SGD([torch.zeros(1)], lr=0).zero_grad()
    gc.freeze()  # or each fork spends a second on collecting as it exits
    for scenario in scenarios:
        if not (child := os.fork()):
            os.environ["TORSH_WIDGET_DIR"] = os.path.abspath(scenario.__name__)
            os.dup2(os.open(f"{scenario.__name__}.errors", os.O_WRONLY | os.O_CREAT), 2)
            seed()
            keep(scenario.__name__, **scenario())
            sys.exit()
        os.waitpid(child, 0)
