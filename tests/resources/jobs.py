"""Real jobs that leak, or do not: `python -m tests.resources.jobs SCENARIO FOLDER`."""

import os
import resource
import sys
import time
from datetime import timedelta

import psutil
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

import torsh_widget as tw

MB = 2**20
STEP_SECONDS, LEAK_MB, ROOM_MB = 0.04, 1.5, 600
CHECKPOINT_MB, CHECKPOINT_STEPS = 12, 50
kept = []


def limit_address_space(*_):
    soft = psutil.Process().memory_info().vms + ROOM_MB * MB
    resource.setrlimit(resource.RLIMIT_AS, (soft, resource.getrlimit(resource.RLIMIT_AS)[1]))


def leak():
    kept.append(b"x" * int(LEAK_MB * MB))


class Samples(Dataset):
    def __init__(self, size, *, leaks=False):
        self.size, self.leaks = size, leaks

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        if self.leaks:
            if index == 20:
                limit_address_space()
            leak()
        return torch.ones(4)


def train(name, loader, *, at_step=lambda step: None, steps=100_000, total_steps=100_000):
    model = torch.nn.Linear(4, 1)
    model = DistributedDataParallel(model) if dist.is_initialized() else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with tw.Publisher(name, total_steps=total_steps) as pub:
        tw.watch(pub, model, optimizer)
        step = 0
        while step < steps:
            for batch in loader:
                optimizer.zero_grad()
                model(batch).square().mean().backward()
                time.sleep(STEP_SECONDS)
                at_step(step)
                optimizer.step()
                step += 1


def in_process(rank):
    def at_step(step):
        if rank == 1:
            if step == 20:
                limit_address_space()
            leak()

    train("job", DataLoader(Samples(100_000)), at_step=at_step)


def in_loader(rank):
    train("job", DataLoader(Samples(100_000, leaks=rank == 1), num_workers=1))


def healthy(rank):
    """Under a limit, with a large parent, a cache that fills at the start, and new workers for each epoch."""
    kept.append(b"x" * 300 * MB)

    def at_step(step):
        if step == 20:
            limit_address_space()
        if step < 60:
            leak()
        if step % CHECKPOINT_STEPS == 0:
            torch.save(torch.zeros(MB), f"last-{rank}.pt")

    train("job", DataLoader(Samples(80), num_workers=2), at_step=at_step, steps=400)


def checkpoints(_):
    def at_step(step):
        if step % CHECKPOINT_STEPS == CHECKPOINT_STEPS - 1:
            torch.save(torch.zeros(CHECKPOINT_MB * MB // 4), f"step-{step}.pt")

    train("job", DataLoader(Samples(100_000)), at_step=at_step)


if __name__ == "__main__":
    if "RANK" in os.environ:
        dist.init_process_group("gloo", timeout=timedelta(seconds=120))
    globals()[sys.argv[1]](int(os.environ.get("RANK", 0)))
    if dist.is_initialized():
        dist.destroy_process_group()
