"""Small models that really learn, and a loop that a test can spoil."""

import math

import torch
from torch import nn

import torsh_widget as tw

MISTAKES = {"stale_gradients", "untrained_parameters", "eval_mode", "same_data"}


class Block(nn.Module):
    def __init__(self, width=16, dropout=0.1):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.drop = nn.Dropout(dropout)
        self.spoil = None

    def forward(self, x):
        h = self.up(self.norm(x)).relu()
        if self.spoil is not None:
            h = self.spoil(h)
        return x + self.drop(self.down(h))


class Net(nn.Module):
    def __init__(self, blocks=3, dropout=0.1):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Linear(8, 16)
        self.blocks = nn.ModuleList(Block(dropout=dropout) for _ in range(blocks))
        self.head = nn.Linear(16, 1)

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = block(x)
        return self.head(x)


class BadGradient(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return gradient * math.nan


def batch(seed, size=32):
    x = torch.randn(size, 8, generator=torch.Generator().manual_seed(seed))
    return x, x[:, :1] * x[:, 1:2] + x[:, 2:3]


def loss_of(model, seed):
    x, y = batch(seed)
    return nn.functional.mse_loss(model(x), y)


def usual_step(model, optimizer, step):
    optimizer.zero_grad()
    loss = loss_of(model, step)
    loss.backward()
    optimizer.step()
    return loss


def trained(model, optimizer=None, step=usual_step, steps=40, **options):
    optimizer = optimizer or torch.optim.Adam(model.parameters(), 3e-3)
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer, **options)
        for index in range(steps):
            pub.log(loss=step(model, optimizer, index))
    return tw.load("run")


def mistakes(run):
    return [finding for finding in run.findings if finding.kind in MISTAKES]


def only(run, kind):
    (finding,) = (finding for finding in run.findings if finding.kind == kind)
    return finding
