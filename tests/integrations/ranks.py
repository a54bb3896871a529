"""A torchrun script that runs many small jobs, each as a run of its name. Rank 1 is the slow one.

    -m tests.integrations.ranks FOLDER DEVICE BACKEND

What no run holds, such as reference values, goes to FOLDER/rank0.json and FOLDER/rank1.json.
"""

import copy
import gc
import io
import json
import os
import sys
import time
import warnings
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import all_reduce, barrier
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

import torsh_widget as tw
from torsh_widget.protocol import folders
from torsh_widget.protocol.journal import JournalReader

from ..checkout import without_git
from ..versions import SHARDS_ON_CPU

if SHARDS_ON_CPU:
    from torch.distributed import pipelining
    from torch.distributed.fsdp import fully_shard

STEPS = 5
DELAY = 0.1
PLACES = ("data", "forward", "backward", "optimizer")
LAYOUTS = ("ddp", "batchnorm", *["fsdp"] * SHARDS_ON_CPU)
DDP_OPTIONS = {
    "bucket_view": {"gradient_as_bucket_view": True},
    "static_graph": {"static_graph": True},
    "unused": {"find_unused_parameters": True},
}
VARIANTS = (
    *DDP_OPTIONS,
    "accumulate",
    "autocast",
    "comm_hook",
    "compile",
    "compile_inside",
    "checkpoint",
    "copies",
)
VARIANTS += ("by_hand", "inner", "batchnorm", *["fsdp", "fsdp_accumulate"] * SHARDS_ON_CPU)
SLOW_LOADER_VARIANTS = ("static_graph", "unused", "comm_hook", "compile", "checkpoint", "by_hand", "inner")
COLLECTIVES = {
    "all_reduce": lambda loss: all_reduce(loss),
    "barrier": lambda loss: barrier(),
    "async": lambda loss: all_reduce(loss, async_op=True).wait(),
    "objects": lambda loss: dist.all_gather_object([None, None], "text"),
}
BLOCKED = {"gradients": ("ddp", "backward"), "buffers": ("batchnorm", "data")}
if SHARDS_ON_CPU:
    BLOCKED["gather"] = ("fsdp", "data")
BLOCKED["all_reduce"] = ("all_reduce", "optimizer")


class Net(nn.Module):
    def __init__(self, variant):
        super().__init__()
        self.first, self.last = nn.Linear(8, 8), nn.Linear(8, 2)
        self.norm = nn.BatchNorm1d(8) if variant == "batchnorm" else nn.Identity()
        self.unused = nn.Linear(2, 2) if variant == "unused" else None
        self.checkpointed = variant == "checkpoint"

    def forward(self, x):
        # The first layer's gradient comes last, so DDP then waits inside the nested backward.
        x = (
            checkpoint(self.first, x.requires_grad_(), use_reentrant=True)
            if self.checkpointed
            else self.first(x)
        )
        return self.last(self.norm(x).tanh())


def delayed_sgd(delay):
    """Not by a hook, since PyTorch 2.2 drops those once anything has been compiled."""

    class Delayed(torch.optim.SGD):
        def step(self):
            delay("optimizer")
            super().step()

    return Delayed


class Job:
    def __init__(self, variant, slow_in=None, delay=lambda step: time.sleep(DELAY)):
        torch.manual_seed(0)
        self.variant, self.slow_in, self.delay = variant, slow_in, delay
        self.step = 0
        self.net = Net(variant).to(DEVICE)
        self.model = self._wrapped()
        kind = delayed_sgd(self.maybe_delay) if slow_in == "optimizer" else torch.optim.SGD
        self.optimizer = kind(self.model.parameters(), lr=0.1, momentum=0.9)
        self.micro_batches = 2 if "accumulate" in variant else 1
        self.random = torch.Generator().manual_seed(RANK)
        if slow_in is not None:
            self.net.norm.register_forward_hook(self._in_forward)

    def _wrapped(self):
        if "fsdp" in self.variant:
            fully_shard(self.net.first, mesh=MESH)
            fully_shard(self.net.last, mesh=MESH)
            return fully_shard(self.net, mesh=MESH)
        if self.variant == "by_hand":
            return self.net
        inside = self.variant == "compile_inside"
        net = torch.compile(self.net, backend="aot_eager", fullgraph=True) if inside else self.net
        model = DistributedDataParallel(net, **DDP_OPTIONS.get(self.variant, {}))
        if self.variant == "comm_hook":
            model.register_comm_hook(None, fp16_compress_hook)
        return torch.compile(model, backend="aot_eager") if self.variant == "compile" else model

    def _in_forward(self, module, args, output):
        self.maybe_delay("forward")
        if output.requires_grad:
            output.register_hook(lambda _: self.maybe_delay("backward"))

    def maybe_delay(self, place):
        if RANK == 1 and place == self.slow_in:
            self.delay(self.step)

    def batches(self):
        for _ in range(STEPS * self.micro_batches):
            self.maybe_delay("data")
            yield torch.randn(4, 8, generator=self.random).to(DEVICE)

    def train(self, pub=None):
        for index, x in enumerate(self.batches() if pub is None else pub.batches(self.batches()), start=1):
            syncs = index % self.micro_batches == 0
            with self._syncing(syncs):
                with torch.autocast(DEVICE, torch.bfloat16, enabled=self.variant == "autocast"):
                    loss = self.model(x).float().square().mean()
                loss.backward()
            if syncs:
                self._finish_step(loss.detach())

    def _syncing(self, syncs):
        if "fsdp" in self.variant:
            self.model.set_requires_gradient_sync(syncs)
            return nullcontext()
        return nullcontext() if syncs else self.model.no_sync()

    def _finish_step(self, loss):
        if self.variant == "by_hand":
            for parameter in self.model.parameters():
                all_reduce(parameter.grad.div_(2))
        self.optimizer.step()
        self.optimizer.zero_grad()
        if self.variant in COLLECTIVES:
            COLLECTIVES[self.variant](loss)
        if self.variant == "copies":
            torch.save(self.model, io.BytesIO())
            copy.deepcopy(self.model.module)(torch.ones(2, 8, device=DEVICE))
        if self.variant == "validation" and RANK == 1:
            with torch.no_grad():
                self.net(torch.ones(9, 8, device=DEVICE))
                time.sleep(DELAY)
        self.step += 1

    def watched(self, name):
        with tw.Publisher(name) as pub:
            tw.watch(pub, self.net if self.variant == "inner" else self.model, self.optimizer, norms_every=2)
            self.train(pub)
        return self

    def weights(self):
        local = [getattr(value, "to_local", value.detach)() for value in self.net.state_dict().values()]
        return [value.tolist() for value in local]


def reference_norms(micro_batches):
    """Each step's norms before and after averaging, from the same training with no DDP and no watch."""
    job = Job("by_hand")
    job.micro_batches = micro_batches
    norms = {"before": [], "after": []}
    for index, x in enumerate(job.batches(), start=1):
        job.model(x).square().mean().backward()
        if index % micro_batches == 0:
            gradients = [parameter.grad for parameter in job.model.parameters()]
            norms["before"].append(nn.utils.parameters_to_vector(gradients).norm().item())
            for gradient in gradients:
                all_reduce(gradient.div_(2))
            norms["after"].append(nn.utils.parameters_to_vector(gradients).norm().item())
            job.optimizer.step()
            job.optimizer.zero_grad()
    return norms


def blocked(name, variant, place):
    """Rank 1 stops at step 2 until both ranks have sent a heartbeat of their standstill."""

    def stand_still(step):
        since = time.time()
        while step == 2 and time.time() < since + 60:
            pulses = idle_pulses(name).values()
            if sum(pulse.time > since + 0.5 for pulse in pulses) == 2:
                return
            time.sleep(0.05)

    Job(variant, place, stand_still).watched(name)


def idle_pulses(name):
    """Each rank's latest heartbeat that came after half a second without progress."""
    found = {}
    for path in folders.run_folder(folders.runs_root(None), name).glob("*.journal"):
        with path.open("rb") as file:
            for body in (frame.body() for frame in JournalReader().read(file)):
                if body.pulse and body.pulse.idle > 0.5:
                    found[body.rank] = body.pulse
    return found


def without_a_private_name():
    """As if PyTorch had renamed what broadcasts buffers."""
    job = Job("batchnorm")
    renamed = dist._broadcast_coalesced
    job.model._distributed_broadcast_coalesced = lambda *args: renamed(job.model.process_group, *args)
    del dist._broadcast_coalesced
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        job.watched("renamed")
    dist._broadcast_coalesced = renamed
    return [str(warning.message) for warning in caught if warning.category is tw.TorshWidgetWarning]


def pipeline(name, schedule):
    """Two stages, whose gradients are of very different sizes."""
    torch.manual_seed(RANK)
    model = nn.Linear(8, 8).to(DEVICE)
    if RANK == 1:
        model.weight.data *= 1e-3
    stage = pipelining.PipelineStage(model, RANK, 2, torch.device(DEVICE))
    steps = schedule(stage, n_microbatches=4, loss_fn=nn.functional.mse_loss)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    with tw.Publisher(name) as pub:
        tw.watch(pub, model, optimizer, norms_every=1)
        for x in pub.batches([torch.randn(8, 8, device=DEVICE)] * STEPS):
            optimizer.zero_grad()
            steps.step(x) if RANK == 0 else steps.step(target=x)
            optimizer.step()


def not_averaged(name, *, forgets_ddp):
    """Each rank trains a model of its own, on purpose or by calling the module inside DDP."""
    model = nn.Linear(8, 2).to(DEVICE)
    wrapped = DistributedDataParallel(model) if forgets_ddp else None
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    with tw.Publisher(name) as pub:
        tw.watch(pub, model, optimizer, norms_every=1)
        for _ in range(STEPS):
            optimizer.zero_grad()
            loss = model(torch.ones(4, 8, device=DEVICE)).sum() * (1 + 100 * RANK)
            loss.backward()
            all_reduce(loss.detach())
            optimizer.step()
    del wrapped


def main():
    results = {"norms": {count: reference_norms(count) for count in (1, 2)}, "identical": {}}
    for variant in VARIANTS:
        reference = Job(variant)
        reference.train()
        results["identical"][variant] = Job(variant).watched(variant).weights() == reference.weights()
    for layout in LAYOUTS:
        for place in PLACES:
            Job(layout, place).watched(f"{layout}-{place}")
    for variant in SLOW_LOADER_VARIANTS:
        job = Job(variant)
        job.slow_in = "data"
        job.watched(f"{variant}-data")
    for collective in COLLECTIVES:
        Job(collective, "optimizer").watched(f"{collective}-optimizer")
    if DEVICE == "cpu" and SHARDS_ON_CPU:
        pipeline("gpipe", pipelining.ScheduleGPipe)
        pipeline("1f1b", pipelining.Schedule1F1B)
    not_averaged("own_models", forgets_ddp=False)
    not_averaged("forgot_ddp", forgets_ddp=True)
    Job("validation").watched("validation")
    for name, (variant, place) in BLOCKED.items():
        blocked(f"blocked-{name}", variant, place)
        barrier()
        results[f"blocked-{name}"] = idle_pulses(f"blocked-{name}")[RANK].phase
    results["warnings"] = without_a_private_name()
    Path(FOLDER, f"rank{RANK}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    FOLDER, DEVICE, BACKEND = sys.argv[1:]
    RANK = int(os.environ["RANK"])
    # NCCL refuses two ranks on one GPU unless it takes them for different hosts.
    os.environ["NCCL_HOSTID"] = f"rank{RANK}"
    if DEVICE == "cuda":
        torch.cuda.set_device(0)
    warnings.simplefilter("error", tw.TorshWidgetWarning)
    dist.init_process_group(BACKEND, timeout=timedelta(seconds=120))
    MESH = init_device_mesh(DEVICE, (2,))
    gc.freeze()  # `watch` searches all other objects for what wraps a bare model
    with without_git():
        main()
    barrier()
    dist.destroy_process_group()
