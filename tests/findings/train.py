"""Real distributed jobs with injected faults, one after another in one torchrun launch.

An argument is a run's name: `wrapper-fault`, such as `ddp-forward`. A step's cost is mostly sleep.
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import torsh_widget as tw

STEPS = 62
SLOW_STEPS = range(15, 50)
MIDWAY = 25
FAULTY = 1
WORK = 0.02  # seconds in each of forward and backward
DELAY = 0.05


class Faults:
    def __init__(self, fault):
        self.fault, self.step = fault, 0
        self.rank, self.world = dist.get_rank(), dist.get_world_size()

    def strikes(self, fault):
        return self.fault == fault and self.rank == FAULTY and self.step == MIDWAY

    def spend(self, phase, seconds=0.0):
        slow = self.rank == FAULTY and self.fault == phase
        slow |= self.fault == "moving" and phase == "forward" and self.rank == self.step % self.world
        slow |= self.fault == "starved" and phase == "data"
        slow &= self.step in SLOW_STEPS
        slow |= self.fault == "always" and phase == "forward" and self.rank == FAULTY
        if seconds or slow:
            time.sleep(seconds + DELAY * slow)


class Work(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, faults):
        context.faults = faults
        faults.spend("forward", WORK)
        if faults.strikes("hang"):
            wait_for_release()
        return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        context.faults.spend("backward", WORK)
        return gradient, None


def wait_for_release():
    release = Path(os.environ["TORSH_WIDGET_DIR"]).parent / "release"
    while not os.path.exists(release) and not time.sleep(0.1):  # one line, so that the stack holds still
        pass


class Model(nn.Module):
    def __init__(self, faults, batch_norm):
        super().__init__()
        self.faults = faults
        self.first = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16) if batch_norm else nn.Identity())
        self.last = nn.Linear(16, 1)

    def forward(self, inputs):
        return self.last(Work.apply(self.first(inputs), self.faults).tanh())


class Optimizer(torch.optim.Optimizer):
    def __init__(self, parameters, faults):
        super().__init__(parameters, {"lr": 0.02})
        self.faults = faults

    @torch.no_grad()
    def step(self):
        self.faults.spend("optimizer")
        for parameter in self.param_groups[0]["params"]:
            parameter.add_(parameter.grad, alpha=-0.02)


def batches(faults):
    for faults.step in range(STEPS):
        faults.spend("data")
        inputs = torch.randn(32, 8)
        yield inputs * float("nan") if faults.strikes("nan") else inputs, inputs.sum(1, keepdim=True) / 3


def train(name):
    wrapper, fault = name.split("-")
    faults = Faults(fault)
    torch.manual_seed(0)
    model = Model(faults, batch_norm=wrapper.endswith("_bn"))
    if wrapper.startswith("fsdp"):
        from torch.distributed.fsdp import fully_shard

        fully_shard(model.first)
        fully_shard(model)
    else:
        model = DistributedDataParallel(model)
    optimizer = Optimizer(model.parameters(), faults)
    torch.manual_seed(1 + faults.rank)
    dist.barrier()
    with tw.Publisher(name, total_steps=STEPS) as pub:
        tw.watch(pub, model, optimizer)
        for inputs, targets in pub.batches(batches(faults)):
            if faults.strikes("killed"):
                os.kill(os.getpid(), signal.SIGKILL)
            if faults.strikes("exception"):
                raise ValueError("a bad batch")
            optimizer.zero_grad()
            loss = nn.functional.mse_loss((model.module if fault == "bypass" else model)(inputs), targets)
            loss.backward()
            optimizer.step()
            pub.log(loss=loss)


if __name__ == "__main__":
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    for run_name in sys.argv[1:]:
        train(run_name)
    dist.barrier()
    dist.destroy_process_group()
