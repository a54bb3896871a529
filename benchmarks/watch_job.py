"""One rank of the job of watch_cost.py: rounds of blocks of steps with and without a monitor."""

import copy
import json
import os
import sys
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import psutil
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

import torsh_widget as tw
from benchmarks.training import Times, Training
from torsh_widget.worker.publisher import session_of

BLOCK = 25  # steps: half of what lies between two gradient norms, and long enough for a heartbeat
_FIFTIETHS = cycle([100, 150])  # the layers of a larger model are sampled at every second one

Monitored = Callable[[Training, bool], Times]


def watched(training: Training, with_norms: bool) -> Times:
    """A watch does more at its first steps, so those come before the block, which may hold a 50th."""
    with tw.Publisher("watched") as pub:
        tw.watch(pub, training.model, training.optimizer)
        training.hurry(next(_FIFTIETHS) - BLOCK // 2 if with_norms else 100 + BLOCK // 2)
        # The sampler is as slow as it gets in a job's first 20 s, and sees no change of pace.
        (sampler := session_of(pub).profiler).stop()
        sampler.start(age=20.0)
        pub.flush()
        return training.time(BLOCK)


class Traced:
    """TraceML cannot be turned off, so what it patches is put back for the bare blocks."""

    PATCHED = (
        (nn.Module, "__call__"),
        (torch.Tensor, "to"),
        (torch.Tensor, "backward"),
        (torch.autograd, "backward"),
        (DataLoader, "__iter__"),
        (sys.modules["torch.optim.optimizer"], "_global_optimizer_pre_hooks"),
        (sys.modules["torch.optim.optimizer"], "_global_optimizer_post_hooks"),
    )

    def __init__(self) -> None:
        import traceml_ai

        beside_torchrun = psutil.Process().parents()[1].children()
        self._aggregator = next(each for each in beside_torchrun if "aggregator" in each.cmdline()[1])
        self._trace_step = traceml_ai.trace_step
        self._other = [copy.copy(getattr(owner, name)) for owner, name in self.PATCHED]
        traceml_ai.init(mode="auto", on_missing_aggregator="raise")
        self._swap()

    def _swap(self) -> None:
        for index, (owner, name) in enumerate(self.PATCHED):
            present = getattr(owner, name)
            setattr(owner, name, self._other[index])
            self._other[index] = present

    def __call__(self, training: Training, _: bool) -> Times:
        def step(x: torch.Tensor) -> None:
            with self._trace_step(training.model):
                training.step(x)

        self._swap()
        before = sum(self._aggregator.cpu_times()[:2])
        times = training.time(BLOCK, step)
        storing = (sum(self._aggregator.cpu_times()[:2]) - before) / (BLOCK + 1) / dist.get_world_size()
        self._swap()
        return times._replace(background=times.background + storing)


def run(folder: Path) -> None:
    order = json.loads((folder / "order.json").read_text())
    if order["device"] == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if order["device"] == "cuda" else "gloo")
    monitored: Monitored = Traced() if order["traceml"] else watched
    pairs = {}
    for tensors in order["tensors"]:
        training, pairs[tensors] = Training(tensors, order["device"]), []
        monitored(training, True)  # for the imports
        for _ in range(order["rounds"]):  # bare, monitored, monitored, bare: a steady drift cancels
            blocks = training.time(BLOCK), monitored(training, False), monitored(training, True)
            blocks += (training.time(BLOCK),)
            pairs[tensors].append([_mean(blocks[0], blocks[3]), _mean(blocks[1], blocks[2])])
    if dist.get_rank() == 0:
        (folder / "pairs.json").write_text(json.dumps(pairs))


def _mean(one: Times, other: Times) -> list[float]:
    return [(a + b) / 2 for a, b in zip(one, other, strict=True)]


if __name__ == "__main__":
    run(Path(sys.argv[1]))
    # After the model is freed: the other order can deadlock in PyTorch's gloo backend.
    dist.destroy_process_group()
