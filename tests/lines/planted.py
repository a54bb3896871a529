"""Models and datasets with slow lines, each of which a comment names."""

import inspect
import time

import torch
from torch import nn
from torch.utils.data import Dataset

import torsh_widget as tw


def line(mark, function):
    """How a finding words the line of a function that ends in this comment."""
    lines, first = inspect.getsourcelines(function)
    (number,) = [number for number, text in enumerate(lines, first) if text.rstrip().endswith(f"# {mark}")]
    return f"{function.__code__.co_filename}:{number} in {function.__name__}"


class Items(Dataset):
    def __init__(self, size, reading=0.0, decoding=0.0):
        self.size, self.reading, self.decoding = size, reading, decoding

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        if self.reading:
            time.sleep(self.reading)  # reads
        if self.decoding:
            time.sleep(self.decoding)  # decodes
        return torch.full((8,), index / self.size), torch.zeros(1)


class Net(nn.Module):
    def __init__(self, usual=0.0, extra=0.0):
        super().__init__()
        self.layer, self.usual, self.extra = nn.Linear(8, 1), usual, extra

    def forward(self, x):
        time.sleep(self.usual)  # usual
        if self.extra:
            time.sleep(self.extra)  # extra
        return self.layer(x)


def train(name, model, batches, after_step=lambda step: None, publisher=None, **options):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with publisher or tw.Publisher(name) as pub:
        tw.watch(pub, model, optimizer, **options)
        for step, (x, y) in enumerate(batches):  # fetches
            loss = nn.functional.mse_loss(model(x), y)
            optimizer.zero_grad()
            loss.backward()  # backward
            optimizer.step()
            pub.log(loss=loss)
            after_step(step)
