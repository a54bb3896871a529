"""A torchrun script for four ranks that trains pipelines, each as a run of its name. Work is sleep.

pipeline_jobs.py NAME,NAME,... FOLDER
"""

import sys
import time
from datetime import timedelta
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel

import torsh_widget as tw

STEPS, MICRO_BATCHES, WIDTH = 24, 4, 8


class Scenario(NamedTuple):
    schedule: str
    stage_ms: tuple[float, ...]  # for a micro-batch, half in the forward pass and half in the backward
    replicas: int = 1
    slow_rank: int | None = None  # it takes four times as long
    data_ms: float = 0


SCENARIOS = {
    "even": Scenario("1F1B", (10, 10), replicas=2),
    "long_last": Scenario("GPipe", (4, 4, 4, 28)),
    "long_last_fixed": Scenario("GPipe", (10, 10, 10, 10)),
    "long_first": Scenario("1F1B", (32, 4), replicas=2),
    "long_first_fixed": Scenario("1F1B", (18, 18), replicas=2),
    "slow_rank": Scenario("1F1B", (10, 10), replicas=2, slow_rank=3),
    "slow_loader": Scenario("GPipe", (2, 2, 2, 2), data_ms=80),
    "interleaved": Scenario("Interleaved1F1B", (2, 16, 2, 16), replicas=2),
    "zero_bubble": Scenario("InterleavedZeroBubble", (2, 16, 2, 16), replicas=2),
    "v": Scenario("ZBVZeroBubble", (2, 16, 16, 2), replicas=2),
}


class Sleep(torch.autograd.Function):
    @staticmethod
    def forward(context, x, seconds):
        context.seconds = seconds
        time.sleep(seconds)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(context.seconds)
        return gradient, None


class Part(nn.Linear):
    def __init__(self, milliseconds):
        super().__init__(WIDTH, WIDTH)
        self.seconds = milliseconds / 2000

    def forward(self, x):
        return Sleep.apply(super().forward(x), self.seconds)


def batches(milliseconds):
    for _ in range(STEPS):
        time.sleep(milliseconds / 1000)
        yield torch.randn(2 * MICRO_BATCHES, WIDTH)


def train(name, job):
    mesh = init_device_mesh("cpu", (job.replicas, 4 // job.replicas), mesh_dim_names=("data", "pipe"))
    place, length, count = mesh["pipe"].get_local_rank(), mesh["pipe"].size(), len(job.stage_ms)
    own = [place, count - 1 - place] if "ZBV" in job.schedule else range(place, count, length)
    models = [Part(job.stage_ms[index] * (4 if dist.get_rank() == job.slow_rank else 1)) for index in own]
    if job.replicas > 1 and len(models) == 1:
        models = [DistributedDataParallel(models[0], process_group=mesh.get_group("data"))]
    example = torch.zeros(2, WIDTH)
    stages = [
        pipelining.PipelineStage(
            model,
            index,
            count,
            torch.device("cpu"),
            input_args=example.clone().requires_grad_(index > 0),
            output_args=example.clone().requires_grad_(),
            group=mesh.get_group("pipe"),
        )
        for model, index in zip(models, own, strict=True)
    ]
    schedule = getattr(pipelining, f"Schedule{job.schedule}")(
        stages if len(stages) > 1 else stages[0], n_microbatches=MICRO_BATCHES, loss_fn=nn.functional.mse_loss
    )
    optimizer = torch.optim.SGD(nn.ModuleList(models).parameters(), lr=1e-3)
    with tw.Publisher(name) as pub:
        tw.watch(pub, models, optimizer)
        # As in most pipelines, only the first stage has a loader.
        for x in pub.batches(batches(job.data_ms)) if place == 0 else range(STEPS):
            optimizer.zero_grad()
            target = torch.zeros(2 * MICRO_BATCHES, WIDTH) if count - 1 in own else None
            schedule.step(*([x] if place == 0 else []), target=target)
            optimizer.step()


class Reader(nn.Linear):
    def forward(self, sequences):
        time.sleep(sequences.shape[1] / 300)
        return super().forward(sequences)


def train_on_uneven_lengths(name):
    """No pipeline, but plain DDP on sequences whose lengths differ by rank and step."""
    model = DistributedDataParallel(Reader(WIDTH, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    lengths = [(5, 10, 20, 80)[(step + dist.get_rank()) % 4] for step in range(2 * STEPS)]
    with tw.Publisher(name) as pub:
        tw.watch(pub, model, optimizer)
        for x in pub.batches([torch.randn(2, length, WIDTH) for length in lengths]):
            optimizer.zero_grad()
            model(x).mean().backward()
            optimizer.step()


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=120))
    for name in sys.argv[1].split(","):
        if name in SCENARIOS:
            train(name, SCENARIOS[name])
        else:
            train_on_uneven_lengths(name)
        dist.barrier()
    dist.destroy_process_group()
